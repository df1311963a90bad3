"""Constants and placeholders."""

import math
from typing import Any

import numpy as np

from convolt.arguments import whole_numbers
from convolt.arrays import DType
from convolt.ir.node import Node, check_size
from convolt.ir.node import constant as constant_node
from convolt.ir.ops import losses, sources
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.views import Broadcast, ensure_shape
from convolt.ir.shapes import of_rank, positive_axis
from convolt.tf1.building import as_shape, controls, integers, operation, standing_for
from convolt.tf1.conversion import alike, as_array, convert, operands, whole
from convolt.tf1.dtypes import float32, numpy_dtype
from convolt.tf1.graphs import get_default_graph, graph_of
from convolt.tf1.tensor_shapes import TensorShape, partial_shape
from convolt.tf1.tensors import Operation, Tensor

__all__ = [
    "constant", "convert_to_tensor", "fill", "one_hot", "ones", "ones_like", "placeholder",
    "placeholder_with_default", "range", "zeros", "zeros_like",
]  # fmt: skip


def _optional(dtype: object) -> DType | None:
    return None if dtype is None else numpy_dtype(dtype)


def constant(
    value: Any,
    dtype: object = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """Too few values for the shape are followed by the last of them."""
    for found in operands(value):
        raise TypeError(f"{found.name} is a tensor, expected plain values")
    array = as_array(value, _optional(dtype))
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
    node = constant_node(array.reshape(sizes))
    return standing_for("Const", node, [], name)


def convert_to_tensor(value: Any, dtype: object = None, name: str | None = None) -> Tensor:
    if next(operands(value), None) is None:
        return constant(value, dtype, name=name)
    try:
        return convert(value, _optional(dtype))
    except TypeError as error:
        raise ValueError(str(error)) from None


def placeholder(dtype: object, shape: Any = None, name: str | None = None) -> Tensor:
    graph = get_default_graph()
    if isinstance(shape, list | tuple):
        shape = [None if size == -1 else size for size in shape]
    node = sources.placeholder(numpy_dtype(dtype), partial_shape(shape))
    node.label = graph.unique_name(name or "Placeholder")
    return Operation(graph, node.label, "Placeholder", (), [node]).outputs[0]


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    default, sizes = convert(input), partial_shape(shape)
    graph = graph_of([default])
    # It shows neither the default's value nor its sizes, since a feed may have others.
    node = Node(
        Identity(), (ensure_shape(default.node, sizes), *controls(graph)), default.node.dtype, sizes
    )
    node.label = graph.unique_name(name or "PlaceholderWithDefault")
    return Operation(graph, node.label, "PlaceholderWithDefault", [default], [node]).outputs[0]


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    def build(cell: Node, sizes: Node) -> Node:
        of_rank("the value to fill with", cell.shape, 0)
        return Broadcast(tuple(integers(sizes)))(cell)

    sizes = whole("the shape", dims)
    return operation("Fill", name, build, [convert(value), sizes], as_shape(sizes))


def _cell(number: int, dtype: DType) -> Any:
    return np.array(b"" if dtype.hasobject else number, dtype)


def zeros(shape: Any, dtype: object = float32, name: str | None = None) -> Tensor:
    return fill(shape, _cell(0, numpy_dtype(dtype)), name or "zeros")


def ones(shape: Any, dtype: object = float32, name: str | None = None) -> Tensor:
    return fill(shape, _cell(1, numpy_dtype(dtype)), name or "ones")


def _filled_like(number: int, like: Any, dtype: object, name: str) -> Tensor:
    x = convert(like)
    cell = constant_node(_cell(number, numpy_dtype(x.dtype if dtype is None else dtype)))

    def build(node: Node) -> Node:
        return Broadcast(node.sizes)(cell)

    return operation("Fill", name, build, [x], x.node.shape, cell.dtype)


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
    bounds = [convert(x) for x in ((0, start, delta) if limit is None else (start, limit, delta))]
    widest = max((x.node.dtype for x in bounds), key=lambda one: (one.kind == "f", one.itemsize))
    result = widest if dtype is None else numpy_dtype(dtype)

    def build(*nodes: Node) -> Node:
        first, last, step = (cast(node, result).known().item() for node in nodes)
        if step == 0 or (last - first) * step < 0:
            raise ValueError(f"steps of {step} do not lead from {first} to {last}")
        return apply(
            "add", sources.Arange(math.ceil((last - first) / step), result)() * step, first
        )

    return operation("Range", name, build, bounds, (None,), result)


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
    kind = _optional(dtype) or (alike(*given)[0].node.dtype if given else np.dtype(np.float32))
    on = convert(_cell(1, kind) if on_value is None else on_value, kind)
    off = convert(_cell(0, kind) if off_value is None else off_value, kind)
    labels, count = whole("indices", indices), whole("depth", depth)
    new = -1 if axis is None else axis

    def build(on: Node, off: Node, labels: Node, count: Node) -> Node:
        return where(losses.one_hot(labels, integers(count)[0], new, np.dtype(bool)), on, off)

    shape = TensorShape(None)
    if labels.shape:
        cut = positive_axis(new, len(labels.shape) + 1)
        shape = labels.shape[:cut].concatenate(as_shape(count)).concatenate(labels.shape[cut:])
    return operation("OneHot", name or "one_hot", build, [on, off, labels, count], shape.sizes)
