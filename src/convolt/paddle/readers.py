"""Readers, which are functions that give an iterator over examples, and `DataFeeder`."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.paddle.places import checked_place
from convolt.paddle.programs import checked_program
from convolt.paddle.tensors import Tensor

Reader = Callable[[], Iterable[Any]]


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    size = whole_number("batch_size", int(batch_size), minimum=1, maximum=2**62)

    def batches() -> Iterator[list[Any]]:
        examples = iter(reader())
        while len(found := list(itertools.islice(examples, size))) >= (size if drop_last else 1):
            yield found

    return batches


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Within each run of so many examples, by Python's global generator, as in Paddle."""

    def examples() -> Iterator[Any]:
        for found in batch(reader, max(buf_size, 1))():
            random.shuffle(found)
            yield from found

    return examples


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """On so many threads, and always in order."""

    def examples() -> Iterator[Any]:
        with ThreadPoolExecutor(process_num) as pool:
            for found in batch(reader, buffer_size)():
                yield from pool.map(mapper, found)

    return examples


class DataFeeder:
    def __init__(self, feed_list: Sequence[Any], place: object, program: Any = None) -> None:
        checked_place(place)
        lookup = checked_program(program).var
        self._variables = [x if isinstance(x, Tensor) else lookup(x) for x in feed_list]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, Array]:
        """From a batch of examples, each with one item for each variable."""
        examples, feeds = list(iterable), {}
        for example in examples:
            if len(example) != len(self._variables):
                raise ValueError(
                    f"an example has {len(example)} items, expected {len(self._variables)}"
                )
        for at, x in enumerate(self._variables):
            array = np.array([example[at] for example in examples], x.dtype)
            if array.ndim != x.ndim and x.sizes.count(None) < 2:
                try:
                    array = array.reshape(x.shape)
                except ValueError:
                    raise ShapeError(
                        f"{x.name} has shape {x.shape}, but the batch {array.shape}"
                    ) from None
            feeds[x.name] = array
        return feeds
