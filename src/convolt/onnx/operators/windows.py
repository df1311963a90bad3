"""The attributes that convolution and pooling share."""

from collections.abc import Sequence

from convolt.arguments import one_of, whole_number
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.windows import Window

Sizes = Sequence[int] | None
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def check_axes(axes: int) -> int:
    if not 1 <= axes <= 3:
        raise ValueError(f"it is {axes}-D, and only 1-D to 3-D are supported")
    return axes


def per_axis(name: str, values: Sizes, axes: int, minimum: int) -> tuple[int, ...]:
    """Checks an attribute that has one number for each spatial axis. The default is the minimum."""
    if values and len(values) != axes:
        raise ValueError(f"{name} is {values}, expected {axes} numbers")
    return tuple(whole_number(name, value, minimum=minimum) for value in values or [minimum] * axes)


def parse_window(axes: int, auto_pad: str, pads: Sizes, strides: Sizes, dilations: Sizes) -> Window:
    automatic = _AUTO_PADS[one_of("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)]
    pads = pads or [0] * (2 * axes)
    conflicts = auto_pad not in ("", "NOTSET") and any(pads)
    if len(pads) != 2 * axes or conflicts:
        raise ValueError(f"pads is {pads}, expected {2 * axes} numbers, and none beside auto_pad")
    widths = per_axis("pads", pads, 2 * axes, 0)
    return Window(
        per_axis("strides", strides, axes, 1),
        automatic or tuple(zip(widths[:axes], widths[axes:], strict=True)),
        per_axis("dilations", dilations, axes, 1),
    )


def kernel_axes(weight: Node, kernel_shape: Sizes) -> int:
    axes = check_axes(len(kernel_shape) if kernel_shape else weight.rank - 2)
    if kernel_shape and weight.sizes[2:] != tuple(kernel_shape):
        raise ShapeError(f"kernel_shape is {kernel_shape}, but weight has shape {weight.shape}")
    return axes
