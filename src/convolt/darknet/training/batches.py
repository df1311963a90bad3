"""The batches of a run, and accuracy on what it held out."""

import itertools
from collections.abc import Generator

import numpy as np

from convolt.arrays import Array
from convolt.darknet.network import Network
from convolt.darknet.training.datasets import DataSet
from convolt.darknet.training.examples import BoxedPictures
from convolt.darknet.training.scenes import PICTURES_PER_MOSAIC, Scenes
from convolt.train.data import read_ahead
from convolt.vision.scores import label_places


def batches(
    network: Network, data: DataSet, positions: list[int]
) -> Generator[tuple[Array, Array], None, None]:
    """Yields the images and truths at these positions of each batch, from the next update on.

    They are drawn with replacement, and follow from the seed, the update and the position alone.
    """
    if isinstance(data.examples, BoxedPictures):
        return _boxed_batches(network, Scenes(network, data.examples), data.learned, positions)
    spread = network.section.real("label_smooth_eps", 0)

    def read(update: int) -> tuple[Array, Array]:
        chosen = np.random.default_rng([network.seed, update]).choice(data.learned, network.batch)
        x = np.empty((len(positions), *network.shape), np.float32)
        for image, position in zip(x, positions, strict=True):
            image[...] = data.examples.image(chosen[position], [network.seed, update, position, 2])
        is_label = data.examples.labels[chosen[positions], None] == np.arange(network.outputs)
        truth = np.where(is_label, 1 - spread, spread / max(network.outputs - 1, 1))
        return x, truth.astype(np.float32)

    return read_ahead(read, itertools.count(network.updates))


def _boxed_batches(
    network: Network, scenes: Scenes, learned: Array, positions: list[int]
) -> Generator[tuple[Array, Array], None, None]:
    def read(update: int) -> tuple[Array, Array]:
        shape = network.batch, PICTURES_PER_MOSAIC
        chosen = np.random.default_rng([network.seed, update]).choice(learned, shape)
        x = np.empty((len(positions), network.c, *scenes.size_at(update)), np.float32)
        truth = np.zeros((len(positions), scenes.max_boxes, 5), np.float32)
        for image, rows, position in zip(x, truth, positions, strict=True):
            random = np.random.default_rng([network.seed, update, position, 2])
            boxes = scenes.draw(chosen[position], random, image)
            rows[: len(boxes)] = boxes
        return x, truth

    return read_ahead(read, itertools.count(network.updates))


def label_ranks(network: Network, data: DataSet, indices: Array) -> Array:
    """Returns for each example how many classes score above its own."""

    def read(part: Array) -> Array:
        return np.stack([data.examples.image(index) for index in part])

    model, size = network.fused(), network.layers[0].batch
    parts = [indices[first : first + size] for first in range(0, len(indices), size)]
    found = [np.zeros(0, int)]
    for part, x in zip(parts, read_ahead(read, parts), strict=True):
        found.append(label_places(model(x).reshape(len(x), -1), data.examples.labels[part]))
    return np.concatenate(found)
