"""The package as it is installed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import convolt

ROOT = Path(__file__).parents[1]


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
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_pages_run_and_link_to_real_files(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, scope = page.read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, scope)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_works_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "environment")
    programs = tmp_path / "environment/bin"
    run(programs / "pip", "install", *tmp_path.glob("*.whl"))
    assert convolt.__version__ in run(programs / "convolt", "info").stdout
    assert len(list(tmp_path.glob("environment/lib/*/site-packages/convolt/py.typed"))) == 1


def test_the_demo_writes_its_picture(tmp_path):
    command = [sys.executable, ROOT / "examples/filter_photo.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.endswith(f" ms, on {convolt._core.instruction_set()}\n")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
