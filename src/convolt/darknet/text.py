"""Darknet's text files, as people save them."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from convolt.files import read_bytes

# Thirty times the largest public cfg, and ten times the names of ImageNet's 21,000 classes.
MOST_BYTES = 4 << 20
# A name may hold a hash, as "C#" and "room #3" do, or be one.
_COMMENT = re.compile(r"^#\s+[^#\s].*|\s#(?!\d).*")


def read_lines(path: Path, most_bytes: int = MOST_BYTES) -> tuple[Iterator[tuple[int, str]], str]:
    """Those that are not blank, stripped and with their numbers, and the file's encoding."""
    decoded = charset_normalizer.from_bytes(read_bytes(path, most_bytes)).best()
    if decoded is None or "\0" in str(decoded):
        raise ValueError(f"{path} is not text")
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", str(decoded))), 1)
    return ((number, line) for number, line in lines if line), decoded.encoding


def without_comment(line: str) -> str:
    return _COMMENT.sub("", line).strip()


def read_names(path: Path, classes: int) -> list[str]:
    lines, encoding = read_lines(path)
    if encoding not in ("ascii", "utf_8"):
        warnings.warn(f"{path} is not UTF-8, and is read as {encoding}", stacklevel=2)
    names = [name for _, line in lines if (name := without_comment(line))]
    if len(names) != classes:
        raise ValueError(f"{path} has {len(names)} names, but the network has {classes} classes")
    return names
