"""A model's inputs, from the command line: arrays, pictures, or made up for a shape."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from convolt.arrays import Array
from convolt.cli.terminal import printable, shape_text
from convolt.io.files import read_array
from convolt.io.picture_files import read_picture
from convolt.ir.node import check_size
from convolt.runtime.network import Network, Port
from convolt.vision.images import fitted

ShapeOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]SIZES",
        help="An input's shape, such as 1x3x320x320. Otherwise a free batch is 1, and any other "
        "free size is 224.",
    ),
]


def by_input(network: Network, option: str, values: Sequence[str]) -> dict[str, str]:
    """Each value is NAME=TEXT, or else belongs to the first input that has none."""
    given: dict[str, str] = {}
    unnamed = []
    for value in values:
        names = [name for name in network.inputs if value.startswith(f"{name}=")]
        if not names:
            unnamed.append(value)
        elif (name := max(names, key=len)) in given:
            raise ValueError(f"{option} names the input {name!r} twice")
        else:
            given[name] = value[len(name) + 1 :]
    free = [name for name in network.inputs if name not in given]
    if len(unnamed) > len(free):
        raise ValueError(
            f"{option} is given {len(values)} times, but the model's inputs are "
            f"{', '.join(map(repr, network.inputs)) or 'none'}"
        )
    return given | dict(zip(free, unnamed, strict=False))


def made_up_inputs(network: Network, shapes: Sequence[str]) -> dict[str, Array]:
    """Random floats, and zeros of other dtypes, which are valid as indices."""
    given, inputs = by_input(network, "--shape", shapes), {}
    for name, (dtype, declared) in network.inputs.items():
        if dtype.hasobject:
            raise ValueError(
                f"{network.source}: the input {name!r} is a sequence, expected an array"
            )
        if name in given:
            if not re.fullmatch(r"\d+([x,] ?\d+)*", given[name]):
                raise ValueError(f"--shape is {given[name]!r}, expected sizes such as 1x3x320x320")
            shape = tuple(map(int, re.findall(r"\d+", given[name])))
        elif declared is None:
            raise ValueError(f"the input {name!r} has no shape; give one with --shape")
        else:
            shape = tuple(size or (224 if axis else 1) for axis, size in enumerate(declared))
        check_size(dtype, shape)
        inputs[name] = np.zeros(shape, dtype)
        if dtype.kind == "f":
            inputs[name][...] = np.random.default_rng(0).random(shape, np.float32)
    return inputs


def input_text(inputs: Mapping[str, Array]) -> str:
    listed = (f"{name} of {shape_text(array.shape)}" for name, array in inputs.items())
    return printable(", ".join(listed) or "no input")


def read_input(
    path: Path,
    name: str,
    port: Port,
    mean: Array,
    deviation: Array,
    fitting: str | None = None,
) -> Array:
    """A .npy file as it is. A picture is fitted or stretched to the input, and normalised."""
    if path.suffix.lower() == ".npy":
        return read_array(path)
    shape = port.shape or (None,) * 4
    last = len(shape) >= 3 and shape[-1] in (1, 3) and shape[-3] not in (1, 3)
    channels, height, width = (shape[-1], *shape[-3:-1]) if last else (None, None, *shape)[-3:]
    dtype_fits = port.dtype.kind == "f" or port.dtype == np.uint8
    if len(shape) not in (3, 4) or channels not in (1, 3, None) or not dtype_fits:
        raise ValueError(f"the input {name!r} is {port}, which is no picture; give a .npy file")
    planes = read_picture(path).planes(channels or 3)
    if fitting and height and width:
        planes, _ = fitted(planes, height, width, fitting)
    size = width or planes.shape[2], height or planes.shape[1]
    resized = [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes]
    pixels = np.dstack([np.asarray(plane) for plane in resized])
    if {mean.size, deviation.size} - {1, pixels.shape[2]}:
        raise ValueError(f"the input {name!r} is gray, so --mean and --std take one number each")
    pixels = (pixels - mean) / deviation
    if port.dtype == np.uint8:
        pixels = np.rint(pixels * 255).clip(0, 255)
    pixels = pixels if last else np.moveaxis(pixels, 2, 0)
    return np.asarray(pixels[None] if len(shape) == 4 else pixels, port.dtype)
