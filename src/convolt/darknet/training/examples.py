"""Labelled examples for a network: arrays in memory, or pictures that are read when needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.darknet.images import planes_of
from convolt.darknet.network import Network
from convolt.darknet.training.augmentation import Augmentation
from convolt.pictures import Picture, read_picture

# MNIST fits. With small pictures, opening the files would take far longer than learning from them.
_MOST_KEPT_BYTES = 96 << 20
_BYTES_PER_PICTURE = 500  # of Python's objects


@dataclass
class Examples:
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        """As the network's input. With seeds, a picture is augmented."""
        raise NotImplementedError

    def check(self) -> None:
        """Raises for one that cannot be read, so that it does not end a run hours later."""


@dataclass
class Arrays(Examples):
    images: Array

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        """Bytes are divided by 255, as a picture's are."""
        values: Array = self.images[index].astype(np.float32)
        return values / 255 if self.images.dtype == np.uint8 else values


@dataclass
class Pictures(Examples):
    paths: Sequence[Path]
    network: Network

    def __post_init__(self) -> None:
        self._augment = Augmentation.of(self.network)
        self._kept: dict[int, Picture] = {}

    def check(self) -> None:
        """It also keeps the first ones decoded, which may be all."""
        size = 0
        for index, path in enumerate(self.paths):
            picture = read_picture(path)._replace(alpha=None, metadata={})
            size += picture.color.nbytes + _BYTES_PER_PICTURE
            if size <= _MOST_KEPT_BYTES:
                self._kept[index] = picture

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        picture = self._kept.get(index) or self.paths[index]
        if not seeds:
            return self.network.fitted(picture)[0]
        return self._augment(planes_of(picture, self.network.c), np.random.default_rng(seeds))
