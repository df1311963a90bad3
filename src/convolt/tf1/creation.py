"""Constants and placeholders."""

import math
from typing import Any

import numpy as np

from convolt.arguments import whole_numbers
from convolt.arrays import Array, DType
from convolt.ir.node import Node, check_size
from convolt.ir.node import constant as constant_node
from convolt.ir.ops import losses, sources
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.views import Broadcast, ensure_shape
from convolt.ir.shape_values import known_shape
from convolt.ir.shapes import of_rank, positive_axis
from convolt.tf1.building import known_integers
from convolt.tf1.dtypes import float32, numpy_dtype
from convolt.tf1.graphs import get_default_graph, graph_of
from convolt.tf1.tensor_shapes import TensorShape, partial_shape
from convolt.tf1.tensors import (
    Operation,
    Tensor,
    add_op,
    add_op_for_node,
    convert,
    convert_alike,
    convert_integers,
    first_operand,
)
from convolt.tf1.values import as_array

__all__ = [
    "constant", "convert_to_tensor", "fill", "one_hot", "ones", "ones_like", "placeholder",
    "placeholder_with_default", "range", "zeros", "zeros_like",
]  # fmt: skip


def _optional_dtype(dtype: object) -> DType | None:
    return None if dtype is None else numpy_dtype(dtype)


def constant(
    value: Any,
    dtype: object = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """If there are too few values for the shape, the last one is repeated."""
    operand = first_operand(value)
    if operand is not None:
        raise TypeError(f"{operand.name} is a tensor, expected plain values")
    array = as_array(value, _optional_dtype(dtype))
    sizes = array.shape if shape is None else whole_numbers("shape", shape)
    check_size(array.dtype, sizes)
    missing = math.prod(sizes) - array.size
    if verify_shape and sizes != array.shape:
        raise TypeError(f"the value has shape {array.shape}, expected {sizes}")
    if array.size == 1:
        array = np.broadcast_to(array.reshape(()), sizes)
    elif missing < 0:
        raise ValueError(f"there are {array.size} values, too many for shape {sizes}")
    elif missing:
        array = np.pad(array.ravel(), (0, missing), "edge" if array.size else "constant")
    return add_op_for_node("Const", name, constant_node(array.reshape(sizes)), [])


def convert_to_tensor(value: Any, dtype: object = None, name: str | None = None) -> Tensor:
    if first_operand(value) is None:
        return constant(value, dtype, name=name)
    try:
        return convert(value, _optional_dtype(dtype))
    except TypeError as error:
        raise ValueError(str(error)) from None


def placeholder(dtype: object, shape: Any = None, name: str | None = None) -> Tensor:
    graph = get_default_graph()
    if isinstance(shape, list | tuple):
        shape = [None if size == -1 else size for size in shape]
    dtype, sizes = numpy_dtype(dtype), partial_shape(shape)
    name = graph.unique_name(name or "Placeholder")
    node = sources.placeholder(dtype, sizes, name)
    return Operation(graph, name, "Placeholder", (), [node]).outputs[0]


class _DefaultValue(Identity):
    """Passes on a placeholder's default. Nothing may be built on that, since a feed may differ."""


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    default, sizes = convert(input), partial_shape(shape)
    graph = graph_of([default])
    inputs = ensure_shape(default.node, sizes), *graph.control_nodes()
    name = graph.unique_name(name or "PlaceholderWithDefault")
    node = Node(_DefaultValue(), inputs, default.node.dtype, sizes, label=name)
    return Operation(graph, name, "PlaceholderWithDefault", [default], [node]).outputs[0]


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    def build(scalar: Node, sizes: Node) -> Node:
        of_rank("the value to fill with", scalar.shape, 0)
        return Broadcast(tuple(known_integers(sizes)))(scalar)

    sizes = convert_integers("the shape", dims)
    return add_op("Fill", name, build, [convert(value), sizes], known_shape(sizes.node))


def _scalar(number: int, dtype: DType) -> Array:
    """The number in this dtype. For strings it is the empty one."""
    return np.array(b"" if dtype.hasobject else number, dtype)


def zeros(shape: Any, dtype: object = float32, name: str | None = None) -> Tensor:
    return fill(shape, _scalar(0, numpy_dtype(dtype)), name or "zeros")


def ones(shape: Any, dtype: object = float32, name: str | None = None) -> Tensor:
    return fill(shape, _scalar(1, numpy_dtype(dtype)), name or "ones")


def _filled_like(number: int, like: Any, dtype: object, name: str) -> Tensor:
    x = convert(like)
    scalar = constant_node(_scalar(number, numpy_dtype(x.dtype if dtype is None else dtype)))

    def build(node: Node) -> Node:
        return Broadcast(node.sizes)(scalar)

    return add_op("Fill", name, build, [x], x.node.shape, scalar.dtype)


def zeros_like(
    tensor: Any, dtype: object = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    return _filled_like(0, tensor, dtype, name or "zeros_like")


def ones_like(
    tensor: Any, dtype: object = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    return _filled_like(1, tensor, dtype, name or "ones_like")


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: object = None, name: str = "range"
) -> Tensor:
    if limit is None:
        start, limit = 0, start
    bounds = [convert(start), convert(limit), convert(delta)]
    widest = max((x.node.dtype for x in bounds), key=lambda one: (one.kind == "f", one.itemsize))
    result_dtype = widest if dtype is None else numpy_dtype(dtype)

    def build(*nodes: Node) -> Node:
        first, last, stride = (cast(node, result_dtype).known().item() for node in nodes)
        if stride == 0 or (last - first) * stride < 0:
            raise ValueError(f"a delta of {stride} does not lead from {first} to {last}")
        count = math.ceil((last - first) / stride)
        return apply("add", sources.Arange(count, result_dtype)() * stride, first)

    return add_op("Range", name, build, bounds, (None,), result_dtype)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: object = None,
    name: str | None = None,
) -> Tensor:
    given = [value for value in (on_value, off_value) if value is not None]
    if dtype is None:
        dtype = convert_alike(*given)[0].dtype if given else float32
    dtype = numpy_dtype(dtype)
    on = convert(_scalar(1, dtype) if on_value is None else on_value, dtype)
    off = convert(_scalar(0, dtype) if off_value is None else off_value, dtype)
    labels, classes = convert_integers("indices", indices), convert_integers("depth", depth)
    new_axis = -1 if axis is None else axis

    def build(on: Node, off: Node, labels: Node, classes: Node) -> Node:
        is_on = losses.one_hot(labels, known_integers(classes)[0], new_axis, np.dtype(bool))
        return where(is_on, on, off)

    shape = TensorShape(None)
    if labels.shape.ndims is not None:
        position = positive_axis(new_axis, labels.shape.ndims + 1)
        shape = labels.shape[:position] + known_shape(classes.node) + labels.shape[position:]
    return add_op("OneHot", name or "one_hot", build, [on, off, labels, classes], shape.sizes)
