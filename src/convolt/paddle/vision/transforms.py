"""`paddle.vision.transforms`.

Each takes one of Pillow's images, an array of (height, width, channels), or a tensor of (channels,
height, width), and gives the same kind. As in Paddle, the global generators make the choices.
"""

import functools
import inspect
import math
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

from convolt.arguments import one_of
from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.ir import resampling
from convolt.paddle.tensors import Tensor

__all__ = [
    "BaseTransform", "CenterCrop", "ColorJitter", "Compose", "Grayscale", "Normalize", "Pad",
    "RandomCrop", "RandomHorizontalFlip", "RandomResizedCrop", "RandomRotation",
    "RandomVerticalFlip", "Resize", "ToTensor", "Transpose", "center_crop", "crop", "hflip",
    "normalize", "pad", "resize", "to_grayscale", "to_tensor", "vflip",
]  # fmt: skip

_FILTERS = {name.lower(): value for name, value in Image.Resampling.__members__.items()}
# Paddle tries so often to place a random part of the wanted area and shape.
_CROP_ATTEMPTS = 10


def _pixels(img: Any) -> Array:
    """The picture as (height, width, channels), or without the last axis if it came so."""
    if isinstance(img, Tensor):
        return img.values().transpose(1, 2, 0)
    if not isinstance(img, Image.Image | np.ndarray):
        raise TypeError(f"img is a {type(img).__name__}, expected an image, an array or a tensor")
    return np.asarray(img)


def _like(img: Any, pixels: Array) -> Any:
    if isinstance(img, Tensor):
        return Tensor.holding(np.atleast_3d(pixels).transpose(2, 0, 1).copy())
    return Image.fromarray(pixels) if isinstance(img, Image.Image) else np.ascontiguousarray(pixels)


def _with_pillow(img: Any, change: Callable[[Image.Image], Image.Image]) -> Any:
    if isinstance(img, Image.Image):
        return change(img)
    pixels = _pixels(img)
    if pixels.dtype != np.uint8:
        raise TypeError(f"img is {pixels.dtype}, but this transform takes only uint8")
    changed = change(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
    result = np.asarray(changed)
    return _like(img, np.atleast_3d(result) if pixels.ndim == 3 else result)


def _pair(size: Any) -> tuple[int, int]:
    height, width = np.broadcast_to(size, 2).tolist()
    return height, width


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """Bytes become floats from 0 to 1."""
    pixels = np.atleast_3d(_pixels(pic))
    pixels = pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels
    is_planar = one_of("data_format", data_format, ("CHW", "HWC")) == "CHW"
    return Tensor.holding((pixels.transpose(2, 0, 1) if is_planar else pixels).copy())


def normalize(
    img: Any, mean: Any = 0.0, std: Any = 1.0, data_format: str = "CHW", to_rgb: bool = False
) -> Any:
    """`data_format` says where the channels are. As in Paddle, one number stands for three."""
    shape = (-1, 1, 1) if one_of("data_format", data_format, ("CHW", "HWC")) == "CHW" else (-1,)
    center, spread = (
        np.reshape(np.array(x if np.ndim(x) else [x] * 3, np.float32), shape) for x in (mean, std)
    )
    values = np.asarray(img, np.float32)
    values = ((values[..., ::-1] if to_rgb else values) - center) / spread
    return Tensor.holding(values) if isinstance(img, Tensor) else values


def resize(img: Any, size: Any, interpolation: str = "bilinear") -> Any:
    """One number is the length of the shorter side. Only Pillow's images are smoothed."""
    pixels = _pixels(img)
    old = pixels.shape[:2]
    new = _pair([int(size * side / min(old)) for side in old] if not np.ndim(size) else size)
    if isinstance(img, Image.Image):
        return img.resize(new[::-1], _FILTERS[one_of("interpolation", interpolation, _FILTERS)])
    kind, values = one_of("interpolation", interpolation, _TAPS), pixels.astype(np.float32)
    for axis in (0, 1):
        mode = "asymmetric" if kind == "nearest" else "half_pixel"
        taps = _TAPS[kind](resampling.coordinates(mode, old[axis], new[axis]), old[axis])
        sums = np.einsum(
            "ot...,ot->o...", values.swapaxes(0, axis)[taps.indices], np.float32(taps.weights)
        )
        values = sums.swapaxes(0, axis)
    values = np.rint(values).clip(0, 255) if pixels.dtype == np.uint8 else values
    return _like(img, values.astype(pixels.dtype))


_TAPS: dict[str, Callable[..., Any]] = {
    "nearest": resampling.nearest_taps,
    "bilinear": resampling.linear_taps,
    "bicubic": functools.partial(resampling.cubic_taps, a=-0.75),
}


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    if min(top, left) < 0:
        raise ValueError(f"{height}x{width} does not fit in a picture of {_pixels(img).shape[:2]}")
    return _like(img, _pixels(img)[top : top + height, left : left + width])


def center_crop(img: Any, output_size: Any) -> Any:
    (height, width), (rows, columns) = _pixels(img).shape[:2], _pair(output_size)
    return crop(img, round((height - rows) / 2), round((width - columns) / 2), rows, columns)


def hflip(img: Any) -> Any:
    return _like(img, _pixels(img)[:, ::-1])


def vflip(img: Any) -> Any:
    return _like(img, _pixels(img)[::-1])


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """One width, one for the sides and one for the ends, or left, top, right and bottom."""
    pixels, (left, top, right, bottom) = _pixels(img), np.resize(padding, 4).tolist()
    widths = [(top, bottom), (left, right), (0, 0)][: pixels.ndim]
    mode: Any = one_of("padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
    padded = np.pad(pixels, widths, mode)
    if mode == "constant":
        padded[np.pad(np.zeros(pixels.shape[:2], bool), widths[:2], constant_values=True)] = fill
    return _like(img, padded)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    mode = "RGB" if num_output_channels == 3 else "L"
    return _with_pillow(img, lambda image: image.convert("L").convert(mode))


class BaseTransform:
    """A subclass defines `_apply_image`. The rest of a tuple, such as a label, is passed on."""

    def __init__(self, keys: None = None) -> None:
        refuse_arguments(type(self).__name__, keys=keys)

    def _apply_image(self, img: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _apply_image method")

    def __call__(self, inputs: Any) -> Any:
        if isinstance(inputs, tuple):
            return self._apply_image(inputs[0]), *inputs[1:]
        return self._apply_image(inputs)


class Compose:
    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, data: Any) -> Any:
        return functools.reduce(lambda x, transform: transform(x), self.transforms, data)


def _transform(function: Callable[..., Any]) -> Any:
    """The class of a function, which is made with the arguments after the picture."""
    signature = inspect.signature(function)

    class Transform(BaseTransform):
        __signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])

        def __init__(self, *settings: Any, **named: Any) -> None:
            self._settings = self.__signature__.bind(*settings, **named).arguments

        def _apply_image(self, img: Any) -> Any:
            return function(img, **self._settings)

    return Transform


