"""Builds of the core that this Python cannot load, driven through tests/native/runner.cpp."""

import fcntl
import functools
import os
import platform
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

from convolt import _core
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
    "sanitized": ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={SANITIZE}"],
    "wide": [
        "-DCMAKE_CXX_COMPILER=clang++",
        "-DCMAKE_CXX_FLAGS=-DCONVOLT_PORTABLE_AS_AVX512 -Wno-psabi",
    ],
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
    "Haswell": Target("x86_64", "Haswell", "avx2", "toolchains" if HERE == "aarch64" else "slow"),
    # Without AVX, so a wide instruction in shared code would end the run.
    "Nehalem": Target("x86_64", "Nehalem", "portable", "slow"),
    "sanitized": Target("sanitized", None, None, "slow"),
    "clang": Target("wide", None, None, "slow"),
    "clang-wide": Target("wide", None, "portable", "slow"),
}
PARAMETERS = [
    pytest.param(name, marks=getattr(pytest.mark, target.marker))
    for name, target in TARGETS.items()
]


@functools.cache
def build(name):
    """The folder of an up-to-date build."""
    folder = ROOT / "build" / name
    options = ["-G", "Ninja", "-DCONVOLT_TEST_RUNNER=ON", *BUILDS[name]]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other workers of pytest want the same build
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
        inherited = {key: value for key, value in os.environ.items() if "CONVOLT" not in key}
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
        settings = geometry.channels_last, out.itemsize, _core.Function[name], parameter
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
    value = value.value if isinstance(value, _core.Function) else value
    return f" {int(value) if isinstance(value, bool) else value}".encode()


class Program:
    """Stands in for the core's, as far as maps and resampling go."""

    def __init__(self, runner):
        self.runner, self.steps = runner, []

    def add_map(self, shape, inputs, out, code, reduction):
        def request(find):
            operands = [find(operand, shape) for operand in inputs]
            return "map", list(shape), code, reduction, operands, *find(out, shape)

        self.steps.append(request)

    def add_resampling(self, images, channels, rows, columns, x, out, largest, shares):
        tables = tuple(
            (starts, [(cell * step, weight) for cell, weight in zip(cells, weights, strict=True)])
            for (starts, cells, weights), step in zip((rows, columns), x[3][1:3], strict=True)
        )
        read = images, max(rows[1]) + 1, max(columns[1]) + 1, channels
        written = images, len(rows[0]) - 1, len(columns[0]) - 1, channels
        head = "resample", images, channels, largest, tables, shares is not None

        def request(find):
            if shares is None:
                return *head, find(x, read), *find(out, written)
            place, *size = shares
            back = find(place, (images, *size, channels))
            return *head, find(x, read), find(out, written), *size, *back

        self.steps.append(request)

    def run(self, buffers, _timed):
        def find(operand, shape):
            source, offset, itemsize, strides = operand
            memory = buffers[source] if isinstance(source, int) else source
            end = offset + 1 + np.dot(np.subtract(shape, 1), strides)
            return itemsize, list(strides), memory.reshape(-1).view(f"u{itemsize}")[offset:end]

        for request in self.steps:
            assert self.runner.request(*request(find)) == ""
