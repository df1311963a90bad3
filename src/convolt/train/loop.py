"""The training loop, and the hooks that a long run hangs on it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from convolt.train.step import StepResult

Batch = TypeVar("Batch")


class Progress(NamedTuple):
    """Where a run stands after a step."""

    steps: int
    """The number of steps taken, those before a resume included."""
    loss: float
    is_last: bool
    """Whether the loop ends here, because it is complete or because a rank wants to stop."""


Hook = Callable[[Progress], object]


def run_loop(
    learn: Callable[[Batch, bool], StepResult],
    batches: Iterable[Batch],
    *,
    done: int,
    total: int | None,
    hooks: Sequence[Hook] = (),
    wants_to_stop: Callable[[], bool] = lambda: False,
) -> bool:
    """Takes training steps, and calls the hooks after each. All ranks must call it together.

    Args:
        learn: Takes a batch and this rank's wish to stop, and makes one step.
        batches: One for each step from here on. No more are read than are used.
        done: The number of steps taken before.
        total: The number of steps at which the run is complete, or None for no end.
        hooks: They are called in order. One that raises ends the loop.
        wants_to_stop: It is asked before each step. All ranks stop after the same step.

    Returns:
        Whether a rank stopped the loop.
    """
    if total is not None and done >= total:
        return False
    for steps, batch in enumerate(batches, done + 1):
        result = learn(batch, wants_to_stop())
        progress = Progress(steps, result.loss, is_last=result.stops or steps == total)
        for hook in hooks:
            hook(progress)
        if progress.is_last:
            return result.stops
    return False


def check_loss(progress: Progress) -> None:
    """A hook that ends a diverged run with a ValueError."""
    if not math.isfinite(progress.loss):
        raise ValueError(
            f"the loss is {progress.loss} at step {progress.steps}; lower learning_rate"
        )


@dataclass
class PeriodicSave:
    """A hook that saves at regular steps, and after the last."""

    save: Callable[[], object]
    every: int
    saved_steps: int
    """The number of steps that the latest checkpoint holds."""

    def __call__(self, progress: Progress) -> None:
        if progress.is_last or progress.steps % self.every == 0:
            self.save()
            self.saved_steps = progress.steps