Grayscale, Normalize, Pad = _transform(to_grayscale), _transform(normalize), _transform(pad)
Resize, ToTensor = _transform(resize), _transform(to_tensor)


@_transform
def CenterCrop(img: Any, size: Any) -> Any:
    return center_crop(img, size)


@_transform
def Transpose(img: Any, order: Any = (2, 0, 1)) -> Any:
    return img.transpose(order) if isinstance(img, Tensor) else np.atleast_3d(img).transpose(order)


@_transform
def RandomHorizontalFlip(img: Any, prob: float = 0.5) -> Any:
    return hflip(img) if random.random() < prob else img


@_transform
def RandomVerticalFlip(img: Any, prob: float = 0.5) -> Any:
    return vflip(img) if random.random() < prob else img


@_transform
def RandomCrop(
    img: Any,
    size: Any,
    padding: Any = None,
    pad_if_needed: bool = False,
    fill: Any = 0,
    padding_mode: str = "constant",
) -> Any:
    img = img if padding is None else pad(img, padding, fill, padding_mode)
    if pad_if_needed:
        lacking = np.subtract(_pair(size), _pixels(img).shape[:2]).clip(0)
        img = pad(img, lacking[::-1], fill, padding_mode)
    room = np.subtract(_pixels(img).shape[:2], _pair(size)).tolist()
    if min(room) < 0:
        raise ValueError(f"{_pair(size)} does not fit in a picture of {_pixels(img).shape[:2]}")
    top, left = (random.randint(0, most) for most in room) if any(room) else room
    return crop(img, top, left, *_pair(size))


@_transform
def RandomResizedCrop(
    img: Any,
    size: Any,
    scale: Any = (0.08, 1.0),
    ratio: Any = (3 / 4, 4 / 3),
    interpolation: str = "bilinear",
) -> Any:
    height, width = _pixels(img).shape[:2]
    for _ in range(_CROP_ATTEMPTS):
        area = np.random.uniform(*scale) * height * width  # noqa: NPY002
        aspect = math.exp(np.random.uniform(*np.log(ratio)))  # noqa: NPY002
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            part = RandomCrop((rows, columns))(img)
            break
    else:
        rows, columns = round(width / min(ratio)), round(height * max(ratio))
        part = center_crop(img, (min(rows, height), min(columns, width)))
    return resize(part, _pair(size), interpolation)


@_transform
def RandomRotation(
    img: Any,
    degrees: Any,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = 0,
) -> Any:
    angle = random.uniform(*((-degrees, degrees) if not np.ndim(degrees) else degrees))
    smoothing = _FILTERS[one_of("interpolation", interpolation, _TAPS)]

    def rotated(image: Image.Image) -> Image.Image:
        color = tuple(np.resize(fill, len(image.getbands())).tolist())
        return image.rotate(angle, smoothing, expand, center, fillcolor=color)

    return _with_pillow(img, rotated)


def _shifted_hue(image: Image.Image, turn: float) -> Image.Image:
    if image.mode == "L":
        return image
    hue, *others = image.convert("HSV").split()
    shifted = hue.point(lambda level: (level + int(turn * 255)) % 256)
    return Image.merge("HSV", [shifted, *others]).convert(image.mode)


@_transform
def ColorJitter(
    img: Any, brightness: Any = 0, contrast: Any = 0, saturation: Any = 0, hue: Any = 0
) -> Any:
    """Each is the most that it may change by, or the least and the greatest factor or turn."""
    changes: list[Any] = [(ImageEnhance.Brightness, brightness), (ImageEnhance.Contrast, contrast)]
    changes += (ImageEnhance.Color, saturation), (None, hue)

    def jittered(image: Image.Image) -> Image.Image:
        for enhancer, reach in random.sample(changes, len(changes)):
            if reach and not np.ndim(reach):
                reach = (max(1 - reach, 0), 1 + reach) if enhancer else (-reach, reach)
            if reach:
                amount = random.uniform(*reach)
                image = enhancer(image).enhance(amount) if enhancer else _shifted_hue(image, amount)
        return image

    return _with_pillow(img, jittered)


__getattr__ = refuse_other_names(__name__)
