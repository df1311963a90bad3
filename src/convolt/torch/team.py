"""Runs convolt's work on PyTorch's own threads.

Those spin for a while after each of PyTorch's ops, and would take the cores from a second pool.
"""

import ctypes
import functools

import torch

from convolt import _core


@functools.cache
def _entry_points() -> tuple[int, int] | None:
    """Of the OpenMP runtime that PyTorch was linked with, if any."""
    library = ctypes.CDLL(torch._C.__file__)
    if not hasattr(library, "GOMP_parallel"):
        return None
    parallel, thread_number = (
        ctypes.cast(function, ctypes.c_void_p).value or 0
        for function in (library.GOMP_parallel, library.omp_get_thread_num)
    )
    return parallel, thread_number


class OnTorchThreads:
    def __enter__(self) -> None:
        if functions := _entry_points():
            _core.use_team(*functions, torch.get_num_threads())

    def __exit__(self, *_: object) -> None:
        _core.use_team(0, 0, 0)
