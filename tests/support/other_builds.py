"""Builds of the core that this Python cannot load, driven through tests/native/runner.cpp."""

import contextlib
import functools
import os
import platform
import subprocess
import sys
import sysconfig
import time
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from convolt import _core
from convolt.backends.cpu.memory import native_dtype
from convolt.io.system import folder_lock
from tests.support import wine
from tests.support.paths import ROOT

HERE = platform.machine()
# The checks that are left out would watch every lambda's captures in the unrolled kernels, and make
# the build many times as long.
SANITIZE = (
    "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all "
    "-fno-sanitize-address-use-after-scope "
    "-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr"
)
BUILDS = {
    **{
        machine: [f"-DCMAKE_CXX_COMPILER={machine}-linux-gnu-g++"]
        + (machine != HERE) * ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={machine}"]
        for machine in ("aarch64", "x86_64")
    },
    "sanitized": [
        "-DCMAKE_BUILD_TYPE=None",
        f"-DCMAKE_CXX_FLAGS={SANITIZE}",
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dnanobind_DIR={sysconfig.get_path('purelib')}/nanobind/cmake",
    ],
    "wide": [
        "-DCMAKE_CXX_COMPILER=clang++",
        "-DCMAKE_CXX_FLAGS=-DCONVOLT_PORTABLE_AS_AVX512 -Wno-psabi",
    ],
    "windows": [f"--toolchain={ROOT}/cmake/zig.cmake", f"-DZIG_PYTHON={sys.executable}"],
}


class Target(NamedTuple):
    build: str
    cpu: str | None  # QEMU's name for it
    instruction_set: str | None  # None is the fastest that the CPU runs
    marker: str


TARGETS = {
    # CI emulates the other architecture.
    "cortex-a72": Target(
        "aarch64", "cortex-a72", "neon", "slow" if HERE == "aarch64" else "toolchains"
    ),
    # With dot products.
    "cortex-a76": Target("aarch64", "cortex-a76", "neon", "slow"),
    "Haswell": Target("x86_64", "Haswell", "avx2", "toolchains" if HERE == "aarch64" else "slow"),
    # Without AVX, so a wide instruction in shared code would end the run.
    "Nehalem": Target("x86_64", "Nehalem", "portable", "slow"),
    "sanitized": Target("sanitized", None, None, "slow"),
    "clang": Target("wide", None, None, "slow"),
    "clang-wide": Target("wide", None, "portable", "slow"),
}
if HERE == "x86_64":  # Wine emulates no CPU
    TARGETS["windows"] = Target("windows", None, None, "slow")
PARAMETERS = [
    pytest.param(name, marks=getattr(pytest.mark, target.marker))
    for name, target in TARGETS.items()
]


@contextlib.contextmanager
def exclusive(folder):
    """Waits for the other workers of pytest that want the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        with folder_lock(folder) as is_ours:
            if is_ours:
                yield
                return
        time.sleep(1)


@functools.cache
def build(name):
    """The folder of an up-to-date build."""
    folder = ROOT / "build" / name
    options = ["-G", "Ninja", "-DCONVOLT_TEST_RUNNER=ON", *BUILDS[name]]
    with exclusive(folder):
        subprocess.run(["cmake", "-S", ROOT, "-B", folder, *options], check=True)
        subprocess.run(["cmake", "--build", folder], check=True)
    return folder


class Runner:
    def __init__(self, name):
        target = TARGETS[name]
        command = [build(target.build) / "runner"]
        if target.cpu:
            libraries = ["-L", f"/usr/{target.build}-linux-gnu"] if target.build != HERE else []
            command = [f"qemu-{target.build}", "-cpu", target.cpu, *libraries, *command]
        environment = os.environ
        if target.build == "windows":
            command, environment = ["wine", command[0].with_suffix(".exe")], wine.environment()
        inherited = {key: value for key, value in environment.items() if "CONVOLT" not in key}
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=inherited
        )
        fastest = self.process.stdout.readline().decode().split()[0]
        self.instruction_set = target.instruction_set or fastest
        assert not target.cpu or fastest == target.instruction_set

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def run(self, kernel, geometry, activation, x, weight, bias, out, residual=None):
        """Fills `out` and gives the error message, if any. The kernel "c" is the C interface."""
        name, parameter = activation
        settings = geometry.channels_last, native_dtype(out.dtype), _core.Function[name], parameter
        return self.request(kernel, geometry[:6], settings, x, weight, bias, residual, out)

    def request(self, kind, *arguments):
        """The last argument is the array to fill."""
        self.process.stdin.write(encode((kind, self.instruction_set, arguments)))
        self.process.stdin.flush()
        message, out = self.process.stdout.readline(), arguments[-1]
        assert message, f"the runner ended with status {self.process.wait()}"
        out.flat = np.frombuffer(self.process.stdout.read(out.nbytes), out.dtype)
        return message.decode().strip()


def encode(value):
    """A list or an array begins with its length, and a tuple does not."""
    if isinstance(value, tuple | list):
        return b"".join(map(encode, [len(value)] * isinstance(value, list) + [*value]))
    if value is None or isinstance(value, np.ndarray):
        data = b"" if value is None else value.tobytes()
        return b" %d\n" % len(data) + data
    value = value.value if isinstance(value, _core.Function | _core.DType) else value
    return f" {int(value) if isinstance(value, bool) else value}".encode()


def programs_on(build):
    """A context in which maps and resampling run on a `Runner`, unless `build` is only a name."""
    if isinstance(build, str):
        return contextlib.nullcontext()
    return mock.patch.multiple(
        _core,
        Program=_Program,
        MapInstruction=_map_request,
        ResampleInstruction=_resample_request,
        MaxPoolGradientInstruction=_max_pool_gradient_request,
    )


class _Program:
    """Its instructions are functions that make a request, given one that finds an operand."""

    def __init__(self, instructions, runner):
        self.instructions, self.runner = instructions, runner

    def run(self, buffers, *_):
        def find(operand, shape):
            source, offset, dtype, strides = operand
            memory = buffers[source] if isinstance(source, int) else source
            end = offset + 1 + np.dot(np.subtract(shape, 1), strides)
            bits = f"u{np.dtype(dtype.name).itemsize}"
            return dtype, list(strides), memory.reshape(-1).view(bits)[offset:end]

        for request in self.instructions:
            assert self.runner.request(*request(find)) == ""


def _map_request(shape, inputs, out, code, reduction, table):
    def request(find):
        operands = [find(operand, shape) for operand in inputs]
        return "map", list(shape), list(code), reduction, list(table), operands, *find(out, shape)

    return request


def _resampled_shapes(images, channels, rows, columns):
    """The shapes of the part of the input that the tables read, and of the output."""
    read = images, max(rows[1]) + 1, max(columns[1]) + 1, channels
    return read, (images, len(rows[0]) - 1, len(columns[0]) - 1, channels)


def _resample_request(images, channels, rows, columns, x, out, takes_max):
    read, written = _resampled_shapes(images, channels, rows, columns)
    head = "resample", images, channels, rows, columns, takes_max
    return lambda find: (*head, find(x, read), *find(out, written))


def _max_pool_gradient_request(images, channels, height, width, rows, columns, x, gradient, out):
    _, pooled = _resampled_shapes(images, channels, rows, columns)
    whole = images, height, width, channels
    head = "max_pool_gradient", images, channels, rows, columns, height, width
    return lambda find: (*head, find(x, whole), find(gradient, pooled), *find(out, whole))
