"""Signals during a long call. A timer's signal stands for Ctrl-C, with the same handler."""

import signal
import threading

import numpy as np
import pytest

import convolt
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.sources import placeholder
from convolt.ir.windows import Window
from convolt.runtime.executor import Executor
from tests.support.reference import assert_close, normal

# Each call would take minutes. The CPU-time limit ends a process that ignores the signal.
SETUP = """
import resource, signal, numpy as np, convolt
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.sources import placeholder
from convolt.ir.windows import Window
from convolt.runtime.executor import Executor
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
signal.signal(signal.SIGALRM, signal.default_int_handler)
ones = lambda *shape: np.ones(shape, np.float32)
def interrupt(call):
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")
    assert (convolt.conv2d(ones(2, 8, 99, 99), ones(8, 8, 1, 1)) == 8).all()
image, kernel = ones(1, 1, 4000, 4000), ones(1, 1, 801, 801)
"""


@pytest.mark.parametrize("threads", ["1", "3"])
def test_every_long_call_ends(fresh_python, threads):
    code = """
direct = {"algorithm": "direct"}
interrupt(lambda: convolt.conv2d(image, kernel, **direct))
interrupt(lambda: convolt.conv2d_transpose(image, kernel, **direct))
interrupt(lambda: convolt.conv2d_grad_weight(image, ones(1, 1, 3200, 3200), kernel.shape))
x, executor = placeholder(np.float32, image.shape), Executor()
pooled = Pool("max", (200, 200), Window())(x)
executor.prepare([pooled], {x: image})  # so that the signal does not come during the planning
interrupt(lambda: executor.run([pooled], {x: image}))
"""
    assert fresh_python(SETUP + code, CONVOLT_NUM_THREADS=threads).split() == ["interrupted"] * 4


def test_a_call_on_pytorchs_threads_ends(fresh_python):
    code = """
import torch, convolt.torch
torch.set_num_threads(3)
weight = torch.ones(1, 1, 701, 701, requires_grad=True)
y = convolt.torch.conv2d(torch.ones(1, 1, 2000, 2000), weight)
interrupt(y.sum().backward)
print(torch.ones(300, 300).mm(torch.ones(300, 300)).mean().item())
"""
    assert fresh_python(SETUP + code).split() == ["interrupted", "300.0"]


def test_a_call_ends_in_a_child_that_another_thread_forked(fresh_python):
    code = """
import os, threading
def fork():
    if os.fork() == 0:
        interrupt(lambda: convolt.conv2d(image, kernel, algorithm="direct"))
        os._exit(print(end="", flush=True) or 0)
    os.wait()
threading.Thread(target=fork).start()
"""
    assert fresh_python(SETUP + code) == "interrupted"


def test_a_long_row_of_pooling_is_whole_though_done_in_pieces():
    image = normal(1, 1, 60, 4000)
    x = placeholder(np.float32, image.shape)
    (got,) = Executor().run([Pool("max", (60, 60), Window())(x)], {x: image})
    windows = np.lib.stride_tricks.sliding_window_view(image[0, 0].max(0), 60)
    np.testing.assert_array_equal(got.ravel(), windows.max(1))


def test_the_gradient_of_a_huge_kernel_is_whole_though_done_in_pieces():
    x, grad = normal(1, 1, 302, 302), normal(1, 1, 3, 3)
    got = convolt.conv2d_grad_weight(x, grad, (1, 1, 300, 300))
    assert_close(got, convolt.conv2d(np.float64(x), grad), np.float32)


@pytest.fixture
def on_timer():
    """Calls a handler every few milliseconds of CPU time."""
    previous = signal.getsignal(signal.SIGVTALRM)

    def start(handler):
        signal.signal(signal.SIGVTALRM, lambda *_: handler())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)

    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


def long_call():
    """A layer, an input, and a result that it takes over a third of a second to fill."""
    layer = convolt.Conv2d(normal(1, 1, 201, 201), algorithm="direct")
    x = normal(1, 1, 1300, 1300)
    return layer, x, np.full((1, 1, 1100, 1100), np.nan, np.float32)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_handler_that_returns_leaves_the_result_whole(on_timer, set_threads, threads):
    set_threads(threads)
    layer, x, out = long_call()
    small, tiny, seen = normal(1, 8, 64, 64), np.float32(1e-40), []

    def handler():
        if 0 < np.isnan(out).sum() < out.size:  # it may convolve, and it has its subnormals
            same = convolt.conv2d(small, np.eye(8).reshape(8, 8, 1, 1))
            seen.append(np.array_equal(same, small) and tiny * np.float32(2) > 0)

    on_timer(handler)
    layer(x, out)
    assert seen
    assert all(seen)
    part = convolt.conv2d(x, normal(1, 1, 201, 201), algorithm="fft")
    np.testing.assert_allclose(out, part, atol=3e-5 * np.abs(part).max())


def test_a_handlers_own_exception_comes_out_and_other_threads_finish(on_timer):
    layer, x, out = long_call()
    other = np.full_like(out, np.nan)
    thread = threading.Thread(target=layer, args=(x, other))

    def handler():
        if not np.isnan(out).all():
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise TimeoutError

    thread.start()
    on_timer(handler)
    with pytest.raises(TimeoutError):
        layer(x, out)
    thread.join()
    assert np.isnan(out).any()
    assert not np.isnan(other).any()
