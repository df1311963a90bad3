"""What surrounds a long run: its signals, and one voice for all of its ranks."""

import contextlib
import io
import signal
import warnings
from collections.abc import Iterator

import typer

from convolt.cli.terminal import USER_ERRORS, error_text
from convolt.train.ranks import Ranks


@contextlib.contextmanager
def noted_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only join this list, so that a step or a write is never torn."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda one, _: received.append(one))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def one_voice(ranks: Ranks) -> Iterator[None]:
    """The first rank alone prints, whichever rank an error arose on."""
    with contextlib.ExitStack() as quiet:
        if ranks.rank:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            yield
        except USER_ERRORS as error:
            ranks.fail(error_text(error))
            if ranks.rank:
                raise typer.Exit(1) from None
            raise
