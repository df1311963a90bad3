"""Pictures as a network's input, fitted as it was trained. Planes are (C, H, W), from 0 to 1."""

import functools
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array, Shape
from convolt.errors import ShapeError
from convolt.io.picture_files import read_picture
from convolt.io.pictures import Picture
from convolt.ir.deferred import deferred
from convolt.ir.node import Node
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.sources import placeholder
from convolt.ir.resampling import coordinates, linear_taps
from convolt.runtime.executor import Executor

ImageLike = ArrayLike | str | os.PathLike[str] | Picture
FITTINGS = "stretch", "letterbox", "centre"


def planes_of(image: ImageLike, channels: int) -> Array:
    """Alpha is dropped."""
    if channels not in (1, 3):
        raise ValueError(f"the network takes {channels} channels, but a picture gives 1 or 3")
    if isinstance(image, str | os.PathLike):
        image = read_picture(Path(image))
    if not isinstance(image, Picture):
        pixels = np.asarray(image)
        if pixels.dtype != np.uint8:
            raise TypeError(f"the image has dtype {pixels.dtype}, expected uint8, or a path")
        if (
            pixels.ndim not in (2, 3)
            or not pixels.size
            or np.atleast_3d(pixels).shape[2] not in (1, 3, 4)
        ):
            raise ShapeError(f"the image has shape {pixels.shape}, expected (height, width, 3)")
        image = Picture(np.atleast_3d(pixels)[..., :3], None, {})
    return image.planes(channels)


@functools.lru_cache(8)
def _resizer(height: int, width: int, mode: str) -> tuple[Executor, Node, Node]:
    def build(x: Node) -> list[Node]:
        taps = (
            linear_taps(coordinates(mode, old, new), old)
            for old, new in zip(x.sizes[2:], (height, width), strict=True)
        )
        return [Resize(*taps)(x)]

    x = placeholder(np.float32, (1, None, None, None))
    return Executor(), x, deferred(build, [x], [(x.dtype, None)])[0]


def stretched(planes: Array, height: int, width: int, mode: str = "align_corners") -> Array:
    """Bilinear, with no smoothing. The default is Darknet's, and "half_pixel" is OpenCV's."""
    if planes.shape[1:] == (height, width):
        return planes
    executor, x, y = _resizer(height, width, mode)
    result: Array = executor.run([y], {x: planes[None]})[0][0]
    return result


def fitted(planes: Array, height: int, width: int, fitting: str) -> tuple[Array, Array]:
    """In one of Darknet's `FITTINGS`, with the shares of the width and height that are covered."""
    if fitting == "letterbox":
        return letterboxed(planes, height, width)
    return (stretched if fitting == "stretch" else centre_cut)(planes, height, width), np.ones(2)


def letterboxed(planes: Array, height: int, width: int) -> tuple[Array, Array]:
    """On gray, as in Darknet. It also gives the shares of the width and height that are covered."""
    _, old_height, old_width = planes.shape
    rows, columns = height, max(old_width * height // old_height, 1)
    if width * old_height < height * old_width:
        rows, columns = max(old_height * width // old_width, 1), width
    canvas, _ = _centred(stretched(planes, rows, columns), height, width, 0.5)
    return canvas, np.array([columns / width, rows / height])


def letterboxed_for_ultralytics(planes: Array, height: int, width: int) -> tuple[Array, Shape]:
    """It also gives the left, top, width and height of the picture on the canvas, in pixels."""
    scale = min(height / planes.shape[1], width / planes.shape[2])
    rows, columns = (max(round(size * scale), 1) for size in planes.shape[1:])
    return _centred(stretched(planes, rows, columns, "half_pixel"), height, width, 114 / 255)


def _centred(planes: Array, height: int, width: int, gray: float) -> tuple[Array, Shape]:
    channels, rows, columns = planes.shape
    canvas = np.full((channels, height, width), gray, np.float32)
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas[:, top : top + rows, left : left + columns] = planes
    return canvas, (left, top, columns, rows)


def centre_cut(planes: Array, height: int, width: int) -> Array:
    """Resized until it just covers the size."""
    _, old_height, old_width = planes.shape
    rows = max(height, old_height * width // old_width)
    columns = max(width, old_width * height // old_height)
    top, left = (rows - height) // 2, (columns - width) // 2
    return stretched(planes, rows, columns)[:, top : top + height, left : left + width]
