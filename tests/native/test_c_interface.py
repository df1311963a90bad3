"""The C library and header that the Python package carries."""

import ctypes
import itertools
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convolt
from tests.support import reference
from tests.support.paths import ROOT
from tests.support.reference import assert_close, normal
from tests.support.run_command import run

PACKAGE = Path(convolt._core.__file__).parent
LIBRARY = ctypes.CDLL(PACKAGE / "lib/libconvolt.so")
LIBRARY.convolt_last_error.restype = ctypes.c_char_p
EXAMPLE = ROOT / "examples/kml_example.c"
EXAMPLE_OUTPUT = "474 519 564 609\n744 789 834 879\n1014 1059 1104 1149\n1284 1329 1374 1419\n"
NAMES = [
    f"conv{rank}d{variant}_{suffix}"
    for rank, variant, suffix in itertools.product(
        (1, 2), ("", "_direct", "_gemm", "_fft", "_winograd"), ("fp32", "fp16")
    )
]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def call(name, *arguments):
    """The error message, or None."""
    pointers = [a.ctypes if isinstance(a, np.ndarray) else a for a in arguments]
    getattr(LIBRARY, name)(*pointers)
    message = LIBRARY.convolt_last_error()
    return message and message.decode()


@pytest.mark.parametrize("taps", [(3, 2), (1, 1), (6, 7)])  # Winograd serves only the first
@pytest.mark.parametrize("name", NAMES)
def test_every_function(name, taps):
    dtype = np.float32 if name.endswith("32") else np.float16
    axes = slice(2 - int(name[4]), 2)
    stride = (1, 1) if "winograd" in name else (2, 3)
    dilation = (1, 1) if "winograd" in name or "fft" in name else (3, 2)
    size, padding = (25, 33), (2, 1)
    if name.startswith("conv1d"):
        size, taps, padding = (1, 33), (1, taps[1]), (0, 1)
    x, weight = normal(2, 5, *size, dtype=dtype), normal(7, 5, *taps, dtype=dtype)
    options = [
        *(() if "winograd" in name else stride[axes]),
        *padding[axes],
        *(() if "winograd" in name or "fft" in name else dilation[axes]),
    ]
    for bias in (None, normal(7, dtype=dtype)):
        want = reference.conv2d(x, weight, bias, stride=stride, padding=padding, dilation=dilation)
        out = np.full(want.shape, np.nan, dtype)
        assert call(name, x, 2, 5, *size[axes], weight, *taps[axes], *options, bias, out, 7) is None
        assert_close(out, want, dtype)


@pytest.mark.parametrize(
    ("variant", "options"),
    [("", [1] * 6), ("_direct", [1] * 6), ("_fft", [1] * 4), ("_winograd", [1] * 2)],
)
def test_the_same_bits_as_python_even_in_place(variant, options):
    x, weight = normal(1, 32, 30, 30), normal(32, 32, 3, 3)
    want = convolt.conv2d(x, weight, padding=1, algorithm=variant[1:] or "auto")
    assert (
        call(f"conv2d{variant}_fp32", x, 1, 32, 30, 30, weight, 3, 3, *options, None, x, 32) is None
    )
    assert x.tobytes() == want.tobytes()


def good_arguments():
    x, weight, out = normal(36), normal(9), np.zeros(16, np.float32)
    return [x, 1, 1, 6, 6, weight, 3, 3, 1, 1, 0, 0, 1, 1, None, out, 1]


MOST = 2**31 - 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({0: None}, "input is NULL"),
        ({5: None}, "kernel is NULL"),
        ({15: None}, "output is NULL"),
        *[
            ({index: 0}, "is 0, expected at least 1")
            for index in (1, 2, 3, 4, 6, 7, 8, 9, 12, 13, 16)
        ],
        ({4: -6}, "input width is -6"),
        ({11: -1}, "padding is -1, expected at least 0"),
        ({6: 7}, "the kernel spans 7 elements, but the padded input's height is only 6"),
        ({13: MOST}, "the kernel spans 4294967295 elements"),
        ({1: MOST, 2: MOST, 3: MOST}, "too large to address"),
        ({10: MOST, 11: MOST}, "too large to address"),
        ({1: 2**24, 2: 2**24}, "too large to address"),
        ({2: 2**16, 16: 2**24}, "out of memory"),
    ],
)
def test_a_bad_call_is_reported_and_writes_nothing(changes, message):
    good = good_arguments()
    bad = [changes.get(index, value) for index, value in enumerate(good)]
    assert message in call("conv2d_fp32", *bad)
    assert not good[15].any()
    assert call("conv2d_fp32", *good) is None


def test_each_thread_has_its_own_error():
    assert call("conv2d_fp32", None, *good_arguments()[1:])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call, "conv2d_fp32", *good_arguments()).result() is None
    assert LIBRARY.convolt_last_error() == b"input is NULL"


@pytest.mark.parametrize("file", ["libconvolt.so", "libkconv.so"])
def test_the_library_exports_only_its_names_and_needs_no_python(file):
    symbols = output_of("nm", "--dynamic", PACKAGE / "lib" / file)
    defined = re.findall(r"^\w+ \w (.*)$", symbols, re.MULTILINE)
    assert sorted(defined) == sorted([*NAMES, "convolt_last_error"])
    assert not re.search(r" _?Py", symbols)


@pytest.mark.parametrize("library", ["-lconvolt", "-lkconv"])
def test_the_example_runs_with_no_environment(tmp_path, library):
    flags = run("config", "--cflags", "--libs")[1].replace("-lconvolt", library).split()
    output_of("cc", EXAMPLE, "-o", tmp_path / "example", *flags)
    assert output_of(tmp_path / "example", env={}) == EXAMPLE_OUTPUT


@pytest.mark.toolchains
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_the_header_is_clean_and_halves_are_usable(tmp_path, compiler, language):
    # Every half goes through the library and back, and is then scaled as a float and as a double.
    source = """
        #include <conv.h>
        #include <stdio.h>
        int main(void) {
          static __fp16 input[65536], output[65536];
          __fp16 one = 1.0f;
          int i;
          if (fread(input, 2, 65536, stdin) != 65536) return 1;
          conv1d_fp16(input, 1, 1, 65536, &one, 1, 1, 0, 1, 0, output, 1);
          for (i = 0; i < 65536; ++i) {
            input[i] = (__fp16)((float)output[i] * 1.5f);
            output[i] = (__fp16)((double)output[i] * 0.3);
          }
          return fwrite(input, 2, 65536, stdout) + fwrite(output, 2, 65536, stdout) != 131072;
        }
    """
    flags = [*language.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "-"]
    flags += run("config", "--cflags", "--libs")[1].split()
    output_of(compiler, *flags, "-o", tmp_path / "halves", input=source.strip() + "\n")
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    printed = subprocess.check_output(tmp_path / "halves", input=every.tobytes())
    with np.errstate(all="ignore"):
        want = np.outer([1.5, 0.3], every).astype(np.float16)
    np.testing.assert_array_equal(np.frombuffer(printed, np.float16), want.ravel())
