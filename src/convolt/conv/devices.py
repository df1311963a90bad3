"""Where a call runs, which follows from where its arrays live."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from convolt.ir.geometry import GPU_ALGORITHMS

if TYPE_CHECKING:
    from convolt.backends.cuda import Call

_CUDA_TYPES = 2, 13  # DLPack's numbers for plain and for managed memory


def _device(array: Any) -> str:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return "cpu"
    if getattr(array, "is_cuda", False):  # a tensor of PyTorch, whose answer to DLPack is slow
        return f"cuda:{array.get_device()}"
    kind, number = array.__dlpack_device__()
    return f"cuda:{number}" if kind in _CUDA_TYPES else "cpu"


def check_device(algorithm: str, name: str, device: str) -> None:
    """Raises ValueError unless the GPU backend can run this algorithm on an array's device."""
    on_gpu = device.startswith("cuda")
    # Triton's interpreter takes CPU tensors.
    is_interpreted = algorithm == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    can_run = algorithm in ("auto", *GPU_ALGORITHMS) if on_gpu else is_interpreted
    if not can_run:
        expected = "'auto', 'triton' or 'cudnn'" if on_gpu else "CUDA arrays"
        raise ValueError(
            f"algorithm is {algorithm!r} and {name} is on {device}, expected {expected}"
        )


def gpu_call(algorithm: str, **arrays: Any) -> "Call | None":
    """Returns the GPU backend's call for these arrays, or None if the call is the CPU's."""
    for array in arrays.values():
        if array is not None and (type(array) is not np.ndarray or algorithm in GPU_ALGORITHMS):
            break
    else:
        return None  # the usual case, where a microsecond shows
    (first, device), *others = (
        (name, _device(array)) for name, array in arrays.items() if array is not None
    )
    for name, other in others:
        if other != device:
            raise ValueError(f"{first} is on {device} and {name} on {other}, expected one device")
    if device == "cpu" and algorithm not in GPU_ALGORITHMS:
        return None
    check_device(algorithm, first, device)
    from convolt.backends.cuda import Call

    return Call(algorithm, arrays)
