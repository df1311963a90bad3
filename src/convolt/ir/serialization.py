"""A graph as a pickle holds it: a flat list of Python's own types and arrays.

It names no class of ours, so those can be renamed, and no depth meets the recursion limit. Only the
builder of a deferred node pickles itself, in its front end's own form.

The graph is that of a network after `simplify`. So a network keeps no copy of its file for this,
and nothing stored depends on the sizes of a call or on the machine.

The names in `_FORMS`, the order and meaning of their attributes, and the names of element-wise
functions are the format. A change to any of them needs a new `VERSION` that still reads this one.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.ir.deferred import Builder, Deferred
from convolt.ir.labels import labelled
from convolt.ir.node import Cast, Constant, Elementwise, Node, constant
from convolt.ir.ops import (
    convolution,
    dynamic,
    elementwise,
    indexing,
    joining,
    pooling,
    quantization,
    recurrent,
    reduction,
    sampling,
    sequences,
    views,
)
from convolt.ir.ops.fourier import Fourier
from convolt.ir.ops.matrix import MatMul
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.sources import Arange, Noise, Placeholder, ShapeOf, placeholder
from convolt.ir.taps import Taps
from convolt.ir.walk import walk
from convolt.ir.windows import Window

VERSION = 2
READABLE_VERSIONS = 1, 2
"""Version 2 only adds forms, and attributes that have a default."""

_RECURRENCE = "functions", "limit", "is_reversed"
# Each class, and its attributes in the order in which it takes them.
_FORMS: dict[str, tuple[type[Any], tuple[str, ...]]] = {
    "arange": (Arange, ("count", "dtype")),
    "arg_extreme": (indexing.ArgExtreme, ("axis", "largest")),
    "arg_sort": (indexing.ArgSort, ("axis", "descending", "count")),
    "broadcast": (views.Broadcast, ("shape",)),
    "cast": (Cast, ("dtype",)),
    "concat": (joining.Concat, ("axis",)),
    "conv": (convolution.Conv, ("window", "groups")),
    "conv_transpose": (convolution.ConvTranspose, ("window", "groups")),
    "cumulative_sum": (reduction.CumulativeSum, ("axis",)),
    "dequantize": (quantization.Dequantize, ()),
    "elementwise": (Elementwise, ("function",)),
    "expect": (views.EnsureShape, ("shape",)),
    "fourier": (Fourier, ("axis", "length", "is_inverse", "is_one_sided")),
    "gather": (indexing.Gather, ("axis",)),
    "gru": (recurrent.Gru, (*_RECURRENCE, "resets_after_weights")),
    "index": (indexing.Index, ()),
    "integer_layer": (quantization.IntegerLayer, ("layer", "requantization")),
    "item": (dynamic.Item, ("index", "expected")),
    "linear": (convolution.Linear, ()),
    "lookup": (quantization.Lookup, ("table", "dtype")),
    "lstm": (recurrent.Lstm, (*_RECURRENCE, "couples_gates")),
    "matmul": (MatMul, ()),
    "narrow": (quantization.Narrow, ("dtype",)),
    "noise": (Noise, ("is_normal", "shape", "seed")),
    "non_zero": (dynamic.NonZero, ()),
    "pad": (joining.Pad, ("widths", "mode")),
    "pool": (pooling.Pool, ("kind", "size", "window", "ceil")),
    "pool_winners": (pooling.MaxPoolIndices, ("pool",)),
    "quantize": (quantization.Quantize, ()),
    "reduce": (reduction.Reduce, ("function", "axes")),
    "reshape": (views.Reshape, ("shape",)),
    "resize": (Resize, ("rows", "columns")),
    "rnn": (recurrent.SimpleRecurrence, _RECURRENCE),
    "roi_align": (sampling.RoiAlign, ("rows", "columns", "samples")),
    "roi_align_max": (sampling.RoiAlignMax, ("rows", "columns", "samples")),
    "roi_pool": (sampling.RoiPool, ("rows", "columns")),
    "round": (elementwise.Round, ()),
    "sample": (sampling.Sample, ("interpolation", "border")),
    "scatter": (indexing.Scatter, ("combine",)),
    "sequence": (sequences.SequenceOf, ("dtype",)),
    "sequence_at": (sequences.SequenceAt, ()),
    "sequence_concat": (sequences.SequenceConcat, ("axis", "is_new_axis")),
    "sequence_edit": (sequences.SequenceEdit, ()),
    "shape": (ShapeOf, ()),
    "slice": (views.Slice, ("axis", "start", "stop", "step")),
    "squeeze": (views.Squeeze, ("axes",)),
    "suppression": (dynamic.NonMaxSuppression, ("has_centres",)),
    "transpose": (views.Transpose, ("axes",)),
    "unique": (dynamic.Unique, ("axis", "is_sorted")),
    "unsqueeze": (views.Unsqueeze, ("axes",)),
    "where": (elementwise.Where, ()),
    # No ops, but attributes of some.
    "byte_sum": (quantization.ByteSum, quantization.ByteSum._fields),
    "requantization": (quantization.Requantization, quantization.Requantization._fields),
    "rounding": (quantization.Rounding, quantization.Rounding._fields),
    "taps": (Taps, ("indices", "weights")),
    "window": (Window, ("stride", "padding", "dilation")),
}
_NAMES = {kind: name for name, (kind, _) in _FORMS.items()}


def stored_graph(ends: Sequence[Node]) -> dict[str, Any]:
    """Returns all that these nodes are computed from. Nodes refer to earlier ones by number."""
    numbers = {node: number for number, node in enumerate(walk(ends))}
    builders: dict[Builder, int] = {}  # the results of one deferred part share theirs
    arrays: dict[object, Array] = {}
    nodes = []
    for x in numbers:
        if isinstance(x.op, Placeholder):
            description = ["input", x.dtype, x.shape]
        elif isinstance(x.op, Constant):
            description = ["constant", *_compacted(x.known(), arrays)]
        elif isinstance(x.op, Deferred):
            builder = builders.setdefault(x.op.build, len(builders))
            description = ["deferred", builder, x.op.index, x.dtype, x.shape]
        elif type(x.op) in _NAMES:
            description = _stored(x.op)
        else:
            raise TypeError(f"{x} cannot be pickled: its op has no stored form")
        nodes.append((description, [numbers[source] for source in x.inputs], x.label))
    return {
        "nodes": nodes,
        "builders": list(builders),
        "ends": [numbers[x] for x in ends],
    }


def restored_graph(stored: Mapping[str, Any]) -> list[Node]:
    """Returns the nodes that `stored_graph` was given."""
    builders = stored["builders"]
    nodes: list[Node] = []
    for description, sources, label in stored["nodes"]:
        inputs = [nodes[number] for number in sources]
        with labelled(label):
            match description:
                case ["input", dtype, shape]:
                    x = placeholder(dtype, shape, label)
                case ["constant", values, axes, shape]:
                    x = constant(np.broadcast_to(values.transpose(axes), shape))
                case ["deferred", builder, index, dtype, shape]:
                    x = Deferred(builders[builder], index, (dtype, shape))(*inputs)
                case _:
                    x = _restored(description)(*inputs)
        nodes.append(x)
    return [nodes[number] for number in stored["ends"]]


def _stored(value: Any) -> Any:
    """One of our classes becomes a list that starts with its name. No plain attribute is a list."""
    if (name := _NAMES.get(type(value))) is None:
        return value
    _, attributes = _FORMS[name]
    return [name, *(_stored(getattr(value, attribute)) for attribute in attributes)]


def _restored(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    name, *attributes = value
    if name == "elementwise":  # each function exists only once
        return elementwise.FUNCTIONS[attributes[0]]
    kind, _ = _FORMS[name]
    return kind(*map(_restored, attributes))


def _compacted(array: Array, seen: dict[object, Array]) -> tuple[Array, list[int], tuple[int, ...]]:
    """An array's values as they lie in memory, the axes that turn them back, and its shape.

    What is only repeated is stored once, and so is a weight that several layers view. The layout
    is kept since it decides the order of sums.
    """
    distinct = array[(*(slice(None if step else 1) for step in array.strides), ...)]
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    values = distinct.transpose(order)
    key = values.ctypes.data, values.dtype, values.shape, values.strides
    if key not in seen:
        seen[key] = np.asarray(values, order="C")
    return seen[key], np.argsort(order).tolist(), array.shape
