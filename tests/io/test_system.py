"""What differs by system. The wheel workflow runs this on each of them."""

import os
import subprocess
import sys
import threading

import pytest

import convolt
from convolt.io import system
from convolt.io.files import atomic_write

HOLDER = """
import pathlib, sys
from convolt.io.system import folder_lock
with folder_lock(pathlib.Path(sys.argv[1])) as is_ours:
    print(is_ours, flush=True)
    sys.stdin.read()
"""


def test_a_lock_keeps_others_out_until_its_holder_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        with system.folder_lock(tmp_path) as is_ours:
            assert not is_ours
        holder.kill()
    with system.folder_lock(tmp_path) as is_ours:
        assert is_ours
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path):
    (path := tmp_path / "résumé 模型.bin").write_bytes(b"old")
    with path.open("rb") as reader:
        closing = threading.Timer(0.1, reader.close)
        with atomic_write(path) as file:
            file.write(b"new\n")
            closing.start()
        closing.join()
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"new\n"]


@pytest.mark.parametrize(("later", "survives"), [("pass", False), ("set_alarm(0)", True)])
def test_an_alarm_ends_the_process_unless_it_is_called_off(later, survives):
    code = f"from convolt.io.system import *; set_alarm(1); {later}; time.sleep(1.5); print('on')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode == 0) == ("on\n" * survives, "", survives)


def test_the_machine_is_described_plausibly():
    assert 1 << 28 < system.memory_limit() < 1 << 48
    assert 1 <= len(system.allowed_cpus()) <= os.cpu_count()
    l1, l2, _ = convolt._core.cache_sizes()
    assert 16 << 10 <= l1 <= 256 << 10 <= l2


def test_only_this_module_imports_what_some_system_lacks(fresh_python):
    """As if on Windows, which has neither."""
    imported = fresh_python("""
        import importlib, pkgutil, sys, convolt, convolt.io.system
        sys.modules.update(fcntl=None, resource=None)
        optional = "convolt.backends.cuda", "convolt.gpu", "convolt.torch", "convolt.train.mpi"
        def visit(package):
            for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                if not found.name.startswith(optional) and not found.name.endswith("__main__"):
                    module = importlib.import_module(found.name)
                    if found.ispkg:
                        visit(module)
        visit(convolt)
        print(sum(name.startswith("convolt.") for name in sys.modules))
    """)
    assert int(imported) > 250
