"""Runs the programs in programs/, and compares what they yield with the real framework's results.

A program takes the framework's module. To record a file's programs, in an environment that has
the real one:

    python tests/support/recordings.py tensorflow.compat.v1 tests/support/programs/tf1_tensors.py

Recording has to work on Python 3.7, the last that Paddle 1.8 runs on.
"""

import importlib
import inspect
import runpy
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("programs")
# Of the largest cell, or of 1 if that is smaller. Other dtypes must be equal.
TOLERANCES = {"float16": 5e-3, "float32": 3e-5, "float64": 1e-10}


def numbers(*shape, dtype=np.float32, seed=0):
    """From the one generator whose numbers NumPy promises to keep."""
    return np.random.RandomState(seed).standard_normal(shape).astype(dtype)


def raises(kind, function, *arguments, **named):
    try:
        function(*arguments, **named)
    except kind:
        return True
    return False


def programs(path):
    """By name. `isolated` is the file's context for one program."""
    found = runpy.run_path(str(path))
    return {
        name: (program, found["isolated"])
        for name, program in found.items()
        if inspect.isgeneratorfunction(program) and not name.startswith("_")
    }


def _arrays(value):
    if isinstance(value, (list, tuple)) and _holds_array(value):
        return [array for item in value for array in _arrays(item)]
    if _holds_array(value) and value.dtype.kind != "O":
        return [np.array(value)]
    return [np.array(repr(value))]


def _holds_array(value):
    nested = isinstance(value, (list, tuple)) and any(map(_holds_array, value))
    return nested or isinstance(value, (np.ndarray, np.generic))


def results(program, isolated, module):
    """Each array with the line that yielded it. Other values become their text."""
    with isolated(module):
        running = program(module)
        return [(running.gi_frame.f_lineno, one) for value in running for one in _arrays(value)]


def differences(path, name, module):
    got = results(*programs(path)[name], module)
    with np.load(path.with_suffix(".npz")) as file:
        wanted = [file[key] for key in file if key.rpartition(".")[0] == name]
    found = [
        f"{path.name}:{line}: got {array!r}, expected {want!r}"
        for (line, array), want in zip(got, wanted, strict=False)
        if not _agree(array, want)
    ]
    return found + [f"{len(got)} results, expected {len(wanted)}"] * (len(got) != len(wanted))


def _agree(got, want):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    limit = TOLERANCES[want.dtype.name] * np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, 0, limit, equal_nan=True)


def every_program(prefix):
    return [
        (path, name) for path in sorted(FOLDER.glob(f"{prefix}_*.py")) for name in programs(path)
    ]


def label(value):
    """For the name of a test."""
    return getattr(value, "stem", value)


if __name__ == "__main__":
    real = importlib.import_module(sys.argv[1])
    for source in map(Path, sys.argv[2:]):
        arrays = {
            f"{name}.{index}": array
            for name, pair in programs(source).items()
            for index, (_, array) in enumerate(results(*pair, real))
        }
        np.savez_compressed(source.with_suffix(".npz"), **arrays)
