"""Wheels as a user gets them: installed without a compiler, and run outside the checkout.

Each runs the tests that the wheel workflow does. Other Pythons come from conda-forge.
"""

import os
import shutil
import subprocess
import sys
import tomllib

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


def linux_wheel(version, folder):
    tools = ROOT / f"build/wheel-{version}"
    settings = f"PYTHON={linux_python(version)}", f"VENV={tools}/venv", f"DIST={folder}"
    with exclusive(tools):
        output_of("make", "-C", ROOT, "wheel", *settings)
    (wheel,) = folder.glob("*.whl")
    return wheel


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
    packages = f"{wheel}[{','.join(EXTRAS)}]", *pinned, *WORKFLOW["test-requires"]
    output_of(programs / "pip", "install", "--only-binary=:all:", *packages, env=no_compiler)
    assert "instruction set" in output_of(programs / "convolt", "info", env=no_compiler)
    run_the_workflows_tests([programs / "python"], tmp_path, no_compiler)


if HERE == "x86_64":  # Wine emulates no CPU

    def test_the_windows_wheel(tmp_path):
        """Windows' own Python builds it, with no compiler but the one that it asks pip for."""
        specification = "--platform", "win-64", f"python={FIRST_WITH_STABLE_ABI}"
        home, environment = conda_environment("python-windows", *specification), wine.environment()
        environment["WINEPATH"] = str(home / "Scripts")
        python = "wine", home / "python.exe"

        def run(*arguments):
            return output_of(*python, *arguments, cwd=ROOT, env=environment)

        # Wine 8 lacks this function, and shutil has another way.
        (home / "Lib/site-packages/wine.pth").write_text("import _winapi; del _winapi.CopyFile2")
        run("-m", "ensurepip")
        # Without isolation the compiler keeps its path, and so its cache.
        run("-m", "pip", "install", *SETTINGS["build-system"]["requires"], "cmake")
        asking = "from scikit_build_core import build; print(*build.get_requires_for_build_wheel())"
        run("-m", "pip", "install", *run("-c", asking).split())
        options = "--no-deps", "--no-build-isolation", "-Cbuild-dir=build/wheel-windows"
        run("-m", "pip", "wheel", *options, "--wheel-dir", tmp_path, ".")
        (wheel,) = tmp_path.glob("*-abi3-win_amd64.whl")
        run("-m", "pip", "install", "--no-deps", "--force-reinstall", wheel)
        run("-m", "pip", "install", f"{wheel}[{','.join(EXTRAS)}]", *WORKFLOW["test-requires"])
        run_the_workflows_tests(python, tmp_path, environment)
