"""Darknet's data file, and its lists of pictures."""

import re
from pathlib import Path
from typing import NamedTuple

from convolt.darknet.cfg import Section
from convolt.io.text import read_lines, unquoted, without_comment

# Three times the list of ImageNet's 1.3 million pictures.
_MAX_LIST_BYTES = 256 << 20
_FILE_KEYS = "train", "valid", "labels", "names"


class PictureList(NamedTuple):
    source: Path
    """The list's own file, or a folder."""
    paths: list[Path]
    lines: list[int] | None = None

    def about(self, index: int) -> str:
        """The start of a message."""
        return f"{self.source}, line {self.lines[index]}" if self.lines else str(self.source)


class DataFile:
    """Its paths start at the working directory, as in Darknet, or else at their own file."""

    def __init__(self, path: Path) -> None:
        self.options = Section(path, "data", 1)
        for number, written in read_lines(path)[0]:
            key, equals, value = re.sub(r"(^|\s)[#;].*", "", written).partition("=")
            if equals:
                self.options.add(key.strip().lower(), unquoted(value.strip()), number)
            elif key:
                raise ValueError(
                    f"{path}, line {number}: found {written[:60]!r}, expected key=value"
                )
        self.options.refuse("tree")
        self.classes = self.options.whole("classes", 2)

    def __contains__(self, key: str) -> bool:
        return key in self.options.options

    @property
    def files(self) -> list[Path]:
        """Itself, and those that it names."""
        return [self.options.path, *(self.path(key) for key in _FILE_KEYS if key in self)]

    def path(self, key: str) -> Path:
        named = _path(self.options.text(key))
        return _start_of(named, self.options.path.parent) / named

    def pictures(self, key: str) -> PictureList:
        source, paths, lines = self.path(key), [], []
        for number, line in read_lines(source, _MAX_LIST_BYTES)[0]:
            if text := without_comment(line):
                paths.append(_path(text))
                lines.append(number)
        if not paths:
            raise ValueError(f"{source} lists no pictures")
        start = _start_of(paths[0], source.parent, self.options.path.parent)
        return PictureList(source, [start / one for one in paths] if start.parts else paths, lines)


def _path(text: str) -> Path:
    """It may be quoted, or written on Windows."""
    return Path(unquoted(text).replace("\\", "/"))


def _start_of(path: Path, *folders: Path) -> Path:
    """The working directory, unless the path exists only from one of these."""
    return next((folder for folder in (Path(), *folders) if (folder / path).exists()), Path())
