"""Sums and other folds along axes, and clipping by norms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.ir.node import Node, common_dtype
from convolt.ir.ops import reduction, views
from convolt.ir.ops.elementwise import cast as cast_node
from convolt.ir.ops.indexing import ArgExtreme
from convolt.ir.ops.normalization import log_sum_exp
from convolt.tf1 import dtypes
from convolt.tf1.arguments import aliased
from convolt.tf1.arithmetic import add_n, maximum, multiply, not_equal, sqrt, square
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import name_scope
from convolt.tf1.reshaping import cast
from convolt.tf1.tensors import Tensor, add_op, convert, convert_integers

__all__ = [
    "arg_max", "arg_min", "argmax", "argmin", "clip_by_global_norm", "clip_by_norm",
    "count_nonzero", "global_norm", "norm", "reduce_all", "reduce_any", "reduce_logsumexp",
    "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip


def _reduction(
    kind: str, fold: Callable[[Node, Sequence[int]], Node] | str, kinds: str = "iuf"
) -> Callable[..., Tensor]:
    """`fold` keeps the axes, and `kinds` are NumPy's letters for the dtypes that it takes."""
    folded = functools.partial(reduction.reduce, fold) if isinstance(fold, str) else fold

    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = aliased("axis", axis, "reduction_indices", reduction_indices)
        keeps = aliased("keepdims", keepdims, "keep_dims", keep_dims)

        def build(x: Node, *given: Node) -> Node:
            axes = tuple(known_integers(given[0]) if given else range(x.rank))
            return folded(x, axes) if keeps else views.Squeeze(axes)(folded(x, axes))

        x, axes = convert(input_tensor), [] if axis is None else [convert_integers("axis", axis)]
        common_dtype(kind, kinds, x.node)
        return add_op(kind, name, build, [x, *axes], None if axes or keeps else ())

    return function


reduce_sum, reduce_prod = _reduction("Sum", "add"), _reduction("Prod", "multiply")
reduce_max, reduce_min = _reduction("Max", "maximum"), _reduction("Min", "minimum")
reduce_any, reduce_all = _reduction("Any", "maximum", "b"), _reduction("All", "minimum", "b")
reduce_mean = _reduction("Mean", reduction.mean)
reduce_logsumexp = _reduction("ReduceLogSumExp", log_sum_exp, "f")


def _position(kind: str, *, largest: bool) -> Callable[..., Tensor]:
    def function(
        input: Any,
        axis: Any = None,
        name: str | None = None,
        dimension: Any = None,
        output_type: object = dtypes.int64,
    ) -> Tensor:
        axis, dtype = aliased("axis", axis, "dimension", dimension), dtypes.numpy_dtype(output_type)

        def build(x: Node, along: Node) -> Node:
            at = along.known().item()
            return cast_node(views.Squeeze((at,))(ArgExtreme(at, largest)(x)), dtype)

        inputs = [convert(input), convert_integers("axis", 0 if axis is None else axis)]
        return add_op(kind, name, build, inputs, dtype=dtype)

    return function


argmax, argmin = _position("ArgMax", largest=True), _position("ArgMin", largest=False)


def arg_max(
    input: Any, dimension: Any, output_type: object = dtypes.int64, name: str | None = None
) -> Tensor:
    return argmax(input, dimension, name, output_type=output_type)


def arg_min(
    input: Any, dimension: Any, output_type: object = dtypes.int64, name: str | None = None
) -> Tensor:
    return argmin(input, dimension, name, output_type=output_type)


def count_nonzero(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: object = dtypes.int64,
    name: str | None = None,
    **old_names: Any,
) -> Tensor:
    with name_scope(name, "count_nonzero", [x := convert(input_tensor)]):
        flags = cast(not_equal(x, np.zeros((), x.node.dtype)), dtypes.int64)
        return cast(reduce_sum(flags, axis, keepdims, **old_names), dtype)


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """Of vectors, or the Frobenius norm of matrices."""
    keeps = aliased("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "norm", [x := convert(tensor)]):
        if ord in ("euclidean", "fro") or (ord == 2 and np.size(axis) == 1):
            return sqrt(reduce_sum(square(x), axis, keeps))
        if ord not in (1, np.inf) or np.size(axis) != 1:
            raise NotImplementedError(f"norm: convolt does not offer ord={ord!r} on axis={axis!r}")
        return (reduce_sum if ord == 1 else reduce_max)(abs(x), axis, keeps)


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    tensors = [convert(t) for t in t_list if t is not None]
    with name_scope(name, "global_norm", tensors):
        return sqrt(add_n([reduce_sum(square(t)) for t in tensors]), "global_norm")


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Tensor:
    with name_scope(name, "clip_by_norm", [x := convert(t)]) as scope:
        limit = convert(clip_norm, x.node.dtype)
        # The root is taken last, since it has no derivative at zero.
        length = sqrt(maximum(reduce_sum(square(x), axes, True), square(limit)))
        return multiply(x, limit / length, scope)


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Tensor | None], Tensor]:
    tensors = list(t_list)
    length = global_norm(tensors, name) if use_norm is None else convert(use_norm)
    with name_scope(name, "clip_by_global_norm", tensors):
        # An infinite norm gives NaN, to show that something went wrong.
        scale = clip_norm / maximum(length, clip_norm) + (length - length)
        return [None if t is None else t * scale for t in tensors], length
