"""Shapes, and ops that keep every value."""

from typing import Any

import numpy as np

from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, constant
from convolt.ir.ops import elementwise, views
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.sources import ShapeOf
from convolt.tf1 import dtypes
from convolt.tf1.building import as_shape, integers, operation, with_partial_value
from convolt.tf1.conversion import convert, whole
from convolt.tf1.dtypes import numpy_dtype
from convolt.tf1.tensors import Tensor

__all__ = [
    "broadcast_to", "cast", "depth_to_space", "expand_dims", "identity", "rank", "reshape", "shape",
    "size", "space_to_depth", "squeeze", "stop_gradient", "to_double", "to_float", "to_int32",
    "to_int64", "transpose",
]  # fmt: skip

_INT32 = np.dtype(np.int32)


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """An argument that has two names."""
    if value is not None and old_value is not None:
        raise ValueError(f"both {name} and {old_name} are given, expected one")
    return old_value if value is None else value


def identity(input: Any, name: str | None = None) -> Tensor:
    x = convert(input)
    return with_partial_value(operation("Identity", name, lambda node: node, [x]), np.copy, x)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return operation("StopGradient", name, StopGradient(), [convert(input)])


def cast(x: Any, dtype: object, name: str | None = None) -> Tensor:
    source, target = convert(x), numpy_dtype(dtype)
    if source.node.dtype == target and source.graph is not None:
        return source
    if source.node.dtype.hasobject != target.hasobject:
        raise TypeError("tf.cast does not convert between strings and numbers")
    result = operation("Cast", name, lambda node: elementwise.strict_cast(node, target), [source])
    keeps_sizes = source.dtype.is_integer and target.itemsize >= _INT32.itemsize
    return with_partial_value(result, np.copy, source) if keeps_sizes else result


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
    result = operation("Shape", name, lambda node: elementwise.cast(ShapeOf()(node), dtype), [x])
    return with_partial_value(result, x.shape.as_list) if x.shape else result


def size(input: Any, name: str | None = None, out_type: object = dtypes.int32) -> Tensor:
    dtype = numpy_dtype(out_type)
    return operation(
        "Size", name, lambda x: constant(np.prod(x.sizes), dtype), [convert(input)], (), dtype
    )


def rank(input: Any, name: str | None = None) -> Tensor:
    return operation("Rank", name, lambda x: constant(x.rank, _INT32), [convert(input)], (), _INT32)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    def build(x: Node, sizes: Node) -> Node:
        return views.reshape(x, integers(sizes))

    sizes = whole("the shape", shape)
    return operation("Reshape", name, build, [convert(tensor), sizes], as_shape(sizes))


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    def build(x: Node, sizes: Node) -> Node:
        wanted = tuple(integers(sizes))
        return views.ensure_shape(views.Broadcast(wanted)(x), wanted)

    sizes = whole("the shape", shape)
    return operation("BroadcastTo", name, build, [convert(input), sizes], as_shape(sizes))


def transpose(
    a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    def build(x: Node, *order: Node) -> Node:
        axes = integers(order[0]) if order else range(x.rank)[::-1]
        return views.transpose(x, shapes.positive_axes(axes, len(axes)))

    x, order = convert(a), [] if perm is None else [whole("perm", perm)]
    unknown = (None,) * len(x.shape) if x.shape else None
    return operation("Transpose", name or "transpose", build, [x, *order], unknown)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    def build(x: Node, new: Node) -> Node:
        return views.Unsqueeze((new.known().item(),))(x)

    x, new = convert(input), whole("axis", either("axis", axis, "dim", dim))
    result = operation("ExpandDims", name, build, [x, new])
    if (at := new.node.value) is None:
        return result
    return with_partial_value(result, lambda sizes: np.expand_dims(sizes, at.item()), x)


def squeeze(
    input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    axes = () if axis is None else tuple(np.ravel(axis).tolist())

    def build(x: Node) -> Node:
        return views.Squeeze(axes or tuple(at for at, size in enumerate(x.sizes) if size == 1))(x)

    return operation("Squeeze", name, build, [convert(input)])


def _move_blocks(kind: str, input: Any, block: int, name: str | None, data_format: str) -> Tensor:
    if data_format != "NHWC" or block < 2:
        raise ValueError(f"{kind} takes only NHWC, and a block of at least 2")
    grows, x = kind == "DepthToSpace", convert(input)
    images, height, width, channels = x.shape.with_rank(4)
    if grows:
        rests = [channels % block**2]
        sizes = images, height * block, width * block, channels // block**2
    else:
        rests = [height % block, width % block]
        sizes = images, height // block, width // block, channels * block**2
    if any(rests):
        raise ShapeError(f"shape {x.shape} does not divide into blocks of {block}")

    def build(node: Node) -> Node:
        n, h, w, c = node.sizes
        if grows:
            split, joined = (n, h, w, block, block, c // block**2), (n, h * block, w * block, -1)
        else:
            split = n, h // block, block, w // block, block, c
            joined = n, h // block, w // block, -1
        blocks = views.transpose(views.reshape(node, split), (0, 1, 3, 2, 4, 5))
        return views.reshape(blocks, joined)

    return operation(kind, name, build, [x], tuple(size.value for size in sizes))


def depth_to_space(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    return _move_blocks("DepthToSpace", input, block_size, name, data_format)


def space_to_depth(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    return _move_blocks("SpaceToDepth", input, block_size, name, data_format)
