"""The command's exit statuses, `info` and `bench`."""

import subprocess
import sys

import pytest

import convolt
from tests.support.run_command import run


def test_info():
    status, printed = run("info")
    assert status == 0
    assert f"instruction set  {convolt._core.instruction_set()}" in printed


def test_bench(set_threads):
    status, printed = run("bench", "--seconds", 0, "--threads", 1)
    assert status == 0
    assert "threads: 1" in printed
    assert printed.count("NHWC") == printed.count("NCHW") > 3


@pytest.mark.parametrize("arguments", [["filter"], ["nonsense"], ["bench", "--threads", "0"]])
def test_wrong_usage_exits_with_2(arguments):
    assert run(*arguments)[0] == 2


def test_bad_input_is_one_line_on_standard_error(tmp_path):
    name = "no\n[bold]such\x1b[2J.png"
    command = [sys.executable, "-m", "convolt", "filter", name, "--kernel", "blur", "-o", "x.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "convolt: no\\n[bold]such\\x1b[2J.png: No such file or directory\n"
