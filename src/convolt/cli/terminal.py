"""Output on which a user's text stays text."""

import sys

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table

from convolt.errors import RankError
from convolt.ir.shapes import PartialShape

USER_ERRORS = ValueError, TypeError, OSError, MemoryError, ImportError, RankError
"""These get one line, and no traceback."""


def printable(text: str) -> str:
    """One line, with control characters spelled out so that they cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def error_text(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable("; ".join([str(error) or "out of memory", *getattr(error, "__notes__", ())]))


def error_line(error: Exception) -> str:
    return f"convolt: {error_text(error)}"


def complain(error: Exception) -> None:
    print(error_line(error), file=sys.stderr)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"convolt: warning: {printable(str(message))}", file=sys.stderr)


def shape_text(shape: PartialShape) -> str:
    if shape is None:
        return "?"
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def print_table(headings: list[str], rows: list[list[str]], *, text_columns: int = 1) -> None:
    """The first columns hold text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        justify: JustifyMethod = "left" if index < text_columns else "right"
        table.add_column(heading, justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    # A file or a pipe has no edge to wrap at.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
