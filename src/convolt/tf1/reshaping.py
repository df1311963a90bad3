"""Shapes, casts, and the ops that rearrange elements."""

from typing import Any

import numpy as np

from convolt.ir import shapes
from convolt.ir.node import Node, constant
from convolt.ir.ops import elementwise, views
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.shape_values import known_shape
from convolt.tf1 import dtypes
from convolt.tf1.arguments import aliased
from convolt.tf1.building import known_integers
from convolt.tf1.dtypes import numpy_dtype
from convolt.tf1.tensors import Tensor, add_op, convert, convert_integers

__all__ = [
    "broadcast_to", "cast", "expand_dims", "identity", "rank", "reshape", "shape",
    "size", "squeeze", "stop_gradient", "to_double", "to_float", "to_int32",
    "to_int64", "transpose",
]  # fmt: skip

_INT32 = np.dtype(np.int32)


def identity(input: Any, name: str | None = None) -> Tensor:
    return add_op("Identity", name, lambda node: node, [convert(input)])


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return add_op("StopGradient", name, StopGradient(), [convert(input)])


def cast(x: Any, dtype: object, name: str | None = None) -> Tensor:
    source, target = convert(x), numpy_dtype(dtype)
    if source.node.dtype == target and source.graph is not None:
        return source
    if source.node.dtype.hasobject != target.hasobject:
        raise TypeError("tf.cast does not convert between strings and numbers")
    return add_op("Cast", name, lambda node: elementwise.strict_cast(node, target), [source])


def to_float(x: Any, name: str = "ToFloat") -> Tensor:
    return cast(x, dtypes.float32, name)


def to_double(x: Any, name: str = "ToDouble") -> Tensor:
    return cast(x, dtypes.float64, name)


def to_int32(x: Any, name: str = "ToInt32") -> Tensor:
    return cast(x, dtypes.int32, name)


def to_int64(x: Any, name: str = "ToInt64") -> Tensor:
    return cast(x, dtypes.int64, name)


def shape(input: Any, name: str | None = None, out_type: object = dtypes.int32) -> Tensor:
    x, dtype = convert(input), numpy_dtype(out_type)
    return add_op("Shape", name, lambda node: elementwise.cast(ShapeOf()(node), dtype), [x])


def size(input: Any, name: str | None = None, out_type: object = dtypes.int32) -> Tensor:
    x, dtype = convert(input), numpy_dtype(out_type)
    return add_op("Size", name, lambda node: constant(np.prod(node.sizes), dtype), [x], (), dtype)


def rank(input: Any, name: str | None = None) -> Tensor:
    return add_op("Rank", name, lambda x: constant(x.rank, _INT32), [convert(input)], (), _INT32)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    def build(x: Node, sizes: Node) -> Node:
        return views.reshape(x, known_integers(sizes))

    sizes = convert_integers("the shape", shape)
    return add_op("Reshape", name, build, [convert(tensor), sizes], known_shape(sizes.node))


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    def build(x: Node, sizes: Node) -> Node:
        wanted = tuple(known_integers(sizes))
        return views.ensure_shape(views.Broadcast(wanted)(x), wanted)

    sizes = convert_integers("the shape", shape)
    return add_op("BroadcastTo", name, build, [convert(input), sizes], known_shape(sizes.node))


def transpose(
    a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    def build(x: Node, order: Node | None = None) -> Node:
        axes = range(x.rank)[::-1] if order is None else known_integers(order)
        return views.transpose(x, shapes.positive_axes(axes, len(axes)))

    x = convert(a)
    inputs = [x] if perm is None else [x, convert_integers("perm", perm)]
    same_rank = None if x.node.shape is None else (None,) * x.node.rank
    return add_op("Transpose", name or "transpose", build, inputs, same_rank)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    def build(x: Node, new_axis: Node) -> Node:
        return views.Unsqueeze((new_axis.known().item(),))(x)

    inputs = [convert(input), convert_integers("axis", aliased("axis", axis, "dim", dim))]
    return add_op("ExpandDims", name, build, inputs)


def squeeze(
    input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    axis = aliased("axis", axis, "squeeze_dims", squeeze_dims)
    axes = () if axis is None else tuple(np.ravel(axis).tolist())

    def build(x: Node) -> Node:
        if axes:
            return views.Squeeze(axes)(x)
        return views.Squeeze(tuple(axis for axis, size in enumerate(x.sizes) if size == 1))(x)

    return add_op("Squeeze", name, build, [convert(input)])
