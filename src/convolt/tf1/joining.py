"""Putting tensors together, repeating them and padding them."""

from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.joining import Concat, Pad
from convolt.tf1.building import as_shape, integers, operation, partial_value, with_partial_value
from convolt.tf1.conversion import alike, convert, operands, whole
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import Tensor

__all__ = ["concat", "pad", "stack", "tile"]


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    def build(*nodes: Node) -> Node:
        return Concat(nodes[-1].known().item())(*nodes[:-1])

    if isinstance(axis, list | tuple) and next(operands(axis), None) is not None:
        raise ValueError("axis holds tensors: since TensorFlow 1.0 it is concat(values, axis)")
    along = whole("axis", axis)
    along.shape.assert_has_rank(0)
    parts = alike(*values) if isinstance(values, list | tuple) else [convert(values)]
    result = operation("ConcatV2", name or "concat", build, [*parts, along])
    if (at := along.node.value) is None:
        return result
    return with_partial_value(result, lambda *sizes: np.concatenate(sizes, int(at)), *parts)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    def build(*nodes: Node) -> Node:
        return Concat(axis)(*map(views.Unsqueeze((axis,)), nodes))

    if not isinstance(values, list | tuple) or not values:
        whole_tensor = convert(values)
        if axis:
            raise TypeError("values is not a list of tensors")
        return operation("Pack", name or "stack", lambda node: node, [whole_tensor])
    parts = alike(*values)
    result = operation("Pack", name or "stack", build, parts)
    return with_partial_value(result, lambda *sizes: np.stack(sizes, axis), *parts)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    x, repeats = convert(input), whole("multiples", multiples)
    shape = counts = as_shape(repeats)
    if counts is not None:
        pairs = zip(x.shape.with_rank(len(counts)), counts, strict=True)
        shape = TensorShape([size * count for size, count in pairs]).sizes
    return operation("Tile", name, lambda x, n: views.tile(x, integers(n)), [x, repeats], shape)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    mode = one_of("mode", mode.upper(), ("CONSTANT", "REFLECT", "SYMMETRIC")).lower()

    def build(x: Node, fill: Node, widths: Node) -> Node:
        views.ensure_shape(widths, (None, 2))
        pairs = tuple(map(tuple, widths.known().tolist()))
        padded = Pad(pairs, mode)(x, fill)
        for axis, pair in enumerate(pairs):
            if mode != "constant" and any(pair) and max(pair) + (mode == "reflect") > x.size(axis):
                raise ShapeError(
                    f"padding by {pair} needs more than the {x.size(axis)} cells there"
                )
        return padded

    x, widths = convert(tensor), whole("paddings", paddings)
    is_default = x.node.dtype.hasobject and isinstance(constant_values, int)
    fill = convert(b"" if is_default else constant_values, x.node.dtype)
    shape: shapes.PartialShape = None if x.node.shape is None else (None,) * x.node.rank
    if (known := partial_value(widths)) is not None and known.shape[1:] == (2,):
        rows = zip(shapes.of_rank("the input", x.node.shape, len(known)), *known.T, strict=True)
        shape = tuple(None if None in row else sum(row) for row in rows)
    kind = "Pad" if mode == "constant" else "MirrorPad"
    return operation(kind, name, build, [x, fill, widths], shape)
