import enum
from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

MOST_THREADS: int
SMALLEST_RECYCLED_BLOCK: int

class Activation(enum.Enum):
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

@final
class Packed: ...

@final
class Plan:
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
        activation: Activation,
        parameter: float,
        algorithm: str,
        packs_each_call: bool,
        instruction_set: str,
        /,
    ) -> None: ...
    def pack(self, weight: NDArray[Any], bias: NDArray[Any] | None) -> Packed: ...
    def run(self, packed: Packed, x: NDArray[Any], out: NDArray[Any], /) -> None: ...
    @property
    def packing(self) -> str: ...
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
class Storage:
    def __init__(self, size: int, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def recycled_bytes() -> int: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def cpu_quota(root: str, /) -> int: ...
def cache_sizes() -> tuple[int, int, int]: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
