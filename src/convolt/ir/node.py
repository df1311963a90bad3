"""Tensors and ops. A graph is no object: it is whatever some tensors are computed from."""

import math
import os
import resource
from dataclasses import dataclass, field
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt.arrays import Array, DType, Shape
from convolt.backends.cpu.buffers import BufferView, Order
from convolt.backends.cpu.emitter import Emitter, run_now
from convolt.errors import ShapeError
from convolt.ir.labels import current_label
from convolt.ir.shapes import PartialShape, describe, positive_axis

TensorType = tuple[DType, PartialShape]

MAX_AXES = 32  # NumPy's limit
MAX_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
if (_CAP := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
    MAX_BYTES = min(MAX_BYTES, _CAP)
# A larger constant that is made from small ones is left for run time, so loading stays light.
_MAX_FOLDED_BYTES = 16 << 20


class NotKnownError(Exception):
    """A tensor's rank, size or value was asked for too early. `deferred` tries again later."""

    def __init__(self, tensor: "Node") -> None:
        self.tensor = tensor


@dataclass(eq=False, slots=True, weakref_slot=True, repr=False)
class Node:
    """The one result of an op."""

    op: "Op"
    inputs: tuple["Node", ...]
    dtype: DType
    shape: PartialShape
    value: Array | None = None
    """Known if it depends on nothing but constants and shapes."""
    label: str = field(default_factory=current_label.get)
    """What errors and summaries call it."""

    __array_ufunc__ = None  # so that `array * node` comes here

    def __repr__(self) -> str:
        return f"<{self.label or type(self.op).__name__}: {self.dtype} {describe(self.shape)}>"

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise NotKnownError(self)
        return len(self.shape)

    @property
    def sizes(self) -> Shape:
        if self.shape is None or None in self.shape:
            raise NotKnownError(self)
        return cast(Shape, self.shape)

    def size(self, axis: int) -> int:
        size = None if self.shape is None else self.shape[positive_axis(axis, self.rank)]
        if size is None:
            raise NotKnownError(self)
        return size

    def known(self) -> Array:
        if self.value is None:
            raise NotKnownError(self)
        return self.value

    def __add__(self, other: "Node | float") -> "Node":
        return _arithmetic("add", self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return _arithmetic("subtract", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return _arithmetic("multiply", self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return _arithmetic("divide", self, other)

    def __radd__(self, other: float) -> "Node":
        return _arithmetic("add", other, self)

    def __rsub__(self, other: float) -> "Node":
        return _arithmetic("subtract", other, self)

    def __rmul__(self, other: float) -> "Node":
        return _arithmetic("multiply", other, self)

    def __rtruediv__(self, other: float) -> "Node":
        return _arithmetic("divide", other, self)

    def __neg__(self) -> "Node":
        return _arithmetic("multiply", self, -1)


def _arithmetic(name: str, first: Node | float, second: Node | float) -> Node:
    from convolt.ir.ops.elementwise import apply  # which is built on this module

    return apply(name, first, second)


@dataclass(frozen=True)
class Op:
    """Fields are attributes. A subclass has `infer`, `compute` or `record`, and `gradient`."""

    foldable: ClassVar[bool] = True

    def __call__(self, *inputs: Node) -> Node:
        dtype, shape = self.infer(*inputs)
        check_size(dtype, shape)
        tensor = Node(self, inputs, dtype, shape)
        tensor.value = self.fold(tensor)
        return tensor

    def infer(self, *inputs: Node) -> TensorType:
        """The result's dtype and shape. It raises for whatever is already known to be wrong."""
        raise NotImplementedError

    def fold(self, tensor: Node) -> Array | None:
        values = [source.value for source in tensor.inputs if source.value is not None]
        if not self.foldable or len(values) < len(tensor.inputs):
            return None
        stored = sum(_stored_bytes(value) for value in values)
        if math.prod(tensor.sizes) * tensor.dtype.itemsize > max(_MAX_FOLDED_BYTES, 4 * stored):
            return None
        out = np.empty(tensor.sizes, tensor.dtype)
        try:
            with np.errstate(all="ignore"):
                self.compute(out, *values)
        except IndexError as error:
            raise ValueError(str(error)) from error
        return out

    def compute(self, out: Array, *inputs: Array) -> None:
        """The kernel, on NumPy arrays of any strides."""
        run_now(self.record, out, inputs)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        """The kernel, as steps of a plan."""
        emitter.call(self.name, self.compute, out, *inputs)

    def differentiable(self, index: int) -> bool:
        """Whether a gradient goes on to this input, given that it and the result are floats."""
        return True

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        """That of one input, given that of the result `y`. It may ask for any size."""
        raise NotImplementedError(f"{self.name} has no gradient")

    def all_gradients(self, grad: Node, *inputs: Node) -> "list[Node] | None":
        """Those of all inputs at once, for an op that may have thousands. It asks for no size."""
        return None

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        """The layout that suits the result, if that is not C's."""
        return None

    @property
    def name(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Constant(Op):
    pass


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Node:
    """Takes a copy, unless the array is read-only."""
    array = np.asarray(values, dtype)
    if array.flags.writeable or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return Node(Constant(), (), array.dtype, array.shape, array)


def check_size(dtype: DType, shape: PartialShape) -> None:
    sizes = [size for size in shape or () if size is not None]
    if len(shape or ()) > MAX_AXES:
        raise ShapeError(f"a tensor has {len(shape or ())} axes, expected at most {MAX_AXES}")
    if min(sizes, default=0) < 0:
        raise ShapeError(f"a tensor has shape {describe(shape)}, expected no negative size")
    if math.prod(size or 1 for size in sizes) * dtype.itemsize > MAX_BYTES:
        raise ShapeError(
            f"a {dtype} tensor of shape {describe(shape)} is larger than the "
            f"{MAX_BYTES / 2**30:.1f} GiB of memory that there is"
        )


def common_dtype(name: str, kinds: str, *inputs: Node) -> DType:
    """`kinds` are NumPy's letters, or empty for any."""
    dtype = inputs[0].dtype
    if any(tensor.dtype != dtype for tensor in inputs):
        listed = " and ".join(str(tensor.dtype) for tensor in inputs)
        raise TypeError(f"{name} has inputs of {listed}, expected one dtype")
    if kinds and dtype.kind not in kinds:
        raise TypeError(f"{name} does not take {dtype}")
    return dtype


def _stored_bytes(array: Array) -> int:
    kept = (size for size, step in zip(array.shape, array.strides, strict=True) if step)
    return array.itemsize * math.prod(kept)
