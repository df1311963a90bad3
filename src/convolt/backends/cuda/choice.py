"""Which implementation serves a call. Under "auto" the geometry decides, and never a clock."""

import functools
import importlib
from typing import Any, Literal

import torch

from convolt.backends.cuda.exchange import dtype_name, uses_tf32
from convolt.errors import needs_extra
from convolt.ir.geometry import Geometry

Pass = Literal["forward", "transpose", "weight_gradient"]


@functools.cache
def implementation(name: str) -> Any:
    """The module of "triton" or "cudnn"."""
    with needs_extra("gpu"):
        return importlib.import_module(f"convolt.backends.cuda.{name}")


def choose(
    algorithm: str, kind_of_pass: Pass, geometry: Geometry, dtype: torch.dtype, device: int
) -> str:
    """The name of the implementation. `geometry` is that of the forward pass."""
    if algorithm != "auto":
        return algorithm
    wins = triton_wins(kind_of_pass, geometry, dtype_name(dtype), uses_tf32(dtype))
    return "triton" if wins and can_run_triton(device) else "cudnn"


def triton_wins(kind_of_pass: Pass, geometry: Geometry, dtype: str, tf32: bool) -> bool:
    return False


@functools.cache
def can_run_triton(device: int) -> bool:
    """It needs a GPU from Ampere on, its package, and a C compiler with Python's headers."""
    if device < 0 or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except Exception:  # that call compiles a C module, which fails in many ways
        return False
    return True
