"""Training data: checking it, choosing each step's examples, and reading them ahead."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

import numpy as np

from convolt.arrays import Array

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")

# One is being read while another waits, which rides out a slow picture.
_ITEMS_AHEAD = 2


def shuffled_batches(examples: int, batch: int, seed: int, first_step: int) -> Iterator[Array]:
    """The indices of each step's examples, without end. An epoch's last short batch is left out.

    They follow from the seed and the step alone, so a resumed run sees the same.
    """
    per_epoch = examples // batch
    first_epoch, skipped = divmod(first_step, per_epoch)
    for epoch in itertools.count(first_epoch):
        order = np.random.default_rng([seed, epoch]).permutation(examples)
        yield from order[: per_epoch * batch].reshape(per_epoch, batch)[skipped:]
        skipped = 0


def read_ahead(read: Callable[[_Key], _Item], keys: Iterable[_Key]) -> Generator[_Item, None, None]:
    """Yields `read(key)` for each key, from a thread that stays a little ahead."""
    from concurrent.futures import Future, ThreadPoolExecutor  # it loads slowly, with `logging`

    pool = ThreadPoolExecutor(1)
    waiting: deque[Future[_Item]] = deque()
    try:
        for key in keys:
            waiting.append(pool.submit(read, key))
            if len(waiting) > _ITEMS_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def check_class_numbers(y: Array, classes: int) -> None:
    """Raises a ValueError unless every element is a whole number from 0 to `classes - 1`."""
    wrong = y[~np.isin(y, np.arange(classes))]
    if wrong.size:
        raise ValueError(f"y holds {wrong[0]}, expected classes from 0 to {classes - 1}")
