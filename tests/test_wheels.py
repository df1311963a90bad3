"""Wheels as a user gets them: installed without a compiler, and run outside the checkout.

Each runs the tests that the wheel workflow does. Other Pythons come from conda-forge.
"""

import contextlib
import os
import shutil
import struct
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.support import wine
from tests.support.other_builds import HERE, exclusive
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PROJECT, WORKFLOW = SETTINGS["project"], SETTINGS["tool"]["cibuildwheel"]
OLDEST, *_, NEWEST = (line.split()[-1] for line in PROJECT["classifiers"] if "Python :: 3." in line)
FIRST_WITH_STABLE_ABI = "3.12"
EXTRAS = WORKFLOW["test-extras"]


def output_of(*command, **options):
    """Through pipes alone, since Python under Wine cannot start with a file as a stream."""
    done = subprocess.run(
        command, input="", capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def conda_environment(name, *specification):
    folder = ROOT / "build" / name
    with exclusive(folder.with_name(f"{name}-lock")):
        if not folder.exists():
            output_of("micromamba", "create", "-qyp", folder, "-c", "conda-forge", *specification)
    return folder


def linux_python(version):
    return conda_environment(f"python-{version}", f"python={version}") / "bin/python"


@contextlib.contextmanager
def wheel_tools(version):
    """Gives the make command for this Python, and the folder of its environment's programs."""
    tools = ROOT / f"build/wheel-{version}"
    make = "make", "-C", ROOT, f"PYTHON={linux_python(version)}", f"VENV={tools}/venv"
    with exclusive(tools):
        output_of(*make, f"{tools}/venv/group-wheel")
        yield make, tools / "venv/bin"


def linux_wheel(version, folder):
    with wheel_tools(version) as (make, _):
        output_of(*make, "wheel", f"DIST={folder}")
    (wheel,) = folder.glob("*.whl")
    return wheel


def cross_wheel(platform, folder, definitions):
    settings = {"build-dir": f"build/wheel-{platform}", "cmake.toolchain-file": "cmake/zig.cmake"}
    for name, value in (definitions | {"ZIG_PYTHON": sys.executable}).items():
        settings[f"cmake.define.{name}"] = value
    options = [f"-C{name}={value}" for name, value in settings.items()]
    with wheel_tools(FIRST_WITH_STABLE_ABI) as (_, programs):
        target = {"_PYTHON_HOST_PLATFORM": platform, "PATH": f"{programs}:{os.environ['PATH']}"}
        command = programs / "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", folder
        output_of(*command, *options, ROOT, env=os.environ | target)
    (wheel,) = folder.glob("*-abi3-*.whl")
    return wheel


def with_test_needs(wheel):
    return f"{wheel}[{','.join(EXTRAS)}]", *WORKFLOW["test-requires"]


def run_the_workflows_tests(python, folder, environment):
    for name in WORKFLOW["test-sources"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    _, *arguments = WORKFLOW["test-command"].split()
    output_of(*python, *arguments, cwd=folder, env=environment)


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_the_linux_wheel(tmp_path, version):
    """The oldest Python gets the lowest versions of all dependencies too."""
    is_oldest = version == OLDEST
    wheel = linux_wheel(OLDEST if is_oldest else FIRST_WITH_STABLE_ABI, tmp_path / "dist")
    assert ("-abi3-manylinux_" in wheel.name) != is_oldest
    if not is_oldest:
        output_of(sys.executable, "-m", "abi3audit", "--strict", wheel)

    extras = PROJECT["optional-dependencies"]
    needed = [*PROJECT["dependencies"], *(one for extra in EXTRAS for one in extras[extra])]
    pinned = [one.replace(">=", "==") for one in needed] if is_oldest else []
    output_of(linux_python(version), "-m", "venv", tmp_path / "environment")
    programs = tmp_path / "environment/bin"
    no_compiler = os.environ | {"PATH": str(programs), "PYTHONPATH": ""}
    packages = *with_test_needs(wheel), *pinned
    output_of(programs / "pip", "install", "--only-binary=:all:", *packages, env=no_compiler)
    assert "instruction set" in output_of(programs / "convolt", "info", env=no_compiler)
    run_the_workflows_tests([programs / "python"], tmp_path, no_compiler)


if HERE == "x86_64":  # Wine emulates no CPU

    def test_the_windows_wheel(tmp_path):
        """It is cross-compiled, since Zig itself does not run under Wine 8."""
        specification = "--platform", "win-64", f"python={FIRST_WITH_STABLE_ABI}"
        home = conda_environment("python-windows", *specification)
        wheel = cross_wheel("win-amd64", tmp_path / "dist", {
            "ZIG_TARGET": "x86_64-windows-gnu",
            "Python_INCLUDE_DIR": home / "include",
            "Python_LIBRARY": home / f"libs/python{FIRST_WITH_STABLE_ABI.replace('.', '')}.lib",
            "Python_SABI_LIBRARY": home / "libs/python3.lib",
            "NB_SUFFIX": ".pyd",
            "NB_SUFFIX_S": ".pyd",
        })  # fmt: skip
        python, environment = ("wine", home / "python.exe"), wine.environment()
        wine.mend_for_python(home)
        output_of(*python, "-m", "ensurepip", env=environment)
        install = *python, "-m", "pip", "install"
        output_of(*install, "--no-deps", "--force-reinstall", wheel, env=environment)
        output_of(*install, *with_test_needs(wheel), env=environment)
        run_the_workflows_tests(python, tmp_path, environment)


def test_the_wheel_for_apple_silicon_builds(tmp_path):
    specification = "--platform", "osx-arm64", f"python={FIRST_WITH_STABLE_ABI}"
    home = conda_environment("python-macos", *specification)
    wheel = cross_wheel("macosx-11.0-arm64", tmp_path, {
        "ZIG_TARGET": "aarch64-macos.11.0",
        "Python_INCLUDE_DIR": home / f"include/python{FIRST_WITH_STABLE_ABI}",
    })  # fmt: skip
    with zipfile.ZipFile(wheel) as archive:
        for name in "_core.abi3.so", "lib/libconvolt.dylib":
            start = struct.unpack_from("<2I", archive.read(f"convolt/{name}"))
            assert start == (0xFEEDFACF, 0x100000C)  # Mach-O, for arm64
