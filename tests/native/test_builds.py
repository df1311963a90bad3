"""What only a separate build can show. test_kernels.py checks the results of the same builds."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from convolt import _core
from convolt.ir.geometry import Dimension, Geometry
from tests.native.test_c_interface import EXAMPLE, EXAMPLE_OUTPUT, output_of
from tests.support import other_builds, wine
from tests.support.chosen_kernels import convolve
from tests.support.other_builds import HERE, ROOT
from tests.support.reference import assert_close, conv2d, normal

OTHER = "x86_64" if HERE == "aarch64" else "aarch64"


@pytest.mark.parametrize("target", other_builds.PARAMETERS)
def test_the_c_interface(target):
    with other_builds.Runner(target) as runner:
        for dtype in (np.float16, np.float32):
            arrays = [
                normal(*shape, dtype=dtype) for shape in [(2, 24, 20, 21), (9, 24, 3, 3), (9,)]
            ]
            options = {"padding": (1, 2), "dilation": (2, 1)}
            assert_close(
                convolve("c", runner, *arrays, **options), conv2d(*arrays, **options), dtype
            )

        most, one = 2**31 - 1, np.ones(1, np.float32)
        for sizes, message in [
            ((most, 1, 1, 1, most, most), "too large"),
            ((1, most, 1, most, most, most), "too large"),
            ((-most - 1, 1, 1, 1, 0, 0), "expected at least 1"),
        ]:
            geometry = Geometry(most, most, most, 1, Dimension(*sizes), Dimension(*sizes), False)
            assert message in runner.run("c", geometry, ("none", 0), one, one, None, one)


@pytest.mark.parametrize(
    "machine",
    [pytest.param(OTHER, marks=pytest.mark.toolchains), pytest.param(HERE, marks=pytest.mark.slow)],
)
def test_kernels_export_only_their_table(machine):
    # Anything else might be the copy that the linker keeps for a CPU that cannot run it.
    objects = list(other_builds.build(machine).glob("CMakeFiles/kernels_*/**/*.o"))
    assert len(objects) == {"x86_64": 8, "aarch64": 5}[machine]
    for path in objects:
        symbols = output_of("nm", "--demangle", "--extern-only", "--defined-only", path)
        assert re.fullmatch(
            r"\w+ [DR] convolt::(avx512|avx2|neon|portable)(_dot)?(_integers)?\n", symbols
        )


@pytest.mark.slow
def test_x86_multiplies_bytes_only_with_the_instruction_that_cannot_saturate():
    for path in other_builds.build("x86_64").glob("CMakeFiles/kernels_avx*_integers.dir/**/*.o"):
        listing = output_of("x86_64-linux-gnu-objdump", "-d", "--no-show-raw-insn", path)
        products = set(re.findall(r"\bvp(?:madd|dp)\w+", listing))
        has_dot_products = "_dot_" in str(path)
        assert products == ({"vpdpbusd", "vpdpwssd"} if has_dot_products else {"vpmaddwd"})
        # A CPU with AVX-VNNI may have no AVX-512, whose encoding is the default.
        if "avx2_dot" in str(path):
            assert listing.count("{vex} vpdp") == listing.count("vpdp")


def innermost_loops(function):
    lines = re.findall(r"^ *(\w+):\t(.*)$", function, re.MULTILINE)
    spans = [
        (int(jump[1], 16), int(address, 16))
        for address, text in lines
        if (jump := re.match(r"(?:b\.|[ct]bn?z).*?(\w+) <", text))
    ]
    loops = [(start, end) for start, end in spans if start < end]
    for start, end in loops:
        if not any(start <= a and b <= end and (a, b) != (start, end) for a, b in loops):
            yield [text for address, text in lines if start <= int(address, 16) <= end]


@pytest.mark.toolchains
def test_neon_tiles_multiply_by_lane_and_keep_their_sums_in_registers():
    (path,) = other_builds.build("aarch64").glob("CMakeFiles/kernels_neon.dir/**/*.o")
    listing = output_of("aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", path)
    checked = 0
    for function in listing.split("\n\n"):
        tile = re.match(r".*_tiles<\w+, \(convolt::Lanes\)(\d)", function)
        for loop in innermost_loops(function) if tile else []:
            products = [text for text in loop if text.startswith("fmla")]
            if products and "ret" not in loop:  # a jump back to the exit is no loop
                checked += 1
                assert not [text for text in loop if re.search(r"\b[qds]\d+, \[(sp|x29)", text)]
                # Lanes of channels multiply vector by vector.
                assert tile[1] == "1" or all(text.endswith("[0]") for text in products)
    assert checked > 100


@pytest.mark.slow
def test_cmake_installs_a_package_and_a_pkg_config_file(tmp_path):
    prefix, program = tmp_path / "prefix", tmp_path / "example"
    output_of("cmake", "--install", other_builds.build(HERE), "--prefix", prefix)
    (description,) = prefix.glob("**/convolt.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", description).split()
    output_of("cc", EXAMPLE, "-o", program, *flags, f"-Wl,-rpath,{description.parents[1]}")
    assert output_of(program) == EXAMPLE_OUTPUT

    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(example C)
        find_package(convolt 0.1 REQUIRED)
        add_executable(example "{EXAMPLE}")
        target_link_libraries(example convolt::convolt)
    """)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/example") == EXAMPLE_OUTPUT


