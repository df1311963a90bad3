"""Labelled examples for a network: arrays in memory, or pictures that are read when needed."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.darknet.network import Network
from convolt.darknet.training.augmentation import Augmentation
from convolt.io.picture_files import read_picture
from convolt.io.pictures import Picture
from convolt.vision.images import planes_of

# MNIST fits. With small pictures, opening the files would take far longer than learning from them.
_MAX_KEPT_BYTES = 96 << 20
_BYTES_PER_PICTURE = 500  # of Python's objects


@dataclass
class Examples:
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        """As the network's input. With seeds, a picture is augmented."""
        raise NotImplementedError

    def checksum(self, index: int) -> int:
        """Of one example's content. Raises if it cannot be read."""
        raise NotImplementedError


@dataclass
class Arrays(Examples):
    images: Array

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        """Bytes are divided by 255, as a picture's are."""
        values: Array = self.images[index].astype(np.float32)
        return values / 255 if self.images.dtype == np.uint8 else values

    def checksum(self, index: int) -> int:
        return zlib.crc32(self.image(index).astype("<f4").tobytes())


@dataclass
class Pictures(Examples):
    paths: Sequence[Path]
    network: Network

    def __post_init__(self) -> None:
        self._augment = Augmentation.of(self.network)
        self._kept: dict[int, Picture] = {}
        self._kept_bytes = 0

    def checksum(self, index: int) -> int:
        self._picture(index)
        # Of the file, since another version of a JPEG decoder may give other pixels.
        return zlib.crc32(self.paths[index].read_bytes())

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        if not seeds:
            return self.network.fitted(self._picture(index))[0]
        planes = planes_of(self._picture(index), self.network.c)
        return self._augment(planes, np.random.default_rng(seeds))

    def _picture(self, index: int) -> Picture:
        """The first ones are kept decoded, which may be all."""
        if (picture := self._kept.get(index)) is None:
            picture = read_picture(self.paths[index])._replace(alpha=None, metadata={})
            self._kept_bytes += picture.color.nbytes + _BYTES_PER_PICTURE
            if self._kept_bytes <= _MAX_KEPT_BYTES:
                self._kept[index] = picture
        return picture
