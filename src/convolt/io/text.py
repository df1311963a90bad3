"""Darknet's text files, as people save them."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import chardet

from convolt.io.files import read_bytes

# Thirty times the largest public cfg, and ten times the names of ImageNet's 21,000 classes.
MAX_BYTES = 4 << 20
# A name may hold a hash, as "C#" and "room #3" do, or be one.
_COMMENT = re.compile(r"^#\s+[^#\s].*|\s#(?!\d).*")
# chardet takes a short text with one of these for binary. NUL is left out, since it marks UTF-16,
# and so are the escapes with which ISO 2022 switches between character sets.
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]|\x1b(?![$(])")
QUOTES = "\"'\u201c\u201d\u2018\u2019"
"""Typed ones, and those that a word processor makes of them."""


def read_lines(path: Path, most_bytes: int = MAX_BYTES) -> tuple[Iterator[tuple[int, str]], str]:
    """Those that are not blank, stripped and with their numbers, and the file's encoding."""
    data = read_bytes(path, most_bytes)
    encoding = chardet.detect(
        _CONTROL_BYTES.sub(b" ", data),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=most_bytes,
    )["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, "replace")):
        raise ValueError(f"{path} is not text")
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
    return ((number, line) for number, line in lines if line), encoding.lower()


def unquoted(text: str) -> str:
    """Without a pair of quotes around all of it."""
    is_quoted = len(text) > 1 and text[0] in QUOTES and text[-1] in QUOTES
    return text[1:-1] if is_quoted else text


def without_comment(line: str) -> str:
    return _COMMENT.sub("", line).strip()


def read_names(path: Path, classes: int) -> list[str]:
    """The names of so many classes, from the first lines of a file."""
    return read_all_names(path, classes)[:classes]


def read_all_names(path: Path, classes: int | None = None) -> list[str]:
    """One name per line: those of the classes, and with a warning any that the file has to spare.

    Raises:
        ValueError: There are fewer names than classes.
    """
    lines, encoding = read_lines(path)
    if encoding not in ("ascii", "utf-8", "utf-8-sig"):
        warnings.warn(f"{path} is not UTF-8, and is read as {encoding}", stacklevel=2)
    names = [name for _, line in lines if (name := without_comment(line))]
    if classes is None:
        return names
    mismatch = f"{path} has {len(names)} names, but the network has {classes} classes"
    if len(names) < classes:
        raise ValueError(mismatch)
    if len(names) > classes:
        warnings.warn(f"{mismatch}, so only the first {classes} are used", stacklevel=2)
    return names
