"""Moves the work around a layer into the layer."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from convolt.arrays import Array
from convolt.conv.options import ACTIVATIONS, NO_ACTIVATION
from convolt.ir.node import Node, Op, constant
from convolt.ir.ops.convolution import Conv, WeightedOp
from convolt.ir.ops.elementwise import Elementwise, scalar
from convolt.ir.ops.joining import Pad
from convolt.ir.ops.views import Broadcast, reshape

# A folded scale or shift meets each term of a sum. A larger scale could make terms overflow that
# cancel, and a larger shift would swallow their digits. Those of batch norm are far below it.
_LARGEST_NUMBER = 2.0**20


def fold_into_layer(tensor: Node, shared: Container[Node]) -> Node | None:
    """Padding before a convolution, and a scale or a shift per filter after any layer.

    Batch norm is a scale and a shift. Nothing is folded that would cost more than a rounding.
    """
    if isinstance(tensor.op, Conv):
        return _fold_padding(tensor.op, *tensor.inputs)
    if tensor.op.name not in ("add", "subtract", "multiply", "divide"):
        return None
    for layer, op, (other,) in _open_layers(tensor, shared):
        x, weight, bias, *residual = layer.inputs
        if residual or (vector := _per_filter(other, layer, op)) is None:
            continue
        if vector.value is not None and not _is_moderate(tensor.op, vector.value):
            continue
        is_shift = tensor.op.name in ("add", "subtract")
        new_weight = weight if is_shift else _scaled_weight(op, weight, tensor.op, vector)
        if new_weight is None:
            continue
        new_bias = tensor.op(bias, vector)
        # Sums of whole numbers are exact. A count of 9, divided by 9, must not become 0.99999994.
        if _are_whole(weight, bias) and not _are_whole(new_weight, new_bias):
            continue
        return _like(layer, op(x, new_weight, new_bias))
    return None


def _is_moderate(function: Op, numbers: Array) -> bool:
    """NaN is not."""
    if function.name == "divide":
        return bool(np.all(np.abs(numbers) >= 1 / _LARGEST_NUMBER))
    return bool(np.all(np.abs(numbers) <= _LARGEST_NUMBER))


def _scaled_weight(op: WeightedOp, weight: Node, function: Op, vector: Node) -> Node | None:
    """Each filter multiplied or divided by its number, or None if that leaves the dtype's range."""
    if weight.value is None or vector.value is None:
        return None
    scaled = op.scaled(weight, function, vector)
    if scaled.value is None:
        return None
    magnitudes, limits = np.abs(scaled.value), np.finfo(weight.dtype)
    if not magnitudes.max(initial=0) <= limits.max:
        return None
    if magnitudes.min(initial=np.inf) >= limits.smallest_normal:
        return scaled
    # The kernels take subnormal numbers for zero. That is right only where a factor is zero too.
    is_normal = constant(np.abs(weight.value) >= limits.smallest_normal, weight.dtype)
    is_kept = constant(vector.value != 0, weight.dtype)
    must_be_normal = op.scaled(is_normal, Elementwise("multiply"), is_kept).known() > 0
    underflows = must_be_normal & (magnitudes < limits.smallest_normal)
    return None if underflows.any() else scaled


def _are_whole(weight: Node, bias: Node) -> bool:
    if weight.value is None or bias.value is None:
        return False
    # The first filter alone rules out trained weights.
    arrays = weight.value[:1], bias.value, weight.value
    return all(np.array_equal(array, np.rint(array)) for array in arrays)


def fuse_into_store(tensor: Node, shared: Container[Node]) -> Node | None:
    """A residual, and then an activation."""
    for layer, op, others in _open_layers(tensor, shared):
        name = tensor.op.name
        if name == "add" and op.takes_residual and len(layer.inputs) == 3:
            if others[0].shape == layer.shape:
                return _like(layer, op(*layer.inputs, others[0]))
        elif name in ACTIVATIONS and (parameter := scalar(others[0]) if others else 0) is not None:
            return _like(layer, replace(op, activation=(name, parameter))(*layer.inputs))
    return None


def _open_layers(
    tensor: Node, shared: Container[Node]
) -> Iterator[tuple[Node, WeightedOp, tuple[Node, ...]]]:
    """The layers that an element-wise function could become a part of, with its other input."""
    if not isinstance(tensor.op, Elementwise) or len(set(tensor.inputs)) < len(tensor.inputs):
        return
    commutes = tensor.op.function in ("add", "multiply")
    for layer, *others in [tensor.inputs, tensor.inputs[::-1]][: 1 + commutes]:
        op = layer.op
        alone = layer not in shared and layer.shape == tensor.shape
        if alone and isinstance(op, WeightedOp) and op.activation == NO_ACTIVATION:
            yield layer, op, tuple(others)


def _like(layer: Node, result: Node) -> Node:
    result.label = layer.label
    return result


def _per_filter(values: Node, layer: Node, op: WeightedOp) -> Node | None:
    """As a vector, if they vary along no other axis of the layer's result."""
    if values.shape is None or layer.shape is None:
        return None
    filters = layer.shape[op.channel_axis]
    sizes = dict(enumerate(values.shape, -values.rank))
    if filters is None or sizes.pop(op.channel_axis, 1) is None or set(sizes.values()) - {1}:
        return None
    return Broadcast((filters,))(reshape(values, (-1,)))


def _fold_padding(op: Conv, x: Node, *others: Node) -> Node | None:
    pad, padding = x.op, op.window.padding
    if not isinstance(pad, Pad) or pad.mode != "constant" or isinstance(padding, str):
        return None
    source, fill = x.inputs
    if scalar(fill) != 0 or pad.widths[:2] != ((0, 0), (0, 0)):
        return None
    if source.shape is None or not all(source.shape[2:]):  # a layer refuses an empty image
        return None
    rows, columns = (
        (own[0] + added[0], own[1] + added[1])
        for own, added in zip(padding, pad.widths[2:], strict=True)
    )
    return replace(op, window=op.window._replace(padding=(rows, columns)))(source, *others)
