"""`paddle.dataset`: readers of well-known data sets, from where Paddle keeps them."""

import functools
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from convolt.arrays import Array
from convolt.compat.namespaces import namespace
from convolt.compat.refusals import refuse_other_names
from convolt.io.idx import read_digits
from convolt.paddle.readers import Reader, xmap_readers
from convolt.paddle.vision import transforms
from convolt.paddle.vision.archives import data_folder, read_cifar, read_flowers
from convolt.threads import get_num_threads

_BGR_MEAN = np.array([103.94, 116.78, 123.68], np.float32)[:, None, None]


def _cycled(reader: Reader, cycle: bool) -> Reader:
    return (lambda: (x for _ in itertools.count() for x in reader())) if cycle else reader


def _mnist(part: str) -> Reader:
    """Pictures as 784 floats from -1 to 1, each with its label."""
    images, labels = read_digits(data_folder("mnist"), part)
    return lambda: (
        (image.ravel() / np.float32(255) * 2 - 1, int(label))
        for image, label in zip(images, labels, strict=True)
    )


def _cifar(classes: int, part: str, cycle: bool = False) -> Reader:
    """Pictures as 3072 floats from 0 to 1, each with its label."""
    images, labels = read_cifar(None, classes, part)

    def examples() -> Iterator[tuple[Array, int]]:
        for image, label in zip(images, labels, strict=True):
            yield image.ravel() / np.float32(255), int(label)

    return _cycled(examples, cycle)


def _flower(sample: tuple[bytes, int], *, is_training: bool) -> tuple[Array, int]:
    """A part of 224x224, as flat planes of blue, green and red around their means."""
    pixels = transforms.resize(
        np.asarray(Image.open(io.BytesIO(sample[0])).convert("RGB")), 256, "bicubic"
    )
    if is_training:
        pixels = transforms.RandomHorizontalFlip()(transforms.RandomCrop(224)(pixels))
    planes = transforms.center_crop(pixels, 224).transpose(2, 0, 1)[::-1]
    return (planes - _BGR_MEAN).ravel(), sample[1]


def _flowers(
    part: str,
    mapper: Callable[[Any], Any] | None = None,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    """The mapper takes a JPEG file's bytes with its label, which counts from 0."""
    samples = [(file, label - 1) for file, label in read_flowers(None, None, None, part)]
    mapper = mapper or functools.partial(_flower, is_training=part == "train")
    threads = get_num_threads() if use_xmap else 1
    return _cycled(xmap_readers(mapper, samples.__iter__, threads, buffered_size), cycle)


mnist = namespace(
    f"{__name__}.mnist",
    train=functools.partial(_mnist, "train"),
    test=functools.partial(_mnist, "t10k"),
)
cifar = namespace(
    f"{__name__}.cifar",
    **{
        f"{part}{classes}": functools.partial(_cifar, classes, part)
        for part in ("train", "test")
        for classes in (10, 100)
    },
)
flowers = namespace(
    f"{__name__}.flowers",
    **{part: functools.partial(_flowers, part) for part in ("train", "test", "valid")},
)

__path__: list[str] = []  # so that these can be imported
__getattr__ = refuse_other_names(__name__)
