"""Reading and writing elements by index, and finding the indices of the largest."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.views import Broadcast, full_like, transpose

INDEX = np.dtype(np.int64)
# With fewer elements, looking for a shorter way takes longer than the long one.
_WORTH_MOVING_ROWS = 4096
_WORTH_PACKING = 256


class Gather(Op):
    """As `np.take`."""

    axis: int

    def infer(self, *inputs: Node) -> TensorType:
        x, indices = inputs
        common_dtype("an index", "iu", indices)
        if x.shape is None or indices.shape is None:
            return x.dtype, None
        return x.dtype, shapes.replaced(x.shape, self.axis, *indices.shape)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        x, indices = inputs
        return scattered(grad, shapes.positive_axis(self.axis, x.rank), indices, x.size(self.axis))

    def compute(self, out: Array, *inputs: Array) -> None:
        x, indices = inputs
        out[...] = x[(slice(None),) * (self.axis % x.ndim) + (indices, ...)]


def _check_indices(x: Node, indices: tuple[Node, ...]) -> shapes.PartialShape:
    """The shape of x[indices]."""
    for index in indices:
        common_dtype("an index", "iu", index)
    chosen = shapes.broadcast((), *(index.shape for index in indices))
    if x.shape is not None and len(indices) > x.rank:
        raise ShapeError(
            f"{len(indices)} indices are too many for shape {shapes.describe(x.shape)}"
        )
    return None if chosen is None or x.shape is None else chosen + x.shape[len(indices) :]


class Index(Op):
    """x[i, j, ...], for one node of indices per leading axis."""

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, _check_indices(inputs[0], inputs[1:])

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return Scatter("add")(full_like(inputs[0], 0), grad, *inputs[1:])

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = self.picked(*inputs)

    @staticmethod
    def picked(x: Array, *indices: Array) -> Array:
        """The result as a new array."""
        return x.take(indices[0], 0) if len(indices) == 1 else x[_by_rows(x, indices)]


def _by_rows(x: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    """Drops the last indices where they only count through their axes, so whole rows move."""
    if len(indices) != x.ndim or x.size < _WORTH_MOVING_ROWS:
        return tuple(indices)
    grids = np.broadcast_arrays(*indices)
    while len(grids) == grids[0].ndim > 1 and grids[0].size:
        *others, last = grids
        varies_alone = not any(last.strides[:-1]) and not any(one.strides[-1] for one in others)
        if not varies_alone or not np.array_equal(
            last.flat[: last.shape[-1]], range(x.shape[len(others)])
        ):
            break
        grids = tuple(one[..., 0] for one in others)
    return tuple(grids)


class Scatter(Op):
    """A copy of x with x[i, j, ...] = updates. The inputs are x, the updates and the indices."""

    combine: str | None = None
    """The NumPy function that joins an update to what is there."""

    def infer(self, *inputs: Node) -> TensorType:
        x, updates = inputs[:2]
        expected = _check_indices(x, inputs[2:])
        if not shapes.compatible(updates.shape, expected):
            raise ShapeError(
                f"the updates have shape {shapes.describe(updates.shape)}, expected "
                f"{shapes.describe(expected)}"
            )
        return common_dtype("scatter", "", x, updates), x.shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        """An update that another overwrites still gets one, as in PyTorch."""
        if self.combine not in (None, "add"):
            raise ValueError(f"a scatter by {self.combine} has no gradient")
        _, updates, *indices = inputs
        if index == 1:
            return Index()(grad, *indices)
        return grad if self.combine else self(grad, full_like(updates, 0), *indices)

    def compute(self, out: Array, *inputs: Array) -> None:
        x, updates, *indices = inputs
        out[...] = x
        if self.combine:
            getattr(np, self.combine).at(out, tuple(indices), updates)
        else:
            out[_by_rows(x, indices)] = updates


def scattered(values: Node, axis: int, indices: Node, size: int) -> Node:
    """The reverse of a gather: each position on an axis of this size sums what it gave."""
    after = axis + indices.rank
    front = transpose(values, [*range(axis, after), *range(axis), *range(after, values.rank)])
    zeros = Broadcast((size, *front.sizes[indices.rank :]))(constant(0, values.dtype))
    sums = Scatter("add")(zeros, front, indices)
    return transpose(sums, [*range(1, axis + 1), 0, *range(axis + 1, sums.rank)])


class ArgExtreme(Op):
    """The index of the first largest or smallest along an axis, which is kept."""

    axis: int
    largest: bool

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        common_dtype("argmax", "biuf", x)
        if x.shape is None:
            return INDEX, None
        if x.shape[shapes.positive_axis(self.axis, x.rank)] == 0:
            raise ShapeError(f"axis {self.axis} of shape {shapes.describe(x.shape)} is empty")
        return INDEX, shapes.replaced(x.shape, self.axis, 1)

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = (np.argmax if self.largest else np.argmin)(inputs[0], self.axis, keepdims=True)


class ArgSort(Op):
    """Equal values keep their order."""

    axis: int
    descending: bool
    count: int | None = None
    """How many of the first indices are wanted, if not all."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        common_dtype("sort", "iuf", x)
        if x.shape is None:
            return INDEX, None
        size = x.shape[shapes.positive_axis(self.axis, x.rank)]
        return INDEX, shapes.replaced(
            x.shape, self.axis, size if self.count is None else self.count
        )

    def compute(self, out: Array, *inputs: Array) -> None:
        x, out = inputs[0].swapaxes(self.axis, -1), out.swapaxes(self.axis, -1)
        out[...] = sorted_indices(x, out.shape[-1], descending=self.descending)


def sorted_indices(x: Array, count: int, *, descending: bool) -> Array:
    """The first indices of a stable sort along the last axis. NaN is the largest."""
    size = x.shape[-1]
    if _WORTH_PACKING < size < 1 << 32 and x.dtype == np.float32:
        keys = _ranks(x, descending).astype(INDEX) << 32 | np.arange(size)
        if 0 < count < size:
            keys.partition(count - 1)
        return np.asarray(np.sort(keys[..., :count]) & 0xFFFFFFFF)
    if descending:  # negating would not do for unsigned numbers
        backwards: Array = size - 1 - x[..., ::-1].argsort(kind="stable")
        return backwards[..., : -count - 1 : -1]
    return x.argsort(kind="stable")[..., :count]


def _ranks(x: Array, descending: bool) -> Array:
    """Integers in the order of these floats. With its index beside it, each is a distinct key.

    NumPy's vectorized sort, which is not stable, then gives the stable order ten times as fast.
    """
    bits = np.where(np.isnan(x), np.float32(np.nan), x + np.float32(0)).view(np.int32)
    ranks: Array = bits ^ (bits >> 31 & 0x7FFFFFFF)
    return ~ranks if descending else ranks
