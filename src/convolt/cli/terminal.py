"""Output on which a user's text stays text."""

from rich import box
from rich.console import Console
from rich.table import Table


def printable(text: str) -> str:
    """One line, with control characters spelled out so that they cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_table(headings: list[str], rows: list[list[str]], *, text_columns: int = 1) -> None:
    """The first columns hold text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
