"""Nodes and ops, with the few ops that a node's own arithmetic operators build.

There is no graph object. A graph is the set of nodes that some outputs depend on.
"""

import math
import typing
from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt.arrays import Array, DType, Shape, accumulator_dtype
from convolt.errors import ShapeError
from convolt.io.system import memory_limit
from convolt.ir.labels import current_label
from convolt.ir.shapes import PartialShape, broadcast, describe, positive_axis

TensorType = tuple[DType, PartialShape]

MAX_AXES = 32  # NumPy's limit
MAX_BYTES = memory_limit()

# A larger constant that is made from small ones is left for run time, so loading stays light.
_MAX_FOLDED_BYTES = 16 << 20
# Up to this growth it is folded at any size, which covers a cast from float16 to float64.
_MAX_FOLDED_GROWTH = 4

_BOOL = np.dtype(bool)


class NotKnownError(Exception):
    """A node's rank, size or value was asked for too early. `deferred` tries again later."""

    def __init__(self, node: "Node") -> None:
        self.node = node


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True, repr=False)
class Node:
    """The one result of an op. It never changes after it is made."""

    op: "Op"
    inputs: tuple["Node", ...]
    dtype: DType
    shape: PartialShape
    value: Array | None = None
    """Known if the node depends on nothing but constants and shapes."""
    label: str = field(default_factory=current_label.get)
    """What errors and summaries call it."""

    __array_ufunc__ = None  # so that NumPy leaves `array * node` to the node

    def __repr__(self) -> str:
        return f"<{self.label or type(self.op).__name__}: {self.dtype} {describe(self.shape)}>"

    @property
    def rank(self) -> int:
        """The number of axes. Raises NotKnownError if that is not known yet."""
        if self.shape is None:
            raise NotKnownError(self)
        return len(self.shape)

    @property
    def sizes(self) -> Shape:
        """The shape. Raises NotKnownError unless all of it is known."""
        if self.shape is None or None in self.shape:
            raise NotKnownError(self)
        return self.shape  # type: ignore[return-value]

    @property
    def nbytes(self) -> int:
        """The size of the value in bytes. Raises NotKnownError unless the shape is known."""
        return math.prod(self.sizes) * self.dtype.itemsize

    def size(self, axis: int) -> int:
        """The size of one axis. Raises NotKnownError if that is not known yet."""
        size = None if self.shape is None else self.shape[positive_axis(axis, self.rank)]
        if size is None:
            raise NotKnownError(self)
        return size

    def known(self) -> Array:
        """The value. Raises NotKnownError if that is not known yet."""
        if self.value is None:
            raise NotKnownError(self)
        return self.value

    def with_inputs(self, inputs: tuple["Node", ...]) -> "Node":
        """The same op on other inputs. Its type is inferred again only if one of theirs differs."""
        for old, new in zip(self.inputs, inputs, strict=True):
            if new.shape != old.shape or new.value is not old.value or new.dtype != old.dtype:
                return self.op(*inputs)
        return Node(self.op, inputs, self.dtype, self.shape, self.value)

    def __add__(self, other: "Node | float") -> "Node":
        return ADD.of(self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return SUBTRACT.of(self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return MULTIPLY.of(self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return DIVIDE.of(self, other)

    def __radd__(self, other: float) -> "Node":
        return ADD.of(other, self)

    def __rsub__(self, other: float) -> "Node":
        return SUBTRACT.of(other, self)

    def __rmul__(self, other: float) -> "Node":
        return MULTIPLY.of(other, self)

    def __rtruediv__(self, other: float) -> "Node":
        return DIVIDE.of(other, self)

    def __neg__(self) -> "Node":
        return MULTIPLY.of(self, -1)


Reference = Callable[..., Any]
"""An op's arithmetic in NumPy. It takes the output array and then the inputs, in any strides."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Op:
    """A shape rule, a gradient written in other ops, and at most a NumPy reference.

    Its fields are its attributes, which are plain values. Calling it on nodes makes a node.
    """

    foldable: ClassVar[bool] = True
    """Whether it may be replaced by its value, once all of its inputs are constants."""
    broadcasts: ClassVar[bool] = False
    """Whether `gradient` may have a broadcast shape, which is then summed down to the input's."""

    def __init_subclass__(cls) -> None:
        # A dataclass compiles each of its methods, which for all ops would double the time to a
        # network's first result. So only `__init__` is generated, and only where it changes.
        origins: set[object] = set(map(typing.get_origin, cls.__annotations__.values()))
        if origins - {ClassVar}:
            dataclass(cls, eq=False, repr=False, match_args=False)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        self.__dict__[name] = value

    def __eq__(self, other: object) -> bool:
        return self is other or (type(self) is type(other) and self.__dict__ == other.__dict__)

    def __hash__(self) -> int:
        return hash((type(self), *self.__dict__.values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"{type(self).__name__}({fields})"

    def __call__(self, *inputs: Node) -> Node:
        dtype, shape = self.infer(*inputs)
        check_size(dtype, shape)
        return Node(self, inputs, dtype, shape, self.fold(dtype, shape, inputs))

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def infer(self, *inputs: Node) -> TensorType:
        """The result's dtype and shape. It raises for whatever is already known to be wrong."""
        raise NotImplementedError

    @property
    def reference(self) -> Reference | None:
        """The op's `compute` method, if it has one.

        That folds constants, and runs as a host call where a backend has no instruction.
        """
        return getattr(self, "compute", None)

    def fold(self, dtype: DType, shape: PartialShape, inputs: tuple[Node, ...]) -> Array | None:
        """The result's value, if NumPy can and should compute it now."""
        if not is_worth_folding(self, dtype, shape, inputs) or self.reference is None:
            return None
        out: Array = np.empty(typing.cast(Shape, shape), dtype)
        try:
            with np.errstate(all="ignore"):
                self.reference(out, *(source.value for source in inputs))
        except IndexError as error:
            raise ValueError(str(error)) from error
        return out

    def differentiable(self, index: int) -> bool:
        """Whether a gradient goes on to this input, given that it and the result are floats."""
        return True

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        """The gradient of one input, given the gradient of the result `y`.

        It may ask for any size, and is called again later if that is not known yet.
        """
        raise NotImplementedError(f"{self.name} has no gradient")

    def all_gradients(self, grad: Node, *inputs: Node) -> list[Node] | None:
        """The gradients of all inputs at once, for an op that may have thousands.

        It asks for no size. None leaves them to `gradient`.
        """
        return None


def is_worth_folding(op: Op, dtype: DType, shape: PartialShape, inputs: tuple[Node, ...]) -> bool:
    """Whether a result depends on constants alone, and is not far larger than they are."""
    stored_bytes = 0
    for source in inputs:
        if source.value is None:
            return False
        stored_bytes += _stored_bytes(source.value)
    if not op.foldable or shape is None or None in shape:
        return False
    result_bytes: int = math.prod(shape) * dtype.itemsize  # type: ignore[arg-type]
    return result_bytes <= max(_MAX_FOLDED_BYTES, _MAX_FOLDED_GROWTH * stored_bytes)


def _stored_bytes(array: Array) -> int:
    """The array's bytes, without what a stride of zero repeats."""
    if 0 not in array.strides:
        return array.nbytes
    sizes = (size for size, stride in zip(array.shape, array.strides, strict=True) if stride)
    return array.itemsize * math.prod(sizes)


def check_size(dtype: DType, shape: PartialShape) -> None:
    """Raises ShapeError if no array of this dtype and shape could exist on this machine."""
    if shape is None:
        return
    if len(shape) > MAX_AXES:
        raise ShapeError(f"a tensor has {len(shape)} axes, expected at most {MAX_AXES}")
    nbytes = dtype.itemsize
    for size in shape:
        if size and size < 0:
            raise ShapeError(f"a tensor has shape {describe(shape)}, expected no negative size")
        nbytes *= size or 1
    if nbytes > MAX_BYTES:
        raise ShapeError(
            f"a {dtype} tensor of shape {describe(shape)} is larger than the "
            f"{MAX_BYTES / 2**30:.1f} GiB of memory that there is"
        )


def common_dtype(name: str, kinds: str, *inputs: Node) -> DType:
    """The one dtype of the inputs of the op `name`. `kinds` are NumPy's letters, or "" for any.

    Raises:
        TypeError: The inputs differ in dtype, or it is not of these kinds.
    """
    dtype = inputs[0].dtype
    for source in inputs:
        if source.dtype != dtype:
            listed = " and ".join(str(one.dtype) for one in inputs)
            raise TypeError(f"{name} has inputs of {listed}, expected one dtype")
    if kinds and dtype.kind not in kinds:
        raise TypeError(f"{name} does not take {dtype}")
    return dtype


class Constant(Op):
    """A node whose value is given."""


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Node:
    """A node with these values. It takes a copy, unless they are in a read-only array."""
    array = np.asarray(values, dtype)
    if array.flags.writeable or not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return Node(Constant(), (), array.dtype, array.shape, array)


def detached(x: Node) -> Node:
    """A constant in the place of a node whose value is known, which frees that node's inputs."""
    return x if x.value is None or not x.inputs else Node(Constant(), (), x.dtype, x.shape, x.value)


class Cast(Op):
    """Converts as NumPy's `astype` does."""

    dtype: DType

    def infer(self, *inputs: Node) -> TensorType:
        return self.dtype, inputs[0].shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return cast(grad, inputs[0].dtype)

    def compute(self, out: Array, x: Array) -> None:
        np.copyto(out, x, "unsafe")


def cast(x: Node, dtype: DTypeLike) -> Node:
    """`x` in this dtype."""
    return x if x.dtype == dtype else Cast(np.dtype(dtype))(x)


def as_nodes(*operands: Node | float) -> list[Node]:
    """The operands, with each number made a constant in the dtype of the nodes among them."""
    dtype = next(x.dtype for x in operands if isinstance(x, Node))

    def of_number(number: float) -> Node:
        # By way of float32, so that a compiled graph keeps an epsilon that float16 would lose.
        with np.errstate(over="ignore"):
            return cast(constant(np.array(number).astype(accumulator_dtype(dtype))), dtype)

    return [x if isinstance(x, Node) else of_number(x) for x in operands]


Derivative = Callable[..., Node]
"""Takes the result's gradient, the result and the inputs, and gives one input's gradient."""


class Elementwise(Op):
    """A function that is applied to each element, with broadcasting. Each exists only once."""

    function: str
    kinds: str
    """NumPy's letters for the dtypes that it takes, or "" for any."""
    ufunc: Callable[..., Any] | None = None
    """Takes the inputs and `out=`. Without one, only a backend can compute the function."""
    derivatives: tuple[Derivative, ...] = ()
    """One for each input that has a gradient."""
    is_comparison: bool = False

    broadcasts: ClassVar[bool] = True
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def name(self) -> str:
        return self.function

    def of(self, *operands: Node | float) -> Node:
        """The function of nodes and plain numbers."""
        return self(*as_nodes(*operands))

    def infer(self, *inputs: Node) -> TensorType:
        dtype = common_dtype(self.function, self.kinds, *inputs)
        return _BOOL if self.is_comparison else dtype, broadcast(*[x.shape for x in inputs])

    @property
    def reference(self) -> Reference | None:
        ufunc = self.ufunc
        return None if ufunc is None else lambda out, *inputs: ufunc(*inputs, out=out)

    def differentiable(self, index: int) -> bool:
        return index < len(self.derivatives)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return self.derivatives[index](grad, y, *inputs)


ADD = Elementwise("add", "iuf", np.add, (lambda g, y, a, b: g, lambda g, y, a, b: g))
SUBTRACT = Elementwise(
    "subtract", "iuf", np.subtract, (lambda g, y, a, b: g, lambda g, y, a, b: -g)
)
MULTIPLY = Elementwise(
    "multiply", "iuf", np.multiply, (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
)
DIVIDE = Elementwise(
    "divide", "f", np.divide, (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
)
