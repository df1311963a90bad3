"""The `convolt` command."""

import io
import sys
import warnings

import typer

from convolt import __version__
from convolt.cli.bench import bench
from convolt.cli.classify import classify
from convolt.cli.config import config
from convolt.cli.detect import detect
from convolt.cli.evaluate import evaluate
from convolt.cli.export import export
from convolt.cli.filter import filter_picture
from convolt.cli.info import info
from convolt.cli.inspect import inspect
from convolt.cli.run import run
from convolt.cli.terminal import USER_ERRORS, error_line, show_warning
from convolt.cli.train import train

app = typer.Typer(
    help=f"convolt {__version__}: fast 2-D convolution, and networks made of it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("filter")(filter_picture)
app.command()(inspect)
app.command()(run)
app.command()(classify)
app.command()(detect)
app.command()(train)
app.command()(evaluate)
app.command()(export)
app.command()(info)
app.command()(bench)
app.command()(config)


def main() -> None:
    """Exits with 1 and one line for bad input, and with 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal lacks
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = show_warning
            app(prog_name="convolt")
    except USER_ERRORS as error:
        sys.exit(error_line(error))
