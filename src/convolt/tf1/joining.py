"""Putting tensors together, repeating them and padding them."""

from collections.abc import Sequence
from typing import Any

from convolt.arguments import one_of
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.shape_values import known_elements, known_shape
from convolt.tf1.building import known_integers
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import (
    Tensor,
    add_op,
    add_pack_op,
    convert,
    convert_alike,
    convert_integers,
    first_operand,
)

__all__ = ["concat", "pad", "stack", "tile"]


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    def build(*nodes: Node) -> Node:
        return Concat(nodes[-1].known().item())(*nodes[:-1])

    if isinstance(axis, list | tuple) and first_operand(axis) is not None:
        raise ValueError("axis holds tensors: since TensorFlow 1.0 it is concat(values, axis)")
    along = convert_integers("axis", axis)
    along.shape.assert_has_rank(0)
    parts = convert_alike(*values) if isinstance(values, list | tuple) else [convert(values)]
    return add_op("ConcatV2", name or "concat", build, [*parts, along])


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    if isinstance(values, list | tuple) and values:
        return add_pack_op(name or "stack", values, axis)
    already_stacked = convert(values)
    if axis:
        raise TypeError("values is not a list of tensors")
    return add_op("Pack", name or "stack", lambda node: node, [already_stacked])


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    def build(x: Node, repeats: Node) -> Node:
        return views.tile(x, known_integers(repeats))

    x, repeats = convert(input), convert_integers("multiples", multiples)
    shape, counts = None, known_shape(repeats.node)
    if counts is not None:
        axes = zip(x.shape.with_rank(len(counts)), counts, strict=True)
        shape = TensorShape([size * count for size, count in axes]).sizes
    return add_op("Tile", name, build, [x, repeats], shape)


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
        if mode != "constant":
            _check_mirror_widths(x, pairs, mode)
        return padded

    x, widths = convert(tensor), convert_integers("paddings", paddings)
    if x.node.dtype.hasobject and isinstance(constant_values, int):
        constant_values = b""  # the default for strings
    fill = convert(constant_values, x.node.dtype)
    op_type = "Pad" if mode == "constant" else "MirrorPad"
    return add_op(op_type, name, build, [x, fill, widths], _padded_shape(x.node, widths.node))


def _check_mirror_widths(x: Node, pairs: Sequence[Sequence[int]], mode: str) -> None:
    """TensorFlow mirrors an axis only once, where NumPy would go on."""
    for axis, pair in enumerate(pairs):
        if not any(pair):
            continue
        size = x.size(axis)
        max_width = size - 1 if mode == "reflect" else size  # reflecting skips the edge
        if max(pair) > max_width:
            raise ShapeError(f"padding by {pair} needs more than the {size} elements there")


def _padded_shape(x: Node, widths: Node) -> shapes.PartialShape:
    pairs = known_elements(widths)
    if pairs is None or pairs.shape[1:] != (2,):
        return None if x.shape is None else (None,) * x.rank
    sizes = shapes.of_rank("the input", x.shape, len(pairs))
    terms_by_axis = zip(sizes, *pairs.T, strict=True)
    return tuple(None if None in terms else sum(terms) for terms in terms_by_axis)
