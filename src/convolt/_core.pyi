import enum
from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

MOST_THREADS: int
SMALLEST_RECYCLED_BLOCK: int

class Function(enum.Enum):
    none = 0
    relu = 1
    relu6 = 2
    leaky_relu = 3
    sigmoid = 4
    tanh = 5
    swish = 6
    hard_swish = 7
    mish = 8
    gelu = 9
    elu = 10
    softplus = 11
    absolute = 12
    erf = 13
    exp = 14
    sqrt = 15
    add = 16
    subtract = 17
    multiply = 18
    divide = 19
    maximum = 20
    minimum = 21
    gate = 22

@final
class Packed: ...

@final
class Problem:
    def __init__(
        self,
        images: int,
        channels: int,
        filters: int,
        groups: int,
        rows: Sequence[int],
        columns: Sequence[int],
        itemsize: int,
        channels_last: bool,
        activation: Function,
        parameter: float,
        strides: Sequence[int] | None,
        weight_strides: Sequence[int] | None,
        reverses_taps: bool,
        rival_bytes: int,
        /,
    ) -> None: ...

@final
class Plan:
    def __init__(
        self, problem: Problem, algorithm: str, packs_each_call: bool, instruction_set: str, /
    ) -> None: ...
    def pack(self, weight: NDArray[Any], bias: NDArray[Any] | None) -> Packed: ...
    def run(self, packed: Packed, x: NDArray[Any], out: NDArray[Any], /) -> None: ...
    @property
    def packing(self) -> str: ...
    @property
    def takes_residual(self) -> bool: ...
    @property
    def adds_in_place(self) -> bool: ...
    @property
    def instruction_set(self) -> str: ...
    @property
    def schedule(self) -> str: ...
    @property
    def packed_bytes(self) -> int: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def candidates(self) -> list[tuple[str, str, float, float]]: ...

@final
class GradientPlan:
    def __init__(self, problem: Problem, algorithm: str, instruction_set: str, /) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    # The kernel, its cycles, a task's filters and channels, and the blocks and their parts.
    @property
    def candidates(self) -> list[tuple[str, float, int, int, int, int]]: ...

# A buffer's number or a constant array, then the offset, the item size and the strides.
_Operand = tuple[int | NDArray[Any], int, int, Sequence[int]]
# The start of each output's taps, their cells, and their weights.
_Table = tuple[Sequence[int], Sequence[int], Sequence[float]]

@final
class Program:
    def __init__(self, instruction_set: str = "") -> None: ...
    def add_convolution(
        self,
        plan: Plan,
        packed: Packed | None,
        x: _Operand,
        weight: _Operand | None,
        bias: _Operand | None,
        residual: _Operand | None,
        out: _Operand,
    ) -> None: ...
    def add_weight_gradient(
        self, plan: GradientPlan, x: _Operand, gradient: _Operand, out: _Operand, /
    ) -> None: ...
    def add_map(
        self,
        shape: Sequence[int],
        inputs: Sequence[_Operand],
        out: _Operand,
        code: Sequence[tuple[Function, int, int, int]],
        reduction: Function,
        /,
    ) -> None: ...
    def add_resampling(
        self,
        images: int,
        channels: int,
        rows: _Table,
        columns: _Table,
        x: _Operand,
        out: _Operand,
        largest: bool,
        shares: tuple[_Operand, int, int] | None,
        /,
    ) -> None: ...
    def run(self, buffers: Sequence[object], timed: bool = False) -> list[float]: ...

@final
class Storage:
    def __init__(self, size: int, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def recycled_bytes() -> int: ...
def release_recycled() -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def use_team(parallel: int, thread_number: int, threads: int, /) -> None: ...
def fingerprint(array: NDArray[Any], /) -> int: ...
def cpu_quota(root: str, /) -> int: ...
def cache_sizes() -> tuple[int, int, int]: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
