"""`Tensor`, the one class for an eager tensor and for a program's variable."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.paddle import eager
from convolt.paddle.fetched import as_result
from convolt.paddle.operations import elementwise, reductions, shapes
from convolt.paddle.places import CPUPlace


class Tensor(eager.TensorBase):
    """Paddle's `Tensor` and `Variable`. It has either an array or a program, never both."""

    __array_ufunc__ = None  # makes NumPy leave `array * tensor` to `__rmul__`
    place = CPUPlace()
    lod_level = 0

    @property
    def size(self) -> int:
        return self.values().size

    def numpy(self) -> Array:
        return as_result(self.values().copy())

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
        detached = shapes.clone(self)
        detached.stop_gradient = True
        return detached

    def backward(self, grad_tensor: "Tensor | None" = None, retain_graph: bool = False) -> None:
        eager.backward(self, grad_tensor, retain_graph=retain_graph)

    def gradient(self) -> Array | None:
        return None if self.grad is None else self.grad.numpy()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        shape = self.values().shape
        if set_to_zero and self.grad is not None:
            self.grad = self.holding(np.broadcast_to(np.zeros((), self.dtype), shape))
        else:
            self.grad = None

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
        return (self[index] for index in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        fields = f"shape={self.shape}, dtype={self.dtype}, stop_gradient={self.stop_gradient}"
        if self.array is None:
            return f"Variable({self.name!r}, {fields})"
        indent = " " * len("Tensor(")
        elements = np.array2string(self.array, separator=", ", prefix=indent)
        return f"Tensor({fields},\n{indent}{elements})"

    def __radd__(self, other: float) -> "Tensor":
        return elementwise.add(other, self)

    def __rsub__(self, other: float) -> "Tensor":
        return elementwise.subtract(other, self)

    def __rmul__(self, other: float) -> "Tensor":
        return elementwise.multiply(other, self)

    def __rtruediv__(self, other: float) -> "Tensor":
        return elementwise.divide(other, self)

    def __rpow__(self, other: float) -> "Tensor":
        return elementwise.pow(other, self)

    # `==` gives a tensor, as in Paddle. A tensor is still hashed by its identity.
    __eq__ = equal = elementwise.equal  # type: ignore[assignment]
    __ne__ = elementwise.not_equal  # type: ignore[assignment]
    __hash__ = object.__hash__
    __lt__ = elementwise.less_than
    __le__ = elementwise.less_equal
    __gt__ = elementwise.greater_than
    __ge__ = elementwise.greater_equal

    __abs__ = abs = elementwise.abs
    __add__ = add = elementwise.add
    __mul__ = multiply = elementwise.multiply
    __neg__ = elementwise.neg
    __pow__ = pow = elementwise.pow
    __sub__ = subtract = elementwise.subtract
    __truediv__ = divide = elementwise.divide
    astype = cast = elementwise.cast
    clip = elementwise.clip
    exp = elementwise.exp
    log = elementwise.log
    maximum = elementwise.maximum
    minimum = elementwise.minimum
    scale = elementwise.scale
    sqrt = elementwise.sqrt
    square = elementwise.square
    tanh = elementwise.tanh

    __matmul__ = matmul = reductions.matmul
    argmax = reductions.argmax
    argmin = reductions.argmin
    max = reductions.max
    mean = reductions.mean
    min = reductions.min
    sum = reductions.sum

    __getitem__ = shapes.index
    clone = shapes.clone
    flatten = shapes.flatten
    gather = shapes.gather
    reshape = shapes.reshape
    split = shapes.split
    squeeze = shapes.squeeze
    topk = shapes.topk
    transpose = shapes.transpose
    unsqueeze = shapes.unsqueeze
