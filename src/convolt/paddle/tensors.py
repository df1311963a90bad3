"""One class for both modes. A tensor has either an array, or a program that it is a name in."""

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.errors import ShapeError
from convolt.ir.shapes import Sizes
from convolt.paddle.places import CPUPlace

if TYPE_CHECKING:
    from convolt.paddle.eager import Record
    from convolt.paddle.programs import Program

# The functions of `paddle` that are also methods.
_METHODS = """abs add argmax argmin cast clip divide equal exp flatten log matmul max maximum mean
min minimum multiply pow reshape scale split sqrt square squeeze subtract sum tanh transpose
unsqueeze"""


def _method(name: str) -> Any:
    def method(*arguments: Any, **named: Any) -> Any:
        from convolt.paddle import functions  # which is built on this module

        return getattr(functions, name)(*arguments, **named)

    return method


def _both_sides(name: str) -> tuple[Any, Any]:
    method = _method(name)
    return method, lambda self, other: method(other, self)


class Tensor:
    __array_ufunc__ = None  # so that `array * tensor` comes here
    place = CPUPlace()
    lod_level = 0

    array: Array | None = None
    """Nothing ever writes into it, so records of earlier calls may keep it."""
    program: "Program | None" = None
    origin: "tuple[Record, int] | None" = None
    grad: "Tensor | None" = None
    stop_gradient = True
    persistable = is_parameter = is_data = checks_feed = False
    attributes: Any = None
    """A parameter's `ParamAttr`."""

    def __init__(self, dtype: DType, sizes: Sizes, name: str = "") -> None:
        self.dtype, self.sizes, self.name = dtype, sizes, name

    @classmethod
    def holding(cls, array: Array) -> "Tensor":
        tensor = cls(array.dtype, array.shape)
        tensor.array = array
        return tensor

    @property
    def shape(self) -> Any:
        if self.program is None:
            return list(self.sizes)
        return tuple(-1 if size is None else size for size in self.sizes)

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> int:
        return self.values().size

    @property
    def block(self) -> "Program | None":
        return self.program

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self.stop_gradient = not value

    def values(self) -> Array:
        if self.array is None:
            raise TypeError(f"{self.name} is a program's variable, so only a run has its value")
        return self.array

    def numpy(self) -> Array:
        return self.values().copy()

    def item(self) -> Any:
        return self.values().item()

    def tolist(self) -> Any:
        return self.values().tolist()

    def set_value(self, value: Any) -> None:
        array = np.array(value, self.values().dtype)
        if array.shape != self.sizes:
            raise ShapeError(f"{self.name} has shape {self.sizes}, but the value {array.shape}")
        self.array = array

    def detach(self) -> "Tensor":
        if self.program is None:
            return Tensor.holding(self.values())
        copy: Tensor = self.clone()
        copy.stop_gradient = True
        return copy

    def backward(self, grad_tensor: "Tensor | None" = None, retain_graph: bool = False) -> None:
        from convolt.paddle.eager import backward  # which is built on this module

        backward(self, grad_tensor, retain_graph)

    def gradient(self) -> Array | None:
        return None if self.grad is None else self.grad.numpy()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        has_zeros = set_to_zero and self.grad is not None
        zeros = np.broadcast_to(np.zeros((), self.dtype), self.values().shape)
        self.grad = Tensor.holding(zeros) if has_zeros else None

    clear_gradient = clear_grad

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values(), dtype)

    def __bool__(self) -> bool:
        return bool(self.values())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __len__(self) -> int:
        return len(self.values())

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[at] for at in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        start = f"shape={self.shape}, dtype={self.dtype}, stop_gradient={self.stop_gradient}"
        if self.array is None:
            return f"Variable({self.name!r}, {start})"
        cells = np.array2string(self.array, separator=", ", prefix=" " * 7)
        return f"Tensor({start},\n       {cells})"

    astype, clone, __getitem__ = _method("cast"), _method("assign"), _method("index")
    __add__, __radd__ = _both_sides("add")
    __sub__, __rsub__ = _both_sides("subtract")
    __mul__, __rmul__ = _both_sides("multiply")
    __truediv__, __rtruediv__ = _both_sides("divide")
    __pow__, __rpow__ = _both_sides("pow")
    __matmul__, __neg__, __abs__ = _method("matmul"), _method("neg"), _method("abs")
    __lt__, __le__ = _method("less_than"), _method("less_equal")
    __gt__, __ge__ = _method("greater_than"), _method("greater_equal")
    __eq__, __ne__, __hash__ = _method("equal"), _method("not_equal"), object.__hash__


for _name in _METHODS.split():
    setattr(Tensor, _name, _method(_name))
