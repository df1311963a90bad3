"""The machine's two limits: multiply-adds, and memory traffic."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from convolt import _core

FLAGS = {"avx512": "-mavx512f -mavx512dq -mfma -mf16c", "avx2": "-mavx2 -mfma -mf16c"}


def _best_rate(work: Callable[[int], float], threads: int) -> float:
    """Each thread calls `work`, which says how much it did. The best total per second."""
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(7):
            start = time.perf_counter()
            rates.append(sum(pool.map(work, range(threads))) / (time.perf_counter() - start))
    return max(rates)


def peak_flops(threads: int) -> float:
    """float32 operations per second, on the instruction set that convolt uses."""
    here, name = Path(__file__).parent, _core.instruction_set()
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", "-shared", "-fPIC"]
        command += [*FLAGS.get(name, "").split(), f'-DCONVOLT_SIMD_HEADER="simd/{name}.h"']
        command += [f"-I{here.parent}/native", f"{here}/peak.cpp", "-o", f"{folder}/peak.so"]
        subprocess.run(command, check=True)
        run = ctypes.CDLL(f"{folder}/peak.so").multiply_adds
    run.restype = ctypes.c_double
    arguments = ctypes.c_long(20_000_000), ctypes.c_float(0.5)
    return _best_rate(lambda _: run(*arguments, ctypes.byref(ctypes.c_float())), threads)


def bandwidth(footprint: int, threads: int) -> float:
    """Bytes read and written per second, by copies that together span `footprint` bytes."""
    pairs = np.ones((threads, 2, footprint // threads // 2), np.uint8)
    repeats = 1 + 400_000_000 // footprint

    def copy(thread: int) -> float:
        source, target = pairs[thread]
        for _ in range(repeats):
            np.copyto(target, source)
        return repeats * 2.0 * source.size

    return _best_rate(copy, threads)
