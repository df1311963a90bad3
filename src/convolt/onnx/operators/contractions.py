"""Einsum and attention, which are written as matrix products."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from convolt.arguments import whole_number
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.matrix import matmul, matrix_transpose
from convolt.ir.ops.normalization import softmax, widened
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.views import Broadcast, Slice, Squeeze, ensure_shape, reshape, transpose
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import translates
from convolt.onnx.operators.shapes import padded
from convolt.onnx.tensors import FLOAT, dtype_of

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_Label = str | int
"""A letter, or for an axis under the ellipsis its distance from the last of those."""


class _Operand(NamedTuple):
    x: Node
    labels: list[_Label]

    def arranged(self, *groups: Sequence[_Label]) -> Node:
        """With one axis for each group of its labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        sizes = dict(zip(self.labels, self.x.sizes, strict=True))
        return reshape(
            transpose(self.x, order),
            [math.prod(sizes.get(one, 1) for one in group) for group in groups],
        )

    def summed(self, kept: Collection[_Label]) -> "_Operand":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        x = reduce("add", self.x, axes, keep=False) if axes else self.x
        return _Operand(x, [label for label in self.labels if label in kept])


def _labels(term: str, rank: int) -> list[_Label]:
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ShapeError(f"the term {term!r} does not fit {rank} axes")
    return [*before, *range(hidden, 0, -1), *after]


def _distinct(x: Node, labels: list[_Label]) -> _Operand:
    """Takes the diagonal where a label stands twice, and drops axes of one element."""
    for label in labels:
        while labels.count(label) > 1:
            pair = [axis for axis, one in enumerate(labels) if one == label][:2]
            rest = [axis for axis in range(x.rank) if axis not in pair]
            size, others = x.size(pair[0]), [x.size(axis) for axis in rest]
            flat = reshape(transpose(x, rest + pair), (*others, size * size))
            x, labels = (
                Slice(-1, None, None, size + 1)(flat),
                [*(labels[axis] for axis in rest), label],
            )
    single = tuple(axis for axis, size in enumerate(x.sizes) if size == 1)
    return _Operand(
        Squeeze(single)(x), [one for axis, one in enumerate(labels) if axis not in single]
    )


@translates("Einsum", is_layer=True)
def _einsum(*inputs: Node, equation: str) -> Node:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs) or not all(re.fullmatch(_TERM, one) for one in [*terms, right]):
        raise ValueError(f"the equation {equation!r} is not one for {len(inputs)} inputs")
    dtype = common_dtype("einsum", "iuf", *inputs)
    labelled = [(widened(x), _labels(term, x.rank)) for x, term in zip(inputs, terms, strict=True)]
    sizes: dict[_Label, int] = {}
    for x, labels in labelled:
        for label, size in zip(labels, x.sizes, strict=True):
            (sizes[label],) = shapes.broadcast((sizes.get(label, 1),), (size,))  # type: ignore[misc,assignment]
    if not arrow:
        right = "..." + "".join(
            sorted(one for one in left if one.isalpha() and left.count(one) == 1)
        )
    hidden = sum(isinstance(label, int) for label in sizes) * ("..." in right)
    wanted = _labels(right, len(right.replace(".", "")) + hidden)
    if len(set(wanted) & sizes.keys()) < len(wanted):
        raise ValueError(f"the result of {equation!r} has a label twice, or one that no input has")

    total, *others = (_distinct(x, labels) for x, labels in labelled)
    while others:
        other = others.pop(0)
        later = {*wanted, *(label for one in others for label in one.labels)}
        a, b = total.summed({*later, *other.labels}), other.summed({*later, *total.labels})
        batch = [label for label in a.labels if label in b.labels and label in later]
        depth = [label for label in a.labels if label not in later]
        rows, columns = (
            [one for one in part.labels if one not in batch + depth] for part in (a, b)
        )
        first, second = a.arranged(batch, rows, depth), b.arranged(batch, depth, columns)
        if depth and not batch:  # one matrix, whose weights can stay packed
            second = Squeeze((0,))(second)
        product = matmul(first, second) if depth else first * second
        labels = batch + rows + columns
        total = _Operand(reshape(product, [sizes[label] for label in labels]), labels)
    total = total.summed(wanted)
    return cast(total.arranged(*([label] * (label in total.labels) for label in wanted)), dtype)


