"""Makes a layer of integers, where the kernels can serve it."""

import numpy as np

from convolt.arrays import Array, DType
from convolt.ir.node import Node, constant
from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightedOp
from convolt.ir.ops.quantization import BIAS_RECORD, IntegerLayer, Requantization, is_byte
from convolt.ir.ops.views import Squeeze, Unsqueeze
from convolt.ir.windows import with_rows

# Below this, sums are exact as floats, which serve groups of any size.
_EXACT_AS_FLOATS = 1 << 24


def by_filter(layer: WeightedOp, weights: Array) -> Array:
    """An array like the weights, with a row for each filter."""
    if isinstance(layer, ConvTranspose):
        groups, (channels, filters, *_) = layer.groups, weights.shape
        weights = weights.reshape(groups, channels // groups, filters, -1).swapaxes(1, 2)
        return weights.reshape(groups * filters, -1)
    return weights.reshape(len(weights), -1)


def integer_layer(
    layer: WeightedOp,
    x: Node,
    zero_point: int,
    weights: Array,
    dtype: DType,
    offsets: Array | int = 0,
    scales: Array | float = 1,
) -> Node | None:
    """The layer of `x` less its zero point, or None if no integer kernel serves it.

    Args:
        layer: Without an activation.
        x: Bytes, or int16 whose magnitude is at most 255.
        zero_point: Of `x`.
        weights: Without their zero point, so that their magnitude is at most 255.
        dtype: int32 or float32.
        offsets: Are added to each filter's sums.
        scales: By which each filter's sums are then multiplied, for float32.
    """
    rank = layer.window.rank if isinstance(layer, Conv | ConvTranspose) else 2
    if rank > 2 or not weights.size or not (is_byte(x.dtype) or x.dtype == np.int16):
        return None
    limits = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_byte(x.dtype) else (-255, 255)
    rows = by_filter(layer, weights)
    largest_sum = _largest_sum(rows, zero_point - limits[0], limits[1] - zero_point)
    groups = layer.groups if isinstance(layer, Conv | ConvTranspose) else 1
    channels = len(weights) // groups if isinstance(layer, ConvTranspose) else weights.shape[1]
    if groups > 1 and channels % 2 and largest_sum >= _EXACT_AS_FLOATS:
        return None

    records = np.empty(len(rows), BIAS_RECORD)
    records["offset"], records["scale"] = offsets, scales
    if weights.dtype != np.int8:
        weights = weights.astype(
            np.int8 if weights.min() >= -128 and weights.max() < 128 else np.int16
        )
        weights.flags.writeable = False
    inputs = x, constant(weights), constant(records.view(np.int64))
    how = Requantization(zero_point, largest_sum, dtype)
    if not isinstance(layer, Conv | ConvTranspose) or rank == 2:
        return IntegerLayer(layer, how)(*inputs)
    images = (Unsqueeze((2,))(one) for one in inputs[:2])
    planar = type(layer)(with_rows(layer.window), groups)
    return Squeeze((2,))(IntegerLayer(planar, how)(*images, inputs[2]))


def _largest_sum(rows: Array, below: int, above: int) -> int:
    """For inputs that lie at most so far below and above their zero point."""
    total, positive = rows.sum(1, np.int64), rows.clip(min=0).sum(1, np.int64)
    negative = positive - total
    return int(
        np.maximum(positive * above + negative * below, positive * below + negative * above).max()
    )
