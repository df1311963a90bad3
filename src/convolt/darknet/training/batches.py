"""The batches of a run, and accuracy on what it held out."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from convolt.arrays import Array
from convolt.darknet.network import Network
from convolt.darknet.training.datasets import DataSet

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")

# One is being read while another waits, which rides out a slow picture.
_BATCHES_AHEAD = 2


def read_ahead(read: Callable[[_Key], _Item], keys: Iterable[_Key]) -> Generator[_Item, None, None]:
    """As `map`, on a thread that stays a little ahead."""
    pool, waiting = ThreadPoolExecutor(1), deque[Future[_Item]]()
    try:
        for key in keys:
            waiting.append(pool.submit(read, key))
            if len(waiting) > _BATCHES_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(
    network: Network, data: DataSet, slots: list[int]
) -> Generator[tuple[Array, Array], None, None]:
    """The images and truths in these places of each batch, from the network's next update on.

    They are drawn with replacement, and follow from the seed, the update and the place alone.
    """
    spread = network.section.real("label_smooth_eps", 0)

    def read(update: int) -> tuple[Array, Array]:
        chosen = np.random.default_rng([network.seed, update]).choice(data.learned, network.batch)
        x = np.empty((len(slots), *network.shape), np.float32)
        for image, slot in zip(x, slots, strict=True):
            image[...] = data.examples.image(chosen[slot], [network.seed, update, slot, 2])
        is_label = data.examples.labels[chosen[slots], None] == np.arange(network.outputs)
        truth = np.where(is_label, 1 - spread, spread / max(network.outputs - 1, 1))
        return x, truth.astype(np.float32)

    return read_ahead(read, itertools.count(network.updates))


def places_of_labels(network: Network, data: DataSet, indices: Array) -> Array:
    """For each example, how many classes come before its own."""

    def read(part: Array) -> Array:
        return np.stack([data.examples.image(index) for index in part])

    model, size = network.fused(), network.layers[0].batch
    parts = [indices[first : first + size] for first in range(0, len(indices), size)]
    places = [np.zeros(0, int)]
    for part, x in zip(parts, read_ahead(read, parts), strict=True):
        order = np.argsort(-model(x).reshape(len(x), -1), 1, kind="stable")
        places.append((order == data.examples.labels[part, None]).argmax(1))
    return np.concatenate(places)
