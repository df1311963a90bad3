"""Places. They are hints: everything runs on the CPU."""

import functools
import warnings
from dataclasses import dataclass

from convolt.arguments import one_of, whole_number

__all__ = ["CPUPlace", "CUDAPlace", "get_device", "is_compiled_with_cuda", "set_device"]


@dataclass(frozen=True)
class CPUPlace:
    pass


@dataclass(frozen=True)
class CUDAPlace:
    index: int

    def __post_init__(self) -> None:
        whole_number("the device's number", self.index, minimum=0)
        _warn_once()


@functools.cache
def _warn_once() -> None:
    warnings.warn("a GPU is asked for, but convolt runs the graph on the CPU", stacklevel=4)


def checked_place(place: object) -> CPUPlace | CUDAPlace:
    if isinstance(place, str):
        kind, _, index = place.lower().partition(":")
        is_cpu = one_of("the device", kind, ("cpu", "gpu")) == "cpu"
        return CPUPlace() if is_cpu else CUDAPlace(int(index or 0))
    if not isinstance(place, CPUPlace | CUDAPlace | None):
        raise TypeError(f"place is {place!r}, expected a CPUPlace or a CUDAPlace")
    return place or CPUPlace()


def set_device(device: str) -> CPUPlace | CUDAPlace:
    return checked_place(device)


def get_device() -> str:
    return "cpu"


def is_compiled_with_cuda() -> bool:
    return False


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    return [CPUPlace()] * (device_count or 1)
