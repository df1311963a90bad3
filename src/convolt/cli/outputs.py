"""The check of a command's output paths, which comes before its work."""

from collections.abc import Hashable, Iterable
from pathlib import Path

from convolt.io.files import check_writable, real_path


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], new_folder: Path | None = None
) -> None:
    """Makes sure that every output can be written, and that none takes another file's place.

    Args:
        outputs: The files to write. Here and in `inputs`, None is an option that was not given.
        inputs: The files that must stay as they are.
        new_folder: One for outputs. It is made if it is missing, unless a path is refused first.

    Raises:
        ValueError: An output is an input or another output, under whatever name.
        OSError: An output cannot be written.
    """
    written: dict[Hashable, Path] = {}
    for path in filter(None, outputs):
        identity = _identity(path)
        if identity in written:
            raise ValueError(f"two outputs would be one file: {written[identity]} and {path}")
        written[identity] = path
    # A new file is no input, and a data set may have a million of those to look at.
    if any(not isinstance(identity, Path) for identity in written):
        for path in filter(None, inputs):
            if output := written.get(_identity(path)):
                raise ValueError(f"{output} is the input {path}, which would be written over")
    if new_folder:
        new_folder.mkdir(parents=True, exist_ok=True)
    for path in written.values():
        check_writable(path)


def is_same_file(first: Path, second: Path) -> bool:
    return _identity(first) == _identity(second)


def _identity(path: Path) -> Hashable:
    """The device and inode of a file that exists, and otherwise the path where it would be made."""
    target = real_path(path)
    try:
        status = target.stat()
    except OSError:
        return target
    return status.st_dev, status.st_ino
