"""What every step has, and the step that calls NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convolt import _core
from convolt.arrays import Array, Shape
from convolt.backends.cpu.buffers import BufferView

Operand = tuple[int | Array, int, int, Shape]
Locate = Callable[[BufferView], Operand]


class Summary(NamedTuple):
    """One step of a plan, for people."""

    name: str
    """The node that it stands for. Others may have been fused into it."""
    operation: str
    algorithm: str
    inputs: tuple[Shape, ...]
    output: Shape
    parameters: int = 0
    flops: int = 0
    """Of convolutions and matrix products, counted as direct summation."""


@dataclass(eq=False, kw_only=True)
class Instruction:
    out: BufferView
    reads: tuple[BufferView, ...]
    overwrites: tuple[BufferView, ...] = ()
    """Inputs whose place the output may take, if nothing needs them afterwards."""
    name: str = field(init=False, default="")

    def summary(self) -> Summary:
        raise NotImplementedError

    def arrays(self) -> list[Array]:
        """Those that it keeps alive."""
        constants = (place.buffer.constant for place in self.reads)
        return [array for array in constants if array is not None]

    def _input_shapes(self) -> tuple[Shape, ...]:
        return tuple(place.shape for place in self.reads if place.buffer.constant is None)


@dataclass(eq=False, kw_only=True)
class NativeInstruction(Instruction):
    def add_to(self, program: _core.Program, locate: Locate) -> None:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class HostCall(Instruction):
    operation: str
    function: Callable[..., Any]
    """Takes the output array, and then the inputs."""

    def summary(self) -> Summary:
        return Summary(self.name, self.operation, "numpy", self._input_shapes(), self.out.shape)
