"""Labelled examples for a network: arrays in memory, or pictures that are read when needed."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from convolt.arrays import Array, Shape
from convolt.darknet.network import Network
from convolt.darknet.training.augmentation import Augmentation
from convolt.io.npz import StoredRows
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
    images: Array | StoredRows
    shape: Shape
    """Of one image."""

    def image(self, index: int, seeds: Sequence[int] = ()) -> Array:
        """Bytes are divided by 255, as a picture's are."""
        values: Array = self.images[index].astype(np.float32).reshape(self.shape)
        return values / 255 if self.images.dtype == np.uint8 else values

    def checksum(self, index: int) -> int:
        if not np.isfinite(image := self.image(index)).all():
            raise ValueError(f"x holds NaN or infinity, in example {index}")
        return zlib.crc32(image.astype("<f4").tobytes())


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

    def _picture(self, index: int, least_side: int = 0) -> Picture:
        """The first ones are kept decoded, which may be all."""
        if (picture := self._kept.get(index)) is None:
            picture = read_picture(self.paths[index], least_side)._replace(alpha=None, metadata={})
            self._kept_bytes += picture.color.nbytes + _BYTES_PER_PICTURE
            if self._kept_bytes <= _MAX_KEPT_BYTES:
                self._kept[index] = picture
        return picture


@dataclass
class BoxedPictures(Pictures):
    """For a detector. Its `labels` are all zero."""

    boxes: Sequence[Array]
    """Each picture's rows of centre, size and class."""

    def checksum(self, index: int) -> int:
        self.in_bytes(index)
        boxes = self.boxes[index].astype("<f4").tobytes()
        return zlib.crc32(boxes, zlib.crc32(self.paths[index].read_bytes()))

    def box_classes(self, indices: Iterable[int]) -> Array:
        """The class of each box in these pictures."""
        return np.concatenate([np.zeros(0), *(self.boxes[at][:, 4] for at in indices)]).astype(int)

    def in_bytes(self, index: int) -> Image.Image:
        """With the network's channels, and with enough pixels to zoom in on."""
        picture = self._picture(index, max(self.network.h, self.network.w) * 3 // 2)
        color = (picture if picture.color.dtype == np.uint8 else picture.in_bytes()).color
        image = Image.fromarray(color[..., 0] if color.shape[2] == 1 else color)
        mode = "RGB" if self.network.c == 3 else "L"
        return image if image.mode == mode else image.convert(mode)
