"""Runs the programs in programs/, and compares what they yield with the real framework's results.

A program is a generator that takes the framework's module. Each `yield` is one case: a name that
is unique within the program, and then one or more values.

    def rounding(tf):
        yield "halves", run(tf, tf.round([0.5, 1.5]))

The results of a file's programs lie beside it in an .npz file, under the keys PROGRAM/CASE/NUMBER,
with the framework's name and version under "recorded_with". To record them, run this from the
repository's root, in an environment that has the real framework:

    python -m tests.support.recordings tensorflow.compat.v1 tests/support/programs/tf1_tensors.py

This file has to run on Python 3.7, the last that Paddle 1.8 runs on.
"""

import importlib
import inspect
import runpy
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("programs")
VERSION_KEY = "recorded_with"
# Relative to the largest element, or to 1 if that is smaller. Other dtypes must be equal.
TOLERANCES = {"float16": 5e-3, "float32": 3e-5, "float64": 1e-10}


def numbers(*shape, dtype=np.float32, seed=0):
    """Normal random numbers, from the one generator whose sequence NumPy promises to keep."""
    return np.random.RandomState(seed).standard_normal(shape).astype(dtype)


def raises(kind, function, *arguments, **named):
    """Whether the call raises this kind of error."""
    try:
        function(*arguments, **named)
    except kind:
        return True
    return False


def programs(path):
    """A file's programs by name, each with `isolated`, the file's context for running one."""
    members = runpy.run_path(str(path))
    return {
        name: (program, members["isolated"])
        for name, program in members.items()
        if inspect.isgeneratorfunction(program) and not name.startswith("_")
    }


def _holds_array(value):
    if isinstance(value, (list, tuple)):
        return any(map(_holds_array, value))
    return isinstance(value, (np.ndarray, np.generic))


def _arrays(value):
    """The arrays in nested lists. Any other value becomes an array that holds its text."""
    if not _holds_array(value):
        return [np.array(repr(value))]
    if isinstance(value, (list, tuple)):
        return [array for item in value for array in _arrays(item)]
    return [np.array(repr(value) if value.dtype.kind == "O" else value)]


def run_cases(program, isolated, module):
    """Runs a program, and returns the arrays of each case by name."""
    cases = {}
    with isolated(module):
        for case in program(module):
            if not (isinstance(case, tuple) and len(case) > 1 and isinstance(case[0], str)):
                raise TypeError(f"{program.__name__} yields {case!r}, expected a name and values")
            name, values = case[0], case[1:]
            if name in cases:
                raise ValueError(f"{program.__name__} has two cases named {name!r}")
            cases[name] = _arrays(values[0] if len(values) == 1 else values)
    return cases


def write_recording(path, version, cases_by_program):
    """Stores the cases of all programs of the file at `path`."""
    arrays = {VERSION_KEY: np.array(version)}
    for program, cases in cases_by_program.items():
        for case, values in cases.items():
            for number, array in enumerate(values):
                arrays[f"{program}/{case}/{number}"] = array
    np.savez_compressed(path.with_suffix(".npz"), **arrays)


def read_recording(path, program):
    """Returns the framework's version, and the recorded arrays of each of a program's cases."""
    cases, prefix = {}, f"{program}/"
    with np.load(path.with_suffix(".npz")) as file:
        for key in file:
            if key.startswith(prefix):
                case = key[len(prefix) :].rpartition("/")[0]
                cases.setdefault(case, []).append(file[key])
        return str(file[VERSION_KEY]), cases


def differences(path, program, module):
    """Runs one program of a file on `module`, and describes each case that is not as recorded."""
    with np.load(path.with_suffix(".npz")) as file:
        if VERSION_KEY not in file:
            return _positional_differences(file, program, *programs(path)[program], module)
    version, recorded = read_recording(path, program)
    computed = run_cases(*programs(path)[program], module)
    found = [f"{case}: recorded, but not yielded" for case in recorded if case not in computed]
    for case, arrays in computed.items():
        expected = recorded.get(case)
        if expected is None:
            found.append(f"{case}: not recorded")
        elif len(arrays) != len(expected):
            found.append(f"{case}: {len(arrays)} values, but {version} gave {len(expected)}")
        else:
            found += [
                f"{case}: value {number} is {array!r}, but {version} gave {expected[number]!r}"
                for number, array in enumerate(arrays)
                if not _agree(array, expected[number])
            ]
    return found


def _positional_differences(file, name, program, isolated, module):
    """Compares with a recording of the old form, whose cases have no names."""
    with isolated(module):
        got = [array for value in program(module) for array in _arrays(value)]
    wanted = [file[key] for key in file if key.rpartition(".")[0] == name]
    if len(got) != len(wanted):
        return [f"{len(got)} results, expected {len(wanted)}"]
    return [
        f"got {x!r}, expected {wanted[i]!r}" for i, x in enumerate(got) if not _agree(x, wanted[i])
    ]


def _agree(got, want):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    limit = TOLERANCES[want.dtype.name] * np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, 0, limit, equal_nan=True)


def every_program(prefix):
    """The path and the name of each program in the files PREFIX_*.py, as parameters for a test."""
    return [
        (path, name) for path in sorted(FOLDER.glob(f"{prefix}_*.py")) for name in programs(path)
    ]


def label(value):
    """A parameter of `every_program`, as it appears in the name of a test."""
    return getattr(value, "stem", value)


def record(module_name, paths):
    """Runs the files' programs on the real framework, and stores the results."""
    package = module_name.partition(".")[0]
    if package == "convolt":
        raise ValueError("a recording must come from the original framework, never from convolt")
    module = importlib.import_module(module_name)
    version = f"{package} {importlib.import_module(package).__version__}"
    for path in map(Path, paths):
        cases = {name: run_cases(*pair, module) for name, pair in programs(path).items()}
        write_recording(path, version, cases)


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2:])
