"""Training data: checking it, choosing each step's examples, and reading them ahead."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

import numpy as np

from convolt.arrays import Array
from convolt.threads import get_num_threads

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")

# One waits while others are being read, which rides out a slow picture.
_ITEMS_WAITING = 1
# Reading a batch takes up to a sixth of the work of a small detector's step. Each reader holds one.
_THREADS_PER_READER, _MAX_READERS = 6, 6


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
    """Yields `read(key)` for each key, from threads that stay a little ahead."""
    from concurrent.futures import Future, ThreadPoolExecutor  # it loads slowly, with `logging`

    readers = min(math.ceil(get_num_threads() / _THREADS_PER_READER), _MAX_READERS)
    pool = ThreadPoolExecutor(readers)
    waiting: deque[Future[_Item]] = deque()
    try:
        for key in keys:
            waiting.append(pool.submit(read, key))
            if len(waiting) > readers + _ITEMS_WAITING:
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
