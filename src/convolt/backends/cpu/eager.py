"""Ops as functions of arrays of any shape, for the part of a graph that is not compiled.

Such a function may return a view of its input, or a NumPy scalar. Nobody writes into either.
"""

import operator
from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any

import numpy as np

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.compiler import evaluate
from convolt.backends.cpu.memory import allocator, contiguous, native_dtype
from convolt.backends.cpu.routines import kept_boxes, routine
from convolt.ir.node import MAX_AXES, Cast, Constant, Elementwise, Node, Op
from convolt.ir.ops.dynamic import Dynamic, NonMaxSuppression
from convolt.ir.ops.elementwise import Where
from convolt.ir.ops.indexing import INDEX, Gather, Index
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.quantization import Dequantize, Quantize
from convolt.ir.ops.reduction import Reduce
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.ops.views import Reshape, Slice, Squeeze, Transpose, Unsqueeze
from convolt.ir.walk import walk

ArrayFunction = Callable[..., Any]


def borrowed(value: Any) -> Node:
    """A constant on an array's own memory."""
    array = np.asarray(value)
    return Node(_CONSTANT, (), array.dtype, array.shape, array)


_CONSTANT = Constant()


def values_of(nodes: Sequence[Node]) -> list[Any]:
    """Computes nodes that depend on constants alone. Most have folded themselves."""
    if all(node.value is not None for node in nodes):
        return [node.value for node in nodes]
    values: dict[Node, Any] = {}
    for node in walk(nodes, lambda node: node.value is not None):
        if node.value is None:
            values[node] = array_function(node.op)(*(values[x] for x in node.inputs))
        else:
            values[node] = node.value
    return [values[node] for node in nodes]


def _general(op: Op) -> ArrayFunction:
    """Checks the shapes by the op's own rule, which takes about ten microseconds."""
    native = routine(op, "")

    def run(*arrays: Array) -> Array:
        inputs = tuple(map(borrowed, arrays))
        node = op(*inputs)
        if node.value is not None:
            return node.value
        if native is None:
            return evaluate(node)
        out = allocator(node.sizes, node.dtype)()
        if out.size:
            native(out, *(contiguous(x.known(), x.dtype) for x in inputs))
        return out

    return run


@singledispatch
def array_function(op: Op) -> ArrayFunction:
    """The function that takes an op's inputs and returns its result.

    The usual ops of post-processing go straight to NumPy, which checks their shapes.
    """
    return _general(op)


@array_function.register
def _dynamic(op: Dynamic) -> ArrayFunction:
    return op.result


@array_function.register
def _suppression(op: NonMaxSuppression) -> ArrayFunction:
    def run(boxes: Array, scores: Array, *limits: Array) -> Array:
        op.check(*(x.shape for x in (boxes, scores, *limits)))
        most, overlap, *least = (x.item() for x in limits)
        if not 0 <= overlap <= 1:
            raise ValueError(f"iou_threshold is {overlap}, expected 0 to 1")
        return kept_boxes(
            boxes,
            scores,
            has_centres=op.has_centres,
            max_overlap=overlap,
            max_kept=most,
            min_score=least[0] if least else None,
        )

    return run


@array_function.register
def _elementwise(op: Elementwise) -> ArrayFunction:
    if op.ufunc is not None:
        return op.ufunc if isinstance(op.ufunc, np.ufunc) else _general(op)

    def run(*arrays: Array) -> Array:
        flat = [contiguous(x, x.dtype) for x in np.broadcast_arrays(*arrays)]
        out, count = np.empty(flat[0].shape, flat[0].dtype), len(flat)
        if out.size:
            *inputs, target = ((at, 0, native_dtype(out.dtype), (1, 1)) for at in range(count + 1))
            instruction = _core.MapInstruction(
                shape=[1, out.size],
                inputs=inputs,
                out=target,
                code=[(_core.Function[op.function], 0, count - 1, count)],
                reduction=_core.Function.none,
            )
            _core.Program([instruction]).run([*flat, out])
        return out

    return run


@array_function.register
def _unsqueeze(op: Unsqueeze) -> ArrayFunction:
    if len(op.axes) == 1:
        return _on_axis(op.axes[0], None)
    return lambda x: x.reshape(op.widened_shape(x.shape))


@array_function.register
def _quantizing(op: Quantize | Dequantize) -> ArrayFunction:
    return lambda *arrays: values_of([op.expanded(*map(borrowed, arrays))])[0]


def _on_axis(axis: int, item: slice | None) -> ArrayFunction:
    whole = [slice(None)] * min(axis if axis >= 0 else -axis - 1, MAX_AXES)
    return operator.itemgetter((*whole, item) if axis >= 0 else (..., item, *whole))


def _register(kind: type[Any], make: Callable[[Any], ArrayFunction]) -> None:
    array_function.register(kind, make)


_register(Cast, lambda op: operator.methodcaller("astype", op.dtype))
_register(Concat, lambda op: lambda *parts: np.concatenate(parts, op.axis))
_register(Gather, lambda op: lambda x, indices: x.take(indices, op.axis))
_register(Index, lambda op: op.picked)
_register(Reduce, lambda op: op.folded)
_register(Reshape, lambda op: operator.methodcaller("reshape", op.shape))
_register(ShapeOf, lambda op: lambda x: np.array(x.shape, INDEX))
_register(Slice, lambda op: _on_axis(op.axis, op.part))
_register(Squeeze, lambda op: operator.methodcaller("squeeze", op.axes))
_register(Transpose, lambda op: operator.methodcaller("transpose", op.axes))
_register(Where, lambda op: np.where)
