"""Constants, and the operators that reshape, slice and join."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.arrays import Array, Pair
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops import views
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.sources import Arange, ShapeOf
from convolt.ir.ops.views import Broadcast, Slice, Squeeze, Unsqueeze, reshape, transpose
from convolt.onnx.operators.registry import Numbers, integers, number, translates

translates("Identity")(lambda x: x)
translates("Size")(lambda x: reduce("multiply", ShapeOf()(x), [0], keep=False))
translates("Expand")(lambda x, shape: Broadcast(tuple(integers("shape", shape)))(x))
translates("Tile")(lambda x, repeats: views.tile(x, integers("repeats", repeats)))


@translates("Concat")
def _concatenate(*inputs: Node, axis: int) -> Node:
    return Concat(axis)(*inputs)


@translates("Shape")
def _shape(x: Node, *, start: int = 0, end: int | None = None) -> Node:
    return Slice(0, start, end)(ShapeOf()(x))


@translates("Constant")
def _constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Node:
    forms = [(value, None), (value_float, "f4"), (value_floats, "f4")]
    forms += [(value_int, "i8"), (value_ints, "i8")]
    given = [constant(values, dtype) for values, dtype in forms if values is not None]
    if len(given) != 1:
        raise ValueError(f"it has {len(given)} values, expected one")
    return given[0]


def _fill(value: Array | None = None) -> Node:
    return reshape(constant(np.float32(0) if value is None else value), ())


@translates("ConstantOfShape", dtypes=[lambda _, value=None: _fill(value).dtype])
def _constant_of_shape(shape: Node, *, value: Array | None = None) -> Node:
    return Broadcast(tuple(integers("shape", shape)))(_fill(value))


@translates("Range")
def _range(start: Node, limit: Node, delta: Node, *, stash_type: int = 1) -> Node:
    dtype = common_dtype("a range", "iuf", start, limit, delta)
    first, last, step = number("start", start), number("limit", limit), number("delta", delta)
    if step == 0 or not math.isfinite((last - first) / step):
        raise ValueError(f"the range from {first} to {last} in steps of {step} never ends")
    count = math.ceil((last - first) / step) if dtype.kind == "f" else -((first - last) // step)
    return cast(Arange(max(count, 0), widened(start).dtype)() * step + first, dtype)


@translates("Dropout", dtypes=[0, np.dtype(bool)])
def _dropout(
    x: Node,
    ratio: Node | float | None = None,
    training: Node | None = None,
    *,
    seed: int = 0,
    opset: int,
) -> list[Node]:
    trains = training is not None and number("training_mode", training)
    if trains and (not isinstance(ratio, Node) or number("ratio", ratio)):
        raise ValueError("dropout in training mode is not supported; export the model for eval")
    # The mask is all true. Made this way it needs no sizes, so `x` keeps what is known of its own.
    mask = apply("logical_or", apply("equal", x, x), True)
    return [x, cast(mask, x.dtype) if opset < 10 else mask]


@translates("Reshape")
def _reshape(x: Node, shape: Node, *, allowzero: int = 0) -> Node:
    sizes = integers("shape", shape)
    return reshape(x, [n if n or allowzero else x.size(axis) for axis, n in enumerate(sizes)])


@translates("Flatten")
def _flatten(x: Node, *, axis: int = 1) -> Node:
    if axis != x.rank:
        axis = shapes.positive_axis(axis, x.rank)
    if columns := shapes.product((x.shape or ())[axis:]):  # even if the batch is free
        return reshape(x, (-1, columns))
    return reshape(x, (math.prod(x.sizes[:axis]), math.prod(x.sizes[axis:])))


@translates("Squeeze")
def _squeeze(x: Node, axes: Numbers | None = None) -> Node:
    chosen = [] if axes is None else integers("axes", axes)
    return Squeeze(tuple(chosen or (axis for axis, size in enumerate(x.sizes) if size == 1)))(x)


@translates("Unsqueeze")
def _unsqueeze(x: Node, axes: Numbers) -> Node:
    return Unsqueeze(tuple(integers("axes", axes)))(x)


@translates("Transpose")
def _transpose(x: Node, *, perm: Sequence[int] | None = None) -> Node:
    return transpose(x, range(x.rank)[::-1] if perm is None else perm)


@translates("Slice", "DynamicSlice")
def _slice(
    x: Node,
    starts: Numbers,
    ends: Numbers,
    axes: Numbers | None = None,
    steps: Numbers | None = None,
) -> Node:
    firsts, lasts = integers("starts", starts), integers("ends", ends)
    chosen = list(range(len(firsts))) if axes is None else integers("axes", axes)
    strides = [1] * len(firsts) if steps is None else integers("steps", steps)
    if not len(firsts) == len(lasts) == len(chosen) == len(strides):
        raise ShapeError("starts, ends, axes and steps differ in length")
    for axis, first, last, step in zip(chosen, firsts, lasts, strides, strict=True):
        if step < 0 and first < 0:  # unlike Python, ONNX still takes the first element
            first = max(first, -x.size(axis))
        x = Slice(axis, first, last, step)(x)
    return x


@translates("Split")
def _split(
    x: Node, split: Numbers | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Node]:
    sizes = [] if split is None else integers("split", split, outputs)
    if (len(sizes) or num_outputs or outputs) != outputs:
        raise ValueError(f"it has {outputs} outputs for {len(sizes) or num_outputs} parts")
    if not sizes:
        whole = x.size(axis)
        each = -(-whole // outputs) if num_outputs else whole // outputs
        sizes = [max(0, min(each, whole - part * each)) for part in range(outputs)]
    return views.split(x, axis, sizes)


def padded(
    x: Node, widths: Mapping[int, Pair], mode: str = "constant", fill: Node | None = None
) -> Node:
    """A negative width crops."""
    pairs = [widths.get(axis, (0, 0)) for axis in range(x.rank)]
    added = tuple((max(before, 0), max(after, 0)) for before, after in pairs)

    def cropped(y: Node) -> Node:
        for axis, (before, after) in enumerate(pairs):
            if min(before, after) < 0:
                y = Slice(axis, max(-before, 0), min(after, 0) or None)(y)
        return y

    value = constant(0, x.dtype) if fill is None else reshape(fill, ())
    pad = Pad(added, mode)
    return cropped(pad(x, value)) if mode == "constant" else pad(cropped(x), value)


@translates("Pad")
def _pad(
    x: Node,
    pads: Numbers,
    fill: Node | None = None,
    axes: Node | None = None,
    *,
    mode: str = "constant",
    value: float = 0.0,
) -> Node:
    one_of("mode", mode, ("constant", "edge", "reflect", "wrap"))
    numbers = integers("pads", pads)
    if axes is None:
        x = views.ensure_shape(x, (None,) * (len(numbers) // 2))
    chosen = range(x.rank) if axes is None else shapes.positive_axes(integers("axes", axes), x.rank)
    if len(numbers) != 2 * len(chosen):
        raise ShapeError(f"pads has {len(numbers)} numbers, expected {2 * len(chosen)}")
    widths = {axis: (numbers[at], numbers[at + len(chosen)]) for at, axis in enumerate(chosen)}
    if fill is None or fill.shape == (0,):
        fill = cast(constant(value), x.dtype)
    return padded(x, widths, mode, fill)


@translates("CenterCropPad")
def _centre(x: Node, shape: Node, *, axes: Sequence[int] | None = None) -> Node:
    chosen, sizes = shapes.positive_axes(axes or range(x.rank), x.rank), integers("shape", shape)
    if len(sizes) != len(chosen):
        raise ShapeError(f"shape is {sizes}, expected {len(chosen)} numbers")
    growth = {axis: size - x.size(axis) for axis, size in zip(chosen, sizes, strict=True)}
    return padded(x, {axis: (int(more / 2), more - int(more / 2)) for axis, more in growth.items()})


# Where the six axes (images, channels, rows, row in block, columns, column in block) go in depth.
_DEPTH_ORDERS = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}


@translates("SpaceToDepth")
def _space_to_depth(x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    order = _DEPTH_ORDERS[one_of("mode", mode, _DEPTH_ORDERS)]
    side = whole_number("blocksize", blocksize, minimum=1)
    images, channels, height, width = views.ensure_shape(x, (None,) * 4).sizes
    rows, columns = height // side, width // side
    blocks = reshape(x, (images, channels, rows, side, columns, side))
    return reshape(transpose(blocks, order), (images, channels * side**2, rows, columns))


@translates("DepthToSpace")
def _depth_to_space(x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    order = _DEPTH_ORDERS[one_of("mode", mode, _DEPTH_ORDERS)]
    side = whole_number("blocksize", blocksize, minimum=1)
    images, depth, rows, columns = views.ensure_shape(x, (None,) * 4).sizes
    sizes = images, depth // side**2, rows, side, columns, side
    blocks = views.Transpose(order).inverse(reshape(x, [sizes[axis] for axis in order]))
    return reshape(blocks, (images, sizes[1], rows * side, columns * side))
