"""What an instruction says of its tasks and regions, against what it computes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from convolt import _core
from convolt._core import Function
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.convolution import convolve
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.resampling import resample
from convolt.ir.ops.pooling import Pool
from convolt.ir.windows import Window
from tests.support.reference import normal

FLOAT = np.dtype(np.float32)
NCHW_OF_NHWC = 0, 3, 1, 2


def compiled(emitter):
    graph = emitter.finish()
    (stage,) = graph._stages
    return graph, stage.__self__


def slices(region):
    return tuple(slice(start, stop) for start, stop in region)


def check(graph, program, x, axes=(0, 1, 2, 3)):
    """The tasks cover the output, and nothing outside a task's input region changes its outputs.

    `axes` transposes the arrays into the order of the regions.
    """
    want = graph.run([x])[0].transpose(axes)
    regions = [program.output_region(0, task) for task in range(program.task_count(0))]
    covered = np.zeros(want.shape, bool)
    for region in regions:
        covered[slices(region)] = True
    assert covered.all()
    for region in regions[:: max(1, len(regions) // 4)]:
        needed = slices(program.input_region(0, region))
        changed = x + 1
        changed.transpose(axes)[needed] = x.transpose(axes)[needed]
        got = graph.run([changed])[0].transpose(axes)
        assert_allclose(got[slices(region)], want[slices(region)], 1e-3, 1e-3)


def convolution(window, groups, taps, algorithm, size=(45, 50)):
    x, weight = normal(2, *size, 32), normal(64, 32 // groups, *taps) / 8
    emitter = Emitter(algorithm=algorithm)
    images = emitter.input(x.shape, FLOAT).transpose(NCHW_OF_NHWC)
    geometry = window.geometry(images.shape, weight.shape, groups)
    out = emitter.result(geometry.output_shape, FLOAT).transpose(NCHW_OF_NHWC)
    convolve(emitter, geometry, out, images, BufferView.of(weight), BufferView.of(normal(64)))
    return *compiled(emitter), x


def pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


WINDOWS = st.builds(Window, pairs(1, 2, 3), st.tuples(pairs(0, 1), pairs(0, 1)), pairs(1, 2))


@settings(max_examples=30)
@given(
    WINDOWS,
    st.sampled_from([1, 2, 32]),
    pairs(1, 3, 5),
    st.sampled_from(["direct", "winograd", "fft"]),
)
def test_a_convolution(window, groups, taps, algorithm):
    check(*convolution(window, groups, taps, algorithm), NCHW_OF_NHWC)


def test_a_convolution_needs_only_the_pixels_and_the_groups_under_its_outputs():
    _, program, _ = convolution(Window((2, 1), ((1, 1), (1, 1))), 2, (3, 3), "direct")
    assert program.is_fusible(0)
    output = [(1, 2), (32, 40), (0, 2), (10, 50)]
    assert program.input_region(0, output) == [(1, 2), (16, 32), (0, 4), (9, 50)]


@settings(max_examples=20)
@given(WINDOWS, pairs(2, 3), st.sampled_from(["max", "average"]))
def test_pooling(window, size, kind):
    x, emitter, pool = normal(2, 90, 70, 24), Emitter(), Pool(kind, size, window)
    images = emitter.input(x.shape, FLOAT).transpose(NCHW_OF_NHWC)
    taps = pool.all_taps(images.shape)
    out = emitter.result((2, *(len(one.indices) for one in taps), 24), FLOAT)
    resample(emitter, kind, out.transpose(NCHW_OF_NHWC), images, *taps, takes_max=kind == "max")
    check(*compiled(emitter), x)


def test_a_map():
    x, emitter = normal(700, 900), Emitter()
    rows = emitter.input(x.shape, FLOAT)
    out = emitter.result(x.shape, FLOAT)
    maps.apply(emitter, out, (Function.add, 0, 1), rows, BufferView.of(normal(900)))
    graph, program = compiled(emitter)
    assert program.task_count(0) > 1
    check(graph, program, x, (0, 1))


def test_a_question_about_nothing_is_refused():
    _, program, _ = convolution(Window(), 1, (3, 3), "direct", (6, 6))
    assert isinstance(program, _core.Program)
    for ask in (
        lambda: program.task_count(1),
        lambda: program.output_region(0, program.task_count(0)),
        lambda: program.input_region(0, [(0, 1)]),
        lambda: program.input_region(0, [(0, 9), (0, 1), (0, 1), (0, 1)]),
    ):
        with pytest.raises((ValueError, IndexError)):
            ask()