def stress_report():
    """What pool_stress.cpp prints if all is well, with this machine as Linux describes it."""
    l1, l2, _ = _core.cache_sizes()
    cpus = min(len(os.sched_getaffinity(0)), _core.cpu_quota("") or _core.MAX_THREADS)
    return f"{cpus} CPUs, L1 {l1}, L2 {l2}\n0 wrong, workers helped\n"


@pytest.mark.slow
def test_the_pool_has_no_data_race(tmp_path):
    platform = (ROOT / "native/platform").glob("*.cpp")
    sources = [path for path in platform if path.stem not in ("macos", "windows")]
    flags = ["-std=c++20", "-O1", "-g", "-fsanitize=thread", "-pthread", f"-I{ROOT}/native"]
    program = tmp_path / "stress"
    output_of("g++", *flags, ROOT / "tests/native/pool_stress.cpp", *sources, "-o", program)
    # Older ThreadSanitizers cannot map their shadow under the address randomisation of new kernels.
    command = ["setarch", "--addr-no-randomize", program]
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    printed = subprocess.check_output(command, env=environment, text=True, timeout=600)
    assert printed == stress_report()


if "windows" in other_builds.TARGETS:

    @pytest.mark.slow
    def test_the_pool_on_windows():
        command = ["wine", other_builds.build("windows") / "pool_stress.exe"]
        printed = subprocess.check_output(command, env=wine.environment(), text=True, timeout=600)
        # Wine does not tell of a control group's quota, so the number of CPUs may differ.
        assert printed.partition(",")[2] == stress_report().partition(",")[2]


# Python imports the sanitized module in place of the installed one, and then runs pytest.
WITH_SANITIZED_CORE = """
import importlib.util, sys, pytest
spec = importlib.util.spec_from_file_location("convolt._core", sys.argv[1])
core = sys.modules["convolt._core"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(core)
import convolt
convolt._core = core
sys.exit(pytest.main(sys.argv[2:]))
"""


@pytest.mark.slow
def test_the_bindings_the_filters_and_the_routines_under_sanitizers():
    """The runner has no requests for these."""
    (module,) = other_builds.build("sanitized").glob("_core.*so")
    runtimes = (output_of("g++", f"-print-file-name=lib{one}.so") for one in ("asan", "stdc++"))
    environment = os.environ | {
        "LD_PRELOAD": " ".join(map(str.strip, runtimes)),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python frees little at exit
    }
    tests = "tests/filters", "tests/vision", "tests/onnx/test_more_operators.py"
    command = [sys.executable, "-c", WITH_SANITIZED_CORE, module, "-q", "--capture=sys", *tests]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
