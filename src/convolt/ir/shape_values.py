"""Reads from the graph what is known of a shape vector, or of other small arrays of integers.

If x has shape (?, 28, 28), then ShapeOf(x) has no value yet, but two of its elements are known.
Programs slice and join such vectors to make new shapes, and expect the known sizes to survive.
"""

import math

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import Cast
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.ops.views import Reshaping, Slice
from convolt.ir.shapes import PartialShape

# Enough for a pair of paddings on each of 32 axes. Anything larger is data, not a shape.
MAX_ELEMENTS = 64
# Real shape arithmetic is a few ops deep. A limit keeps the work for one node constant.
_MAX_DEPTH = 100


def known_elements(node: Node) -> Array | None:
    """Returns a node's elements as far as they are known.

    Args:
        node: Any node.

    Returns:
        An array of objects in the node's shape, with None for each unknown element. None if the
        node has no value and is not a small array of integers whose shape is known.
    """
    if node.value is not None:
        return node.value.astype(object)
    return _Reader().read(node, _MAX_DEPTH)


def known_value(node: Node) -> Array | None:
    """Returns a node's value if all its elements are known, even where its inputs' are not.

    Args:
        node: Any node.

    Returns:
        An array of the node's dtype, or None.
    """
    if node.value is not None:
        return node.value
    elements = known_elements(node)
    if elements is None or None in elements.flat:
        return None
    return elements.astype(node.dtype)


def known_shape(vector: Node) -> PartialShape:
    """Returns the partial shape that a vector of sizes describes.

    Args:
        vector: A node of integers. A negative element, such as a reshape's -1, is an unknown size.

    Returns:
        One size for each element, or None if not even their number is known.
    """
    sizes = known_elements(vector)
    if sizes is None:
        return None
    return tuple(None if size is None or size < 0 else size for size in sizes.flat)


class _Reader:
    """Follows elements back through the ops that only move them, and visits each node once."""

    def __init__(self) -> None:
        self._found: dict[Node, Array] = {}

    def read(self, node: Node, depth: int) -> Array | None:
        if node.dtype.kind not in "iu" or node.shape is None or None in node.shape:
            return None
        if math.prod(node.sizes) > MAX_ELEMENTS:
            return None
        if node not in self._found:
            elements = node.value
            if elements is None and depth > 0:
                elements = self._from_inputs(node, depth - 1)
            if elements is None:
                elements = np.full(node.sizes, None)
            self._found[node] = elements.astype(object)
        return self._found[node]

    def _from_inputs(self, node: Node, depth: int) -> Array | None:
        op = node.op
        if isinstance(op, ShapeOf):
            shape = node.inputs[0].shape
            return None if shape is None else np.array(shape, object)
        if isinstance(op, Concat):
            parts = [self.read(part, depth) for part in node.inputs]
            readable = [part for part in parts if part is not None]
            return np.concatenate(readable, op.axis) if len(readable) == len(parts) else None
        # Not the subclasses of Identity: one that reads a variable, say, may give another value.
        if not (type(op) is Identity or isinstance(op, Cast | Gather | Reshaping | Slice)):
            return None
        source = self.read(node.inputs[0], depth)
        return None if source is None else _moved(node, source)


def _moved(node: Node, source: Array) -> Array | None:
    """The elements of a node, given those of its first input."""
    op = node.op
    if isinstance(op, Slice):
        positions = np.arange(source.shape[op.axis])[op.start : op.stop : op.step]
        return np.take(source, positions, op.axis)
    if isinstance(op, Gather):
        indices, size = node.inputs[1].value, source.shape[op.axis]
        if indices is None or ((indices < -size) | (indices >= size)).any():
            return None
        return np.array(np.take(source, indices, op.axis), object)
    if isinstance(op, Cast):
        limits = np.iinfo(node.dtype)
        fits = all(size is None or limits.min <= size <= limits.max for size in source.flat)
        return source if fits else None
    return source.reshape(node.sizes)
