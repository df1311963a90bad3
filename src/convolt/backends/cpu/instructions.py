"""What every instruction has, and the one that calls NumPy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convolt import _core
from convolt.arrays import Array, Shape
from convolt.backends.cpu.buffers import BufferView
from convolt.ir.shapes import PartialShape

Operand = tuple[int | Array, int, _core.DType, Shape]
"""A view as the core takes it: a buffer's slot or a constant, the offset, dtype and strides."""
Locate = Callable[[BufferView], Operand]


class Summary(NamedTuple):
    """One instruction of a compiled graph, as `Network.explain` lists it."""

    name: str
    """The node that it stands for. Others may have been fused into it."""
    operation: str
    """What it computes, such as `"conv 3x3, relu"`."""
    algorithm: str
    """The kernel that computes it, or `"numpy"` if NumPy does."""
    inputs: tuple[PartialShape, ...]
    """The shapes of its inputs, without the constants. None is what depends on values."""
    output: PartialShape
    """The shape of its result."""
    parameters: int = 0
    """The number of constant weights and biases."""
    flops: int = 0
    """The operations of a convolution or a matrix product, counted as direct summation."""


@dataclass(eq=False, kw_only=True)
class Instruction:
    """Computes one buffer view from others."""

    out: BufferView
    reads: tuple[BufferView, ...]
    overwrites: tuple[BufferView, ...] = ()
    """Inputs whose memory the output may take, if nothing needs them afterwards."""
    name: str = field(init=False, default="")

    def summary(self) -> Summary:
        raise NotImplementedError

    def arrays(self) -> list[Array]:
        """The arrays that it keeps alive."""
        constants = (view.buffer.constant for view in self.reads)
        return [array for array in constants if array is not None]

    def packed_sizes(self) -> dict[Hashable, int]:
        """The bytes of the packed weights that it keeps alive, by their `id`."""
        return {}

    def _input_shapes(self) -> tuple[Shape, ...]:
        return tuple(view.shape for view in self.reads if not view.is_constant)


@dataclass(eq=False, kw_only=True)
class NativeInstruction(Instruction):
    """An instruction that the core runs, without the GIL."""

    def to_native(self, locate: Locate) -> Any:
        """The core's form of it, given the function that finds each view's memory."""
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class HostCall(Instruction):
    """An instruction that leaves the core, to call a Python function on NumPy arrays."""

    operation: str
    function: Callable[..., Any]
    """Takes the output array, and then the inputs."""
    algorithm: str = "numpy"
    """Another name if the function only hands the work to the core."""

    def summary(self) -> Summary:
        return Summary(
            self.name, self.operation, self.algorithm, self._input_shapes(), self.out.shape
        )
