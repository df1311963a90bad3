"""The package as it is installed."""

import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import convolt
from convolt.cli import app
from tests.support.paths import ROOT


def test_importing_loads_only_numpy_and_the_core(fresh_python):
    loaded = fresh_python("""
        import sys, numpy
        before = set(sys.modules)
        import convolt
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """)
    assert set(loaded.split()) <= {"convolt", "numpy"}


def test_the_stub_names_what_the_core_has():
    stub = Path(convolt.__file__).with_name("_core.pyi").read_text()
    declared = set(re.findall(r"^(?:class |def |(?=[A-Z]))(\w+)", stub, re.MULTILINE))
    assert declared == {name for name in vars(convolt._core) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("extra", "missing", "code"),
    [
        ("torch", "torch", "import convolt.torch"),
        ("gpu", "torch", "import convolt.backends.cuda"),
        (
            "gpu",
            "triton",
            "from convolt.backends.cuda.choice import implementation as i; i('triton')",
        ),
        ("tf1", "absl", "import convolt.tf1 as tf; tf.flags.FLAGS"),
        ("plot", "matplotlib", "from convolt.cli.chart import write_chart; write_chart(0, [])"),
    ],
)
def test_a_missing_extra_is_named(fresh_python, extra, missing, code):
    message = fresh_python(f"""
        import sys
        sys.modules["{missing}"] = None
        try:
            {code}
        except ImportError as error:
            print(error)
    """)
    assert message == f"this needs {missing}, which comes with: pip install 'convolt[{extra}]'"
    assert extra in metadata.metadata("convolt").get_all("Provides-Extra")


@pytest.mark.slow
@pytest.mark.parametrize(("source", "compiler"), [("sdist", "g++"), ("git", "clang++")])
def test_an_installed_package_works_outside_the_checkout(tmp_path, source, compiler):
    def run(*command):
        settings = {"cwd": tmp_path, "env": os.environ | {"CXX": compiler}}
        return subprocess.check_output(command, text=True, **settings)

    run(sys.executable, "-m", "venv", "environment")
    programs = tmp_path / "environment/bin"
    if source == "sdist":  # the wheel is built from it
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    run(programs / "pip", "install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    assert convolt.__version__ in run(programs / "convolt", "info")
    assert "3x3" in run(programs / "convolt", "bench", "--seconds", "0.01")
    for command in app.registered_commands:
        assert "Usage" in run(
            programs / "convolt", command.name or command.callback.__name__, "--help"
        )
    assert len(list(tmp_path.glob("environment/lib/*/site-packages/convolt/py.typed"))) == 1


def test_the_demo_writes_its_picture(tmp_path):
    command = [sys.executable, ROOT / "examples/filter_photo.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.endswith(f" ms, on {convolt._core.instruction_set()}\n")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
