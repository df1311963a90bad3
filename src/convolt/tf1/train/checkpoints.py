"""Finding and reading checkpoints, whether convolt or TensorFlow wrote them."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.io import PathLike
from convolt.io.checkpoints import read_checkpoint
from convolt.io.files import atomic_write
from convolt.io.text import read_lines
from convolt.tf1 import errors, logging
from convolt.tf1.dtypes import DType, as_dtype
from convolt.tf1.files.checkpoints import Entry, checkpoint_files, read_entries

__all__ = [
    "NewCheckpointReader", "checkpoint_exists", "get_checkpoint_state", "latest_checkpoint",
    "list_variables", "load_checkpoint", "load_variable",
]  # fmt: skip


SUFFIX = ".safetensors"
_MAX_STATE_BYTES = 16 << 20
_STATE_LINE = re.compile(rb'^\s*(all_)?model_checkpoint_paths?\s*:\s*"(.*)"', re.MULTILINE)


@contextmanager
def _reading() -> Iterator[None]:
    """Programs take a ValueError for "no checkpoint yet", and would train from nothing."""
    try:
        yield
    except FileNotFoundError as error:
        raise errors.NotFoundError(None, None, f"{error.filename} is missing") from None
    except (ValueError, OSError) as error:
        raise errors.DataLossError(None, None, str(error)) from None


@dataclass
class CheckpointState:
    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str]


def get_checkpoint_state(
    checkpoint_dir: PathLike, latest_filename: str | None = None
) -> CheckpointState | None:
    path = Path(checkpoint_dir, latest_filename or "checkpoint")
    if not path.is_file():
        return None
    with _reading():
        text = os.fsencode("\n".join(line for _, line in read_lines(path, _MAX_STATE_BYTES)[0]))
        # Joined as text, since callers compare these with what `save` gave them.
        names = [
            (is_older, os.path.join(checkpoint_dir, os.fsdecode(codecs.escape_decode(name)[0])))  # noqa: PTH118
            for is_older, name in _STATE_LINE.findall(text)
        ]
        latest = [name for is_older, name in names if not is_older]
        if not latest:
            raise ValueError(f"{path} names no model_checkpoint_path")
    return CheckpointState(latest[0], [name for is_older, name in names if is_older])


def list_latest(path: Path, prefixes: list[str]) -> None:
    """Writes the list of the latest. Its names are relative, so that the folder can be moved."""
    names = [os.fsencode(os.path.relpath(prefix, path.parent)) for prefix in prefixes]
    quoted = [
        re.sub(rb'["\\\n\r]', lambda found: b"\\%03o" % ord(found[0]), name) for name in names
    ]
    with atomic_write(path) as file:
        file.write(b'model_checkpoint_path: "%b"\n' % quoted[-1])
        file.writelines(b'all_model_checkpoint_paths: "%b"\n' % name for name in quoted)


def checkpoint_exists(checkpoint_prefix: PathLike) -> bool:
    """A damaged one counts too. A program then fails to restore it, and does not start afresh."""
    prefix = os.fspath(checkpoint_prefix)
    return Path(prefix + SUFFIX).is_file() or bool(checkpoint_files(prefix))


def latest_checkpoint(checkpoint_dir: PathLike, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state and not checkpoint_exists(state.model_checkpoint_path):
        logging.error("Couldn't match files for checkpoint %s", state.model_checkpoint_path)
        return None
    return state.model_checkpoint_path if state else None


class NewCheckpointReader:
    """Lists a checkpoint's variables, and reads them."""

    def __init__(self, filepattern: PathLike) -> None:
        self._prefix = prefix = os.fspath(filepattern).removesuffix(SUFFIX)
        own = Path(prefix + SUFFIX)
        if not checkpoint_exists(prefix):
            raise errors.NotFoundError(None, None, f"there is no checkpoint at {prefix}")
        stem, dot, end = prefix.rpartition(".")
        if dot and not own.exists() and re.fullmatch(r"index|meta|data-\d+-of-\d+", end):
            message = f"{prefix} is one file of a checkpoint, expected its prefix {stem}"
            raise errors.DataLossError(None, None, message)
        with _reading():
            self.entries = _own_entries(own) if own.is_file() else read_entries(prefix)

    def has_tensor(self, name: str) -> bool:
        return name in self.entries

    def get_tensor(self, name: str) -> Array:
        if name not in self.entries:
            raise errors.NotFoundError(
                None, None, f"Key {name} not found in checkpoint {self._prefix}"
            )
        with _reading():
            return self.entries[name].read()

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(entry.shape) for name, entry in self.entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: as_dtype(entry.dtype) for name, entry in self.entries.items()}

    def debug_string(self) -> bytes:
        lines = (f"{name} ({x.dtype}) {list(x.shape)}\n" for name, x in self.entries.items())
        return "".join(lines).encode()


def _own_entries(path: Path) -> dict[str, Entry]:
    with error_context(str(path)):
        return {name: Entry(x.dtype, x.shape, x.copy) for name, x in read_checkpoint(path).items()}


def open_checkpoint(prefix: PathLike | None) -> NewCheckpointReader:
    """As in TensorFlow, it raises a ValueError if there is none."""
    if prefix is None:
        raise ValueError("Can't load save_path when it is None.")
    if not checkpoint_exists(prefix):
        raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
    return NewCheckpointReader(prefix)


def load_checkpoint(ckpt_dir_or_file: PathLike) -> NewCheckpointReader:
    return open_checkpoint(latest_checkpoint(ckpt_dir_or_file) or ckpt_dir_or_file)


def list_variables(ckpt_dir_or_file: PathLike) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: PathLike, name: str) -> Array:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
