"""`tf.gfile`, for local files."""

import functools
import glob
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from convolt.compat.refusals import refuse_other_names
from convolt.io import PathLike
from convolt.tf1 import errors

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory",
    "ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Walk",
]  # fmt: skip

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _MissingFileError(errors.NotFoundError, FileNotFoundError):
    """It is both TensorFlow's error and Python's."""


def _reporting(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except FileNotFoundError as error:
            raise _MissingFileError(None, None, f"{error.filename}; {error.strerror}") from None

    return call


@_reporting
def GFile(name: PathLike, mode: str = "r") -> IO[Any]:
    """As in TensorFlow, text is UTF-8, and line ends stay as they are."""
    if "b" in mode:
        return Path(name).open(mode)
    return Path(name).open(mode, encoding="utf-8", newline="")


Open = FastGFile = GFile
Exists, IsDirectory = os.path.exists, os.path.isdir
DeleteRecursively, ListDirectory = _reporting(shutil.rmtree), _reporting(os.listdir)
Remove = _reporting(os.remove)


def Glob(filename: Any) -> list[str]:
    patterns = filename if isinstance(filename, list | tuple) else [filename]
    return [path for pattern in patterns for path in sorted(glob.glob(os.fspath(pattern)))]


def Walk(top: PathLike, in_order: bool = True) -> Any:
    return os.walk(top, in_order)


def MakeDirs(dirname: PathLike) -> None:
    Path(dirname).mkdir(parents=True, exist_ok=True)


@_reporting
def MkDir(dirname: PathLike) -> None:
    Path(dirname).mkdir(exist_ok=True)


def _check_free(path: PathLike, overwrite: bool) -> None:
    if not overwrite and Exists(path):
        raise errors.AlreadyExistsError(None, None, f"{path} already exists")


@_reporting
def Copy(oldpath: PathLike, newpath: PathLike, overwrite: bool = False) -> None:
    _check_free(newpath, overwrite)
    shutil.copyfile(oldpath, newpath)


@_reporting
def Rename(oldname: PathLike, newname: PathLike, overwrite: bool = False) -> None:
    _check_free(newname, overwrite)
    Path(oldname).replace(newname)


NEW_NAMES = {
    "GFile": GFile, "copy": Copy, "exists": Exists, "glob": Glob, "isdir": IsDirectory,
    "listdir": ListDirectory, "makedirs": MakeDirs, "mkdir": MkDir, "remove": Remove,
    "rename": Rename, "rmtree": DeleteRecursively, "walk": Walk,
}  # fmt: skip
"""Those of `tf.io.gfile`."""

__getattr__ = refuse_other_names(__name__)
