"""Softmax and the normalisations."""

from collections.abc import Sequence

import numpy as np

from convolt.arguments import whole_number
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.ops import normalization as ops
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.reduction import mean, reduce
from convolt.ir.ops.views import Broadcast, Unsqueeze, ensure_shape, reshape
from convolt.ir.shapes import positive_axis
from convolt.onnx.operators.registry import translates
from convolt.onnx.tensors import FLOAT, dtype_of


def _from(axis: int, x: Node) -> range:
    """The axes from this one to the last, counted from the end."""
    return range(axis if axis < 0 else positive_axis(axis, x.rank) - x.rank, 0)


def _softmax_axes(x: Node, axis: int | None, opset: int) -> Sequence[int]:
    if opset >= 13:
        return [-1 if axis is None else axis]
    return _from(1 if axis is None else axis, x)


@translates("Softmax")
def _softmax(x: Node, *, axis: int | None = None, opset: int) -> Node:
    return ops.softmax(x, _softmax_axes(x, axis, opset))


@translates("LogSoftmax")
def _log_softmax(x: Node, *, axis: int | None = None, opset: int) -> Node:
    return ops.log_softmax(x, _softmax_axes(x, axis, opset))


def _per_channel(x: Node, *vectors: Node) -> list[Node]:
    positive_axis(1, x.rank)
    return [ensure_shape(vector, (x.shape or ())[1:2]) for vector in vectors]


@translates("BatchNormalization", dtypes=[0, 3, 4])
def _batch_norm(
    x: Node,
    scale: Node,
    shift: Node,
    center: Node,
    variance: Node,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Node]:
    if not spatial and scale.rank > 1:  # a number for each element; MXNet says so of any norm
        wide, scale, shift, center, variance = map(ops.widened, (x, scale, shift, center, variance))
        factor = scale * ops.inverse_deviation(variance, epsilon)
        return [cast((wide - center) * factor + shift, x.dtype)]
    scale, shift, center, variance = _per_channel(x, scale, shift, center, variance)
    if not training_mode:
        return [ops.batch_norm(x, scale, shift, center, variance, epsilon)]
    moments = ops.moments(ops.widened(x), [0, *range(2, x.rank)])
    batch = [reshape(moment, (-1,)) for moment in moments]
    running = [
        old * momentum + cast(new, old.dtype) * (1 - momentum)
        for old, new in zip((center, variance), batch, strict=True)
    ]
    return [ops.batch_norm(x, scale, shift, batch[0], batch[1], epsilon), *running]


@translates("InstanceNormalization")
def _instance_norm(x: Node, scale: Node, shift: Node, *, epsilon: float = 1e-5) -> Node:
    scale, shift = _per_channel(x, scale, shift)
    standard = ops.standardize(ops.widened(x), range(2, x.rank), epsilon)
    return cast(ops.scale_and_shift(standard, scale, shift, 1), x.dtype)


def _stashed(x: Node, stash_type: int) -> Node:
    """In at least the precision that the node asks for."""
    return cast(x, np.result_type(x.dtype, dtype_of(stash_type), np.float32))


@translates("GroupNormalization")
def _group_norm(
    x: Node,
    scale: Node,
    shift: Node,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
    opset: int,
) -> Node:
    groups, wide = whole_number("num_groups", num_groups, minimum=1), _stashed(x, stash_type)
    channels = x.size(1)
    if channels % groups:
        raise ShapeError(f"num_groups is {groups}, expected a divisor of the {channels} channels")
    if opset < 21:  # one number per group
        each = Broadcast((groups, channels // groups))
        scale, shift = (reshape(each(Unsqueeze((1,))(one)), (-1,)) for one in (scale, shift))
    scale, shift = _per_channel(x, scale, shift)
    return cast(
        ops.scale_and_shift(ops.standardize_groups(wide, groups, epsilon), scale, shift, 1), x.dtype
    )


@translates("LayerNormalization", dtypes=[0, np.dtype(np.float32), np.dtype(np.float32)])
def layer_norm(
    x: Node,
    scale: Node,
    shift: Node | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> list[Node]:
    wide = _stashed(x, stash_type)
    center, variance = ops.moments(wide, _from(axis, x))
    factor = ops.inverse_deviation(variance, epsilon)
    y = (wide - center) * factor * cast(scale, wide.dtype)
    y = y if shift is None else y + cast(shift, wide.dtype)
    return [cast(y, x.dtype), *(cast(one, dtype_of(stash_type)) for one in (center, factor))]


@translates("RMSNormalization", "SimplifiedLayerNormalization", dtypes=[1])
def _root_mean_square_norm(
    x: Node, scale: Node, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> Node:
    wide = _stashed(x, stash_type)
    factor = ops.inverse_deviation(mean(wide * wide, _from(axis, x)), epsilon)
    return cast(wide * factor, scale.dtype) * scale


@translates("MeanVarianceNormalization")
def _standardize(
    x: Node,
    *,
    across_channels: int = 0,
    axes: Sequence[int] = (0, 2, 3),
    epsilon: float = 1e-9,
    normalize_variance: int = 1,
) -> Node:
    """`across_channels` and `normalize_variance` are from before opset 9."""
    wide = ops.widened(x)
    center, variance = ops.moments(wide, (0, 1, 2, 3) if across_channels else axes)
    spread = apply("sqrt", variance) + epsilon if normalize_variance else 1
    return cast((wide - center) / spread, x.dtype)


@translates("LpNormalization")
def _unit_length(x: Node, *, axis: int = -1, p: int = 2) -> Node:
    wide = ops.widened(x)
    if whole_number("p", p, minimum=1, maximum=2) == 1:
        length = reduce("add", apply("absolute", wide), [axis])
    else:
        length = apply("sqrt", reduce("add", wide * wide, [axis]))
    return cast(wide / where(apply("equal", length, 0), 1, length), x.dtype)


@translates("LRN")
def _local_response_norm(
    x: Node, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Node:
    whole_number("size", size, minimum=1)
    return ops.local_response_norm(x, (size - 1) // 2, size // 2, bias, alpha / size, beta)
