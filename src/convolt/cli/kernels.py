"""The kernels of `convolt filter`: named ones, and those in files."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.io.files import read_array, read_bytes

MAX_TAPS = 1001
# Room for the largest kernel in NumPy's wordy default notation.
_MAX_TEXT_BYTES = 32 << 20
# Of words, and of the marks between them. A decimal comma makes two of a number.
_MAX_PARTS = 2_100_000

# But not a spreadsheet's #DIV/0!, #NAME? or #N/A, which would take its row away unnoticed.
# Excel may name its delimiter on a line of its own.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*|^sep=.$")

_SOBEL_X = np.outer([1, 2, 1], [-1, 0, 1]) / 4  # a step from black to white gives white
_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16

# Each is a stack of kernels. The result of several is the length of the vector that they give.
NAMED_KERNELS: dict[str, Array] = {
    "blur": np.array([np.outer(_BINOMIAL, _BINOMIAL)]),
    "box": np.full((1, 3, 3), 1 / 9),
    "emboss": np.array([[[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]]]),
    "identity": np.ones((1, 1, 1)),
    "laplacian": np.array([[[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]]),
    "sharpen": np.array([[[0.0, -1, 0], [-1, 5, -1], [0, -1, 0]]]),
    "sobel": np.array([_SOBEL_X, _SOBEL_X.T]),
    "sobel-x": np.array([_SOBEL_X]),
    "sobel-y": np.array([_SOBEL_X.T]),
}


def find_kernels(name: str) -> Array:
    """A stack of (height, width) kernels, for a name or a path."""
    if name.lower() in NAMED_KERNELS:
        return NAMED_KERNELS[name.lower()]
    path = Path(name)
    if not path.exists():
        raise ValueError(
            f"kernel is {name!r}, expected a file or one of gaussian, {', '.join(NAMED_KERNELS)}"
        )
    values = read_array(path) if path.suffix.lower() == ".npy" else _read_table(path)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {values.dtype}, expected real numbers")
    shape = values.shape
    if values.size == 0 or max(shape, default=1) > MAX_TAPS or any(n != 1 for n in shape[:-2]):
        raise ValueError(f"{path} has shape {shape}, expected 1 to {MAX_TAPS} rows and columns")
    if not np.all(np.abs(values.astype(np.float64)) <= np.finfo(np.float32).max):
        raise ValueError(f"{path} holds NaN or an infinite or huge value, expected finite numbers")
    return np.array(values, np.float64).reshape(1, *(1, 1, *shape)[-2:])


def _read_table(path: Path) -> Array:
    data = read_bytes(path, _MAX_TEXT_BYTES)
    # Numbers are ASCII or Unicode. A code page can show only in comments, which are dropped.
    text = data.decode(json.detect_encoding(data), errors="replace")
    words = itertools.islice(re.finditer(r"[^\s,;]+", text), _MAX_PARTS, None)
    if sum(map(text.count, ",;\t\r\n")) > _MAX_PARTS or next(words, None):
        raise ValueError(f"{path} is too long for {MAX_TAPS} rows and columns, which is the limit")
    lines = [_COMMENT.sub("", line) for line in text.splitlines()]
    bracketed = any("[" in line for line in lines)
    rows: list[list[float]] = []
    for number, cells in _bracketed_rows(lines) if bracketed else _delimited_rows(lines, path):
        place = f"{path}, line {number}"
        if max(len(rows) + 1, len(cells)) > MAX_TAPS:
            raise ValueError(
                f"{place}: too many numbers, expected 1 to {MAX_TAPS} rows and columns"
            )
        rows.append([_number(cell, place) for cell in cells])
        if len(cells) != len(rows[0]):
            raise ValueError(
                f"{place}: {len(cells)} numbers, expected {len(rows[0])} as in the first row"
            )
    if not rows:
        raise ValueError(f"{path} holds no numbers, expected one row of the kernel per line")
    return np.array(rows)


def _bracketed_rows(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Rows as Python, NumPy and MATLAB print them. Nested ones may run over several lines."""
    nested = sum(line.count("[") for line in lines) > 1
    cells: list[str] = []
    for number, line in enumerate(lines, 1):
        for token in re.findall(r"[;\]]|[^\s,;\[\]]+", line if nested else line + ";"):
            if token not in (";", "]"):
                cells.append(token)
            elif cells:
                yield number, cells
                cells = []
    if cells:
        yield len(lines), cells


def _delimited_rows(lines: list[str], path: Path) -> Iterator[tuple[int, list[str]]]:
    """Rows as spreadsheets save them, or with spaces. A comma within a cell is a decimal one."""
    delimiter = next((mark for mark in ";\t," if any(mark in line.strip() for line in lines)), " ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            text = ";".join(cell.strip().replace(",", ".") for cell in row).strip(";")
            # Tabs and spaces also align columns, so several in a row leave no cell empty.
            cells = text.replace(";", " ").split() if delimiter.isspace() else text.split(";")
            if text:
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None


def _number(cell: str, place: str) -> float:
    top, slash, bottom = cell.replace("\N{MINUS SIGN}", "-").partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        raise ValueError(
            f"{place}: {cell[:40]!r} is not a number or a fraction (comments start with #)"
        ) from None
