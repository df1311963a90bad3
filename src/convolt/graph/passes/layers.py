"""Moves the work around a layer into the layer."""

from collections.abc import Container, Iterator
from dataclasses import replace

from convolt.conv.options import ACTIVATIONS, NO_ACTIVATION
from convolt.ops.convolution import Conv, Layer
from convolt.ops.elementwise import Elementwise, scalar
from convolt.ops.joining import Pad
from convolt.ops.tensor import Tensor
from convolt.ops.views import Broadcast, reshape


def fold_into_layer(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """Padding before a convolution, and a scale or a shift per filter after any layer.

    Batch norm is a scale and a shift.
    """
    if isinstance(tensor.op, Conv):
        return _fold_padding(tensor.op, *tensor.inputs)
    for layer, op, others in _open_layers(tensor, shared):
        name, (x, weight, bias, *residual) = tensor.op.name, layer.inputs
        if residual or not others or (vector := _per_filter(others[0], layer, op)) is None:
            continue
        if name in ("add", "subtract"):
            return _like(layer, op(x, weight, tensor.op(bias, vector)))
        if name in ("multiply", "divide") and weight.value is not None and vector.value is not None:
            factors = vector if name == "multiply" else 1 / vector
            return _like(layer, op(x, op.scaled(weight, factors), bias * factors))
    return None


def fuse_into_store(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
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
    tensor: Tensor, shared: Container[Tensor]
) -> Iterator[tuple[Tensor, Layer, tuple[Tensor, ...]]]:
    """The layers that an element-wise function could become a part of, with its other input."""
    if not isinstance(tensor.op, Elementwise) or len(set(tensor.inputs)) < len(tensor.inputs):
        return
    commutes = tensor.op.function in ("add", "multiply")
    for layer, *others in [tensor.inputs, tensor.inputs[::-1]][: 1 + commutes]:
        op = layer.op
        alone = layer not in shared and layer.shape == tensor.shape
        if alone and isinstance(op, Layer) and op.activation == NO_ACTIVATION:
            yield layer, op, tuple(others)


def _like(layer: Tensor, result: Tensor) -> Tensor:
    result.label = layer.label
    return result


def _per_filter(values: Tensor, layer: Tensor, op: Layer) -> Tensor | None:
    """As a vector, if they vary along no other axis of the layer's result."""
    if values.shape is None or layer.shape is None:
        return None
    filters = layer.shape[op.channel_axis]
    sizes = dict(enumerate(values.shape, -values.rank))
    if filters is None or sizes.pop(op.channel_axis, 1) is None or set(sizes.values()) - {1}:
        return None
    return Broadcast((filters,))(reshape(values, (-1,)))


def _fold_padding(op: Conv, x: Tensor, *others: Tensor) -> Tensor | None:
    pad, padding = x.op, op.window.padding
    if not isinstance(pad, Pad) or pad.mode != "constant" or isinstance(padding, str):
        return None
    source, fill = x.inputs
    if scalar(fill) != 0 or pad.widths[:2] != ((0, 0), (0, 0)):
        return None
    rows, columns = (
        (own[0] + added[0], own[1] + added[1])
        for own, added in zip(padding, pad.widths[2:], strict=True)
    )
    return replace(op, window=op.window._replace(padding=(rows, columns)))(source, *others)
