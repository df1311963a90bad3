"""`convolt config`."""

from pathlib import Path
from typing import Annotated

import typer

from convolt import _core
from convolt.io.system import run_time_search_flags


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="The flags that find conv.h.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="The flags that link the library.")] = False,
) -> None:
    """Print the compiler flags for a C program that includes conv.h."""
    if not cflags and not libs:
        raise typer.BadParameter("give --cflags, --libs or both")
    folder = Path(_core.__file__).parent  # built files stay together, in an editable install too
    flags = [f"-I{folder / 'include'}"] if cflags else []
    if libs:
        flags += [f"-L{folder / 'lib'}", *run_time_search_flags(folder / "lib"), "-lconvolt"]
    print(*flags)