def _with_heads(name: str, x: Node, heads: int) -> Node:
    """As (batch, heads, length, features)."""
    if x.rank != 3:
        return ensure_shape(x, (None,) * 4)
    batch, length, features = x.sizes
    heads = whole_number(name, heads, minimum=1)
    return transpose(reshape(x, (batch, length, heads, features // heads)), (0, 2, 1, 3))


@translates("Attention", dtypes=[0, 1, 2, 0], is_layer=True)
def _attention(
    query: Node,
    key: Node,
    value: Node,
    attn_mask: Node | None = None,
    past_key: Node | None = None,
    past_value: Node | None = None,
    nonpad_kv_seqlen: Node | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = FLOAT,
) -> list[Node]:
    shown = whole_number("qk_matmul_output_mode", qk_matmul_output_mode, minimum=0, maximum=3)
    common_dtype("attention", "f", query, key)
    queries = widened(_with_heads("q_num_heads", query, q_num_heads))
    keys, values = (
        Concat(2)(*filter(None, [past, _with_heads("kv_num_heads", new, kv_num_heads)]))
        for past, new in ((past_key, key), (past_value, value))
    )
    (batch, heads, length, features), (_, groups, seen, _) = queries.sizes, keys.sizes
    if not groups or heads % groups:
        raise ShapeError(f"the queries have {heads} heads, expected a multiple of {groups}")

    def product(rows: Node, matrices: Node) -> Node:
        """The heads that share their keys are more rows of one matrix."""
        stacked = reshape(rows, (batch, groups, heads // groups * length, rows.size(-1)))
        result = matmul(stacked, cast(matrices, rows.dtype))
        return reshape(result, (batch, heads, length, matrices.size(-1)))

    factor = max(features, 1) ** -0.5 if scale is None else scale
    scores = product(queries * factor, matrix_transpose(keys))
    capped = apply("tanh", scores / softcap) * softcap if softcap > 0 else scores

    allowed, start = [], constant(past_key.size(2) if past_key else 0, INDEX)
    if nonpad_kv_seqlen is not None:
        valid = reshape(cast(nonpad_kv_seqlen, INDEX), (batch, 1, 1, 1))
        allowed, start = [apply("less", positions(seen, 0, 1), valid)], valid - length
    ahead = positions(seen, 1, 2) - (positions(length, 0, 2) + start)
    if is_causal or right_window_size >= 0:
        allowed.append(apply("less_equal", ahead, 0 if is_causal else right_window_size))
    if left_window_size >= 0:
        allowed.append(apply("greater_equal", ahead, -left_window_size))
    bias = _bias(attn_mask, allowed, scores)

    biased = capped if bias is None else capped + bias
    precision = np.result_type(scores.dtype, dtype_of(softmax_precision))
    weights = cast(softmax(cast(biased, precision), [-1]), scores.dtype)
    if bias is not None:  # a query that may see no key gives zeros
        weights = where(apply("equal", reduce("maximum", bias, [-1]), -math.inf), 0, weights)
    result = product(weights, values)
    if query.rank == 3:
        result = reshape(transpose(result, (0, 2, 1, 3)), (batch, length, heads * result.size(-1)))
    stage = Broadcast(scores.sizes)((scores, capped, biased, weights)[shown])
    return [cast(result, query.dtype), keys, values, cast(stage, query.dtype)]


def _bias(mask: Node | None, allowed: list[Node], scores: Node) -> Node | None:
    """What is added to the scores: the mask, and minus infinity wherever a key is not allowed."""
    if mask is None and not allowed:
        return None
    bias, never = constant(0, scores.dtype), constant(-math.inf, scores.dtype)
    if mask is not None:
        bias = where(mask, bias, never) if mask.dtype.kind == "b" else cast(mask, scores.dtype)
        if not bias.rank:
            bias = Broadcast(scores.sizes[-1:])(bias)
        if (missing := scores.size(-1) - bias.size(-1)) > 0:
            bias = padded(bias, {bias.rank - 1: (0, missing)}, fill=never)
    for condition in allowed:
        bias = where(condition, bias, never)
    return bias
