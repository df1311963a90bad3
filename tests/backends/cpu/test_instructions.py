"""The native instructions on strided views, and the arena that those share."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from convolt._core import Function
from convolt.backends.cpu import maps
from convolt.backends.cpu.arena import arrange
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.convolution import convolve
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import HostCall
from convolt.backends.cpu.resampling import max_pool_gradient, resample
from convolt.ir.geometry import resolve_geometry
from convolt.ir.ops.pooling import Pool
from convolt.ir.taps import Taps
from convolt.ir.windows import Window
from tests.support import other_builds, reference
from tests.support.chosen_kernels import forced_options
from tests.support.reference import DTYPES, assert_close, normal
from tests.support.strategies import convolutions

SHAPES = st.lists(st.sampled_from([1, 1, 2, 3, 7, 16, 17, 70]), max_size=4).filter(
    lambda sizes: np.prod(sizes) < 100_000
)
UNTOUCHED = 123


class Bench:
    """Lays arrays out with drawn orders and gaps, and sees that nothing writes into the gaps."""

    def __init__(self, isa, data=None):
        self.emitter, self.data, self.buffers = Emitter(instruction_set=isa), data, []

    def view(self, values, order=None):
        axes = range(values.ndim)
        order = order or (self.data.draw(st.permutations(axes)) if self.data else axes)
        parts = [slice(None), slice(None), slice(1, None), slice(None, None, 2)]
        parts = [self.data.draw(st.sampled_from(parts)) if self.data else parts[0] for _ in order]
        sizes = [
            n * (p.step or 1) + (p.start or 0) for n, p in zip(values.shape, parts, strict=True)
        ]
        self.buffers.append(np.full([sizes[axis] for axis in order], UNTOUCHED, values.dtype))
        view = self.emitter.input(self.buffers[-1].shape, values.dtype)
        view = view.transpose(np.argsort(order))
        for axis, part in enumerate(parts):
            view = view.sliced(axis, part)
        view.array(self.buffers[-1])[...] = values
        return view

    def run(self, out):
        before = [buffer.copy() for buffer in self.buffers]
        with other_builds.programs_on(self.emitter.instruction_set):
            self.emitter.finish().run(self.buffers)
        written = out.array(self.buffers[out.buffer.slot])
        result = written.copy()
        written[...] = out.array(before[out.buffer.slot])
        assert [buffer.tobytes() for buffer in self.buffers] == [old.tobytes() for old in before]
        return result


def broadcastable(data, shape):
    return [size if data.draw(st.integers(0, 2)) else 1 for size in shape]


@given(data=st.data())
def test_a_view_reshapes_exactly_when_numpy_needs_no_copy(data):
    shape = data.draw(SHAPES)
    bench = Bench("", data)
    view = bench.view(normal(*shape) + np.zeros(()))
    array = view.array(bench.buffers[0])
    factors = [n for size in shape for n in {16: (2, 8), 70: (7, 10)}.get(size, (size,))]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(factors)), max_size=3)))
    wanted = tuple(int(part.prod()) for part in np.split(np.array(factors, int), cuts))
    reshaped = view.reshaped(wanted)
    assert (reshaped is not None) == np.shares_memory(array.reshape(wanted), array)
    if reshaped is not None:
        np.testing.assert_array_equal(reshaped.array(bench.buffers[0]), array.reshape(wanted))


@given(data=st.data(), shape=SHAPES, dtype=st.sampled_from(DTYPES))
def test_maps_in_any_layout(any_build, data, shape, dtype):
    bench = Bench(any_build, data)
    arrays = [normal(*broadcastable(data, shape), dtype=dtype, seed=seed) for seed in range(3)]
    out, *inputs = map(bench.view, [np.zeros(shape, dtype), *arrays])
    a, b, c = (array.astype(float) for array in arrays)
    product = Function.multiply, 0, 1
    expression, want = data.draw(
        st.sampled_from(
            [
                (0, a),
                (product, a * b),
                ((Function.add, (Function.tanh, product, product), 2), np.tanh(a * b) + c),
                ((Function.maximum, (Function.subtract, 2, 0), product), np.maximum(c - a, a * b)),
            ]
        )
    )
    maps.apply(bench.emitter, out, expression, *(inputs if expression else inputs[:1]))
    limit = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(bench.run(out), np.broadcast_to(want, shape), limit, limit)


@given(data=st.data(), shape=SHAPES, has_table=st.booleans())
def test_bytes_are_copied_and_looked_up_in_any_layout(any_build, data, shape, has_table):
    rng, bench = np.random.default_rng(0), Bench(any_build, data)
    x, table = (rng.integers(0, 256, one, np.uint8) for one in (shape, 256))
    source, out = bench.view(x), bench.view(np.zeros(shape, np.uint8))
    if has_table:
        maps.look_up(bench.emitter, out, source, table.tobytes())
    else:
        maps.copy(bench.emitter, out, source)
    np.testing.assert_array_equal(bench.run(out), table[x] if has_table else x)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("channels", [1, 15, 32, 70])
def test_max_pooling_of_bytes(any_build, dtype, channels):
    x = np.random.default_rng(0).integers(0, 256, (2, channels, 9, 8)).astype(dtype)
    want = torch.nn.functional.max_pool2d(torch.tensor(x).float(), 3, 2, 1).numpy()
    pool, bench = Pool("max", (3, 3), Window((2, 2), ((1, 1), (1, 1)), (1, 1))), Bench(any_build)
    source, out = (bench.view(one, (0, 2, 3, 1)) for one in (x, np.zeros(want.shape, dtype)))
    resample(bench.emitter, "pool", out, source, pool.taps(0, 9), pool.taps(1, 8), takes_max=True)
    np.testing.assert_array_equal(bench.run(out), want)


@given(data=st.data(), shape=SHAPES, dtype=st.sampled_from(DTYPES), largest=st.booleans())
def test_reductions_along_any_axes(any_build, data, shape, dtype, largest):
    bench = Bench(any_build, data)
    # Positive, so that no sum cancels, and small enough for float16.
    x, y = (
        np.abs(normal(*sizes, dtype=dtype)) / 2 for sizes in (shape, broadcastable(data, shape))
    )
    axes = tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))
    want = np.array((np.max if largest else np.sum)(x.astype(float) * y, axes, keepdims=True))
    out, *inputs = map(bench.view, [np.zeros(want.shape, dtype), x, y])
    fold = Function.maximum if largest else Function.add
    maps.reduce(bench.emitter, out, fold, (Function.multiply, 0, 1), *inputs)
    assert_close(bench.run(out), want, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "name",
    [
        "absolute",
        "erf",
        "exp",
        "log",
        "sqrt",
        "floor",
        "ceil",
        "rint",
        "divide",
        "maximum",
        "minimum",
    ],
)
def test_functions_are_accurate_value_by_value(any_build, name, dtype):
    from scipy.special import erf

    sizes = np.concatenate([np.geomspace(1e-4, 6e4, 300), np.linspace(0, 9, 301), [np.nan, np.inf]])
    overflowing = np.log(np.finfo(dtype).max, dtype=float) + np.linspace(-1, 1, 20)
    x = np.concatenate([sizes, overflowing, -sizes, -overflowing]).astype(dtype)
    arrays = [x, np.roll(x, 7)] if name in ("divide", "maximum", "minimum") else [x]
    bench = Bench(any_build)
    out, *inputs = map(bench.view, [x, *arrays])
    maps.apply(bench.emitter, out, (Function[name], 0, len(inputs) - 1), *inputs)
    with np.errstate(all="ignore"):
        want = getattr(np, name, erf)(*(array.astype(float) for array in arrays)).astype(dtype)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(bench.run(out), want, 8 * limits.eps, 2 * limits.tiny)


@pytest.mark.parametrize("shape", [(1, 3_000_000), (3_000_000, 1), (1500, 2000)])
def test_a_long_sum_keeps_its_digits_and_its_bits(isa, shape, set_threads):
    x, totals = 1 + normal(*shape) / 10, set()
    for threads in (1, 3):
        set_threads(threads)
        bench = Bench(isa)
        out, source = map(bench.view, [x[:1, :1], x])
        maps.reduce(bench.emitter, out, Function.add, 0, source)
        totals.add(bench.run(out).item())
    assert list(totals) == [pytest.approx(x.sum(dtype=float), 2e-6)]


@given(data=st.data(), dtype=st.sampled_from(DTYPES), largest=st.booleans())
def test_resampling_with_any_taps(any_build, data, dtype, largest):
    channels = data.draw(st.sampled_from([1, 3, 8, 16, 37, 113]))
    x = normal(2, channels, *data.draw(st.tuples(*[st.integers(1, 12)] * 2)), dtype=dtype)
    x.flat[data.draw(st.integers(0, x.size - 1))] = data.draw(st.sampled_from([1, np.nan]))
    random, want, tables = np.random.default_rng(x.size), x.astype(float), []
    for axis in (2, 3):
        shape = data.draw(st.integers(1, 9)), data.draw(st.integers(1, 6))
        weights = random.choice([0, 0.25, 1], shape)
        weights[:, 0] = 1
        tables.append(Taps(random.integers(0, x.shape[axis], shape), weights))
        elements = np.moveaxis(want, axis, -1)[..., tables[-1].indices]
        fold = np.max(elements, -1, where=weights > 0, initial=-np.inf)
        fold = fold if largest else np.sum(elements * weights, -1, where=weights > 0)
        want = np.moveaxis(fold, -1, axis)
    bench = Bench(any_build, data)
    out, source = map(bench.view, [np.zeros(want.shape, dtype), x])
    resample(bench.emitter, "", out, source, *tables, takes_max=largest)
    assert_close(bench.run(out), want, dtype)


@given(data=st.data(), dtype=st.sampled_from(DTYPES), window=st.tuples(*[st.integers(1, 3)] * 2))
def test_a_maximums_gradient_goes_to_its_first_winner(any_build, data, dtype, window):
    (taps, stride), channels = window, data.draw(st.sampled_from([1, 3, 16, 37, 113]))
    x = np.rint(normal(data.draw(st.integers(1, 3)), channels, 7, 9, dtype=dtype))  # with ties
    x.flat[x.size // 2] = data.draw(st.sampled_from([np.nan, np.inf, -np.inf]))
    pool = Pool("max", (taps, taps), Window((stride, stride), ((taps // 2,) * 2,) * 2))
    source = torch.tensor(np.float64(x), requires_grad=True)
    y = torch.max_pool2d(source, taps, stride, taps // 2)
    grad = normal(*y.shape, dtype=dtype)
    y.backward(torch.tensor(np.float64(grad)))
    bench = Bench(any_build, data)
    out, *inputs = map(bench.view, [x, x, grad])
    max_pool_gradient(bench.emitter, out, *inputs, pool.taps(0, 7), pool.taps(1, 9))
    assert_close(bench.run(out), source.grad.numpy(), dtype)


@pytest.mark.parametrize("kernel", ["auto", "winograd6", "depthwise"])
@given(data=st.data())
def test_convolutions_between_views_with_a_residual(isa, kernel, data):
    x, weight, bias, options = data.draw(convolutions(kernel))
    x.flat[x.size // 2] = data.draw(st.sampled_from([1, 1, np.nan]))
    sums = reference.conv2d(x, weight, bias, **options | {"activation": None})
    residual = normal(*sums.shape, dtype=x.dtype)
    parsed = forced_options("auto", **options)
    name, slope = parsed.activation
    want = reference.ACTIVATIONS["leaky_relu"](sums + residual, 1 if name == "none" else slope)

    order = data.draw(st.sampled_from([(0, 2, 3, 1), (0, 1, 2, 3), None]))
    bench = Bench(isa, None if order and data.draw(st.booleans()) else data)
    out, source, addend = (bench.view(array, order) for array in (residual * 0, x, residual))
    parameters = map(data.draw(st.sampled_from([BufferView.of, bench.view])), [weight, bias])
    geometry = resolve_geometry(x.shape, weight.shape, parsed)
    arguments = out, source, *parameters, addend
    convolve(bench.emitter, geometry, *arguments, activation=parsed.activation)
    assert_close(bench.run(out), want, x.dtype)


@given(data=st.data())
def test_buffers_that_live_at_once_never_overlap(data):
    instructions = []
    for _ in range(data.draw(st.integers(1, 30))):
        out = BufferView.dense((data.draw(st.sampled_from([1, 16, 16, 100])),), np.dtype("f"))
        earlier = [instruction.out for instruction in instructions]
        reads = tuple(
            data.draw(st.lists(st.sampled_from(earlier), max_size=3)) if instructions else ()
        )
        overwrites = reads[: data.draw(st.integers(0, 3))]
        instructions.append(
            HostCall(out=out, reads=reads, overwrites=overwrites, operation="", function=print)
        )
    offsets, size = arrange(instructions)
    spans = [
        offsets[instruction.out.buffer] + np.array([0, instruction.out.buffer.nbytes])
        for instruction in instructions
    ]
    assert max(end for _, end in spans) <= size
    for first, second in itertools.combinations(range(len(instructions)), 2):
        old, instruction = instructions[first].out, instructions[second]
        if spans[first][0] < spans[second][1] and spans[second][0] < spans[first][1]:
            assert not any(old in later.reads for later in instructions[second + 1 :])
            assert instruction.reads.count(old) == instruction.overwrites.count(old)


def test_a_chain_needs_two_buffers_and_one_if_it_works_in_place():
    for in_place, buffers in ((False, 2), (True, 1)):
        views = [BufferView.dense((256,), np.dtype("f")) for _ in range(20)]
        instructions = [HostCall(out=views[0], reads=(), operation="", function=print)]
        instructions += (
            HostCall(out=b, reads=(a,), overwrites=(a,) * in_place, operation="", function=print)
            for a, b in itertools.pairwise(views)
        )
        assert arrange(instructions)[1] == buffers * 1024
