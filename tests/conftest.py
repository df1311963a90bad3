import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import convolt
from convolt import _core
from tests.support import other_builds
from tests.support.paths import ROOT

# Triton reads this when it is imported. `make gpu` sets it to 0.
os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile(
    "quick",
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", params=_core.instruction_sets())
def isa(request):
    return request.param


@pytest.fixture(scope="module", params=[*_core.instruction_sets(), *other_builds.PARAMETERS])
def any_build(request):
    """An instruction set of this process, or a `other_builds.Runner`."""
    if request.param not in other_builds.TARGETS:
        yield request.param
    else:
        with other_builds.Runner(request.param) as runner:
            yield runner


@pytest.fixture
def set_threads():
    before = convolt.get_num_threads()
    yield convolt.set_num_threads
    convolt.set_num_threads(before)


@pytest.fixture
def fresh_python():
    """Gives the output of code run in a new interpreter, where a crash fails only one test."""

    def run(code, **environment):
        inherited = {key: value for key, value in os.environ.items() if "CONVOLT" not in key}
        inherited |= {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(code)],
            env=inherited | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def no_tf32():
    import torch

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
