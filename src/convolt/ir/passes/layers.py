"""Moves the work around a convolution or a matrix product into that layer."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from convolt.arrays import Array
from convolt.ir.activation import ACTIVATIONS, NO_ACTIVATION
from convolt.ir.labels import labelled
from convolt.ir.node import (
    ADD,
    DIVIDE,
    MULTIPLY,
    SUBTRACT,
    Elementwise,
    Node,
    Op,
    constant,
    detached,
)
from convolt.ir.ops.convolution import Conv, WeightedOp
from convolt.ir.ops.elementwise import scalar
from convolt.ir.ops.joining import Pad
from convolt.ir.ops.views import Broadcast, reshape

# A folded scale or shift meets each term of a sum. A larger scale could make terms overflow that
# cancel, and a larger shift would swallow their digits. Those of batch norm are far below it.
_LARGEST_NUMBER = 2.0**20


def fold_into_layer(node: Node, shared: Container[Node]) -> Node | None:
    """A rule that folds padding into a convolution, and a scale or shift per filter into any layer.

    Batch norm is a scale and a shift. Nothing is folded that would cost more than a rounding.
    """
    function = node.op
    if isinstance(function, Conv):
        return _fold_padding(function, *node.inputs)
    if not isinstance(function, Elementwise) or function not in (ADD, SUBTRACT, MULTIPLY, DIVIDE):
        return None
    for layer, op, (other,) in _open_layers(node, shared):
        x, weight, bias, *residual = layer.inputs
        if residual or (vector := _per_filter(other, layer, op)) is None:
            continue
        if vector.value is None:
            # A bias that each run computes would have the weights packed again on each run.
            can_become_bias = function is ADD and scalar(bias) == 0 and weight.value is None
            folded = (weight, vector) if can_become_bias else None
        else:
            folded = _fold_constant(op, weight, bias, function, vector)
        if folded:
            with labelled(layer.label):
                return op(x, *folded)
    return None


def _fold_constant(
    op: WeightedOp, weight: Node, bias: Node, function: Op, vector: Node
) -> tuple[Node, Node] | None:
    """The new weight and bias, or None if the result would be less accurate."""
    if not _is_moderate(function, vector.known()):
        return None
    is_shift = function in (ADD, SUBTRACT)
    new_weight = weight if is_shift else _scaled_weight(op, weight, function, vector)
    if new_weight is None:
        return None
    new_bias = function(bias, vector)
    # Sums of whole numbers are exact. A count of 9, divided by 9, must not become 0.99999994.
    if _are_whole(weight, bias) and not _are_whole(new_weight, new_bias):
        return None
    return detached(new_weight), detached(new_bias)


def _is_moderate(function: Op, numbers: Array) -> bool:
    """Whether none of the numbers is NaN, or could make a term huge."""
    if function is DIVIDE:
        return bool(np.all(np.abs(numbers) >= 1 / _LARGEST_NUMBER))
    return bool(np.all(np.abs(numbers) <= _LARGEST_NUMBER))


def _scaled_weight(op: WeightedOp, weight: Node, function: Op, vector: Node) -> Node | None:
    """Each filter multiplied or divided by its number, or None if that leaves the dtype's range."""
    if weight.value is None:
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
    is_kept = constant(vector.known() != 0, weight.dtype)
    must_be_normal = op.scaled(is_normal, MULTIPLY, is_kept).known() > 0
    underflows = must_be_normal & (magnitudes < limits.smallest_normal)
    return None if underflows.any() else scaled


def _are_whole(weight: Node, bias: Node) -> bool:
    if weight.value is None or bias.value is None:
        return False
    # The first filter alone rules out trained weights.
    arrays = weight.value[:1], bias.value, weight.value
    return all(np.array_equal(array, np.rint(array)) for array in arrays)


def fuse_epilogue(node: Node, shared: Container[Node]) -> Node | None:
    """A rule that moves a residual, and then an activation, into a layer's epilogue."""
    if not isinstance(node.op, Elementwise):
        return None
    for layer, op, others in _open_layers(node, shared):
        with labelled(layer.label):
            if node.op is ADD:
                has_residual = len(layer.inputs) > 3
                # Two unknown sizes may yet turn out to be broadcast.
                is_alike = others[0].shape == layer.shape and None not in (layer.shape or [None])
                if op.takes_residual and not has_residual and is_alike:
                    return Node(op, (*layer.inputs, others[0]), layer.dtype, layer.shape)
            elif node.op.name in ACTIVATIONS:
                parameter = scalar(others[0]) if others else 0
                if parameter is not None and layer.shape is not None:
                    fused = replace(op, activation=(node.op.name, parameter))
                    return Node(fused, layer.inputs, layer.dtype, layer.shape)
    return None


def _open_layers(
    node: Node, shared: Container[Node]
) -> Iterator[tuple[Node, WeightedOp, tuple[Node, ...]]]:
    """The layers that an element-wise function could become a part of, with its other input."""
    reads_one_twice = len(set(node.inputs)) < len(node.inputs)
    if not isinstance(node.op, Elementwise) or reads_one_twice:
        return
    orders = [node.inputs]
    if node.op in (ADD, MULTIPLY):
        orders.append(node.inputs[::-1])
    for layer, *others in orders:
        op = layer.op
        is_read_only_here = layer not in shared and layer.shape == node.shape
        if is_read_only_here and isinstance(op, WeightedOp) and op.activation == NO_ACTIVATION:
            yield layer, op, tuple(others)


def _per_filter(values: Node, layer: Node, op: WeightedOp) -> Node | None:
    """The values as a vector, or None unless they vary along the layer's filters alone."""
    if values.shape is None or layer.shape is None:
        return None
    channel_axis = op.channel_axis % layer.rank
    filters = layer.shape[channel_axis]
    other_sizes = [1] * (layer.rank - values.rank) + list(values.shape)
    channels = other_sizes.pop(channel_axis)
    if filters is None or channels is None or any(size != 1 for size in other_sizes):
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
    joined = tuple(
        (own[0] + added[0], own[1] + added[1])
        for own, added in zip(padding, pad.widths[2:], strict=True)
    )
    return replace(op, window=op.window._replace(padding=joined))(source, *others)
