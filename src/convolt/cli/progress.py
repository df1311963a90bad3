"""The progress of a run: a bar on a terminal, and otherwise a line now and then."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_STEPS_AVERAGED = 20
_STEPS_PER_LINE = 100


@contextmanager
def shown_progress(
    first: int, total: int | None, batch: int, is_alone: bool
) -> Iterator[Callable[[Sequence[float]], None]]:
    """Gives a function to call after each step, with all losses so far."""
    console, start = Console(), time.perf_counter()
    columns = MofNCompleteColumn(), BarColumn(), "{task.description}", TimeRemainingColumn()
    # Open MPI gives each rank a terminal, even when its own output goes to a log.
    with Progress(*columns, console=console, disable=not (is_alone and console.is_terminal)) as bar:
        task = bar.add_task("", total=total, completed=first)

        def advance(losses: Sequence[float]) -> None:
            step = len(losses)
            speed = (step - first) * batch / (time.perf_counter() - start)
            text = f"loss {statistics.fmean(losses[-_STEPS_AVERAGED:]):.4f}, {speed:,.0f} images/s"
            bar.update(task, completed=step, description=text)
            if bar.disable and (step % _STEPS_PER_LINE == 0 or step == total):
                print(f"step {step}: {text}", flush=True)

        yield advance
