"""Feeds, fetches, variables, and the compiled graphs behind them."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convolt import ShapeError
from convolt.ir.deferred import deferred
from convolt.ir.node import constant
from convolt.ir.ops.convolution import Linear
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.matrix import matmul
from convolt.ir.ops.normalization import softmax
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import mean
from convolt.ir.ops.resizing import resize
from convolt.ir.ops.sources import Assign, Random, draw_count, placeholder, variable
from convolt.ir.ops.views import Slice, reshape, transpose
from convolt.ir.resampling import nearest_taps
from convolt.ir.windows import Window
from convolt.runtime import footprint
from convolt.runtime.executor import Executor
from tests.support.graphs import conv, evaluate, weights
from tests.support.reference import assert_close, normal


def grow(draw, tensors):
    """One more tensor, mostly from the latest."""
    x = draw(st.sampled_from(tensors[-1:] * 2 * len(tensors) + tensors))
    alike = draw(st.sampled_from([y for y in tensors if y.sizes[2:] == x.sizes[2:]]))
    same = draw(st.sampled_from([y for y in tensors if y.sizes == x.sizes]))
    images, channels, height, width = x.sizes
    filters = draw(st.sampled_from([channels, 3, 16, 24, 48]))
    stride, seed = draw(st.sampled_from([1, 1, 2])), len(tensors)
    doubled = {
        axis: nearest_taps(np.arange(2 * n) // 2, n) for axis, n in [(2, height), (3, width)]
    }
    choices = [
        lambda: conv(x, filters, 3, stride, seed=seed),
        lambda: conv(x, filters, 1, seed=seed),
        lambda: conv(x, channels, 3, stride, channels, seed),
        lambda: conv(x, channels, 1, seed=seed) + same,
        lambda: apply("relu", x),
        lambda: apply("tanh", x * weights(channels, 1, 1, seed=seed) + 0.5),
        lambda: x - same * 0.5,
        lambda: x * apply("sigmoid", mean(x, [2, 3])),
        lambda: Concat(1)(x, alike) if channels < 100 else x,
        lambda: Concat(3)(same, x) if width < 40 else x,
        lambda: Slice(1, channels // 3, None)(x),
        lambda: Slice(2, None, None, -stride)(x),
        lambda: transpose(x, (0, 1, 3, 2)),
        lambda: reshape(x, (images, channels, width, height)),
        lambda: Pad(((0, 0), (0, 0), (1, 0), (2, 1)), ("constant", "edge")[seed % 2])(x, ZERO),
        lambda: Pool("max", (stride + 1,) * 2, Window((2, 2), "same"))(x),
        lambda: resize(x, doubled) if height * width < 900 else x,
        lambda: softmax(x, [1]),
        lambda: matmul(x, weights(width, width, seed=seed)),
        lambda: apply("sin", x),
    ]
    return draw(st.sampled_from(choices))()


ZERO = constant(0, np.float32)


@settings(max_examples=300)
@given(data=st.data())
def test_a_compiled_graph_gives_what_its_ops_give_one_by_one(isa, data):
    sizes = ([1, 2], [3, 16, 32], [1, 7, 30], [5, 28])
    x = normal(*(data.draw(st.sampled_from(choices)) for choices in sizes))
    tensors = [placeholder(x.dtype, x.shape)]
    for _ in range(data.draw(st.integers(1, 14))):
        tensors.append(grow(data.draw, tensors))
    fetches = [tensors[-1], *data.draw(st.lists(st.sampled_from(tensors), max_size=2))]
    feeds = {tensors[0]: x.copy()}
    results = Executor(isa).run(fetches, feeds)
    np.testing.assert_array_equal(feeds[tensors[0]], x)
    for got, want in zip(results, evaluate(fetches, feeds), strict=True):
        assert got.flags.c_contiguous
        assert got.shape == want.shape
        assert np.abs(got - want).max() <= 1e-4 * max(1, np.abs(want).max())


def test_any_tensor_can_be_fed_or_fetched():
    x = placeholder(np.float32, (None, 4, None, None), "x")
    middle = conv(x, 8)
    y = apply("relu", middle * 2)
    run, values = Executor().run, normal(1, 8, 3, 3)
    np.testing.assert_array_equal(run([y], {middle: values})[0], np.maximum(2 * values, 0))
    first, last = run([middle, y], {x: normal(2, 4, 5, 5)})
    assert first.min() < 0
    np.testing.assert_array_equal(last, np.maximum(2 * first, 0))
    with pytest.raises(ValueError, match="no value was fed for <x: float32"):
        run([y])
    with pytest.raises(ShapeError, match=r"x has shape \(1, 8, 3, 3\), expected \(\?, 4, \?, \?\)"):
        run([y], {x: values})


def test_a_fed_constant_is_not_folded():
    two = constant(2.0)
    assert Executor().run([two * 3], {two: 5})[0] == 15


def test_results_share_no_memory_with_anything():
    x, fixed, values = placeholder(np.float32), weights(3), normal(3)
    arrays = [values, fixed.value, *Executor().run([x, x, fixed, x + 1, x + 1], {x: values})]
    assert all(np.shares_memory(a, b) == (a is b) for a in arrays for b in arrays)


def test_ranks_and_values_that_decide_shapes_may_change():
    x, sizes = placeholder(np.int16), placeholder(np.int64, (None,))
    (y,) = deferred(lambda x, n: [reshape(x, n.known().tolist())], [x, sizes], [(x.dtype, None)])
    run = Executor().run
    for before, wanted in [((6,), (2, 3)), ((6,), (3, 2)), ((1, 2, 3), (6,)), ((6,), (2, 3))]:
        values = np.arange(6).reshape(before)
        got = run([y + 1], {x: values, sizes: wanted})[0]
        np.testing.assert_array_equal(got, values.reshape(wanted).astype(np.int16) + 1, strict=True)


def test_text_is_a_dtype_like_any_other():
    words = placeholder(object, (None,))
    picked = Gather(0)(Concat(0)(words, constant(["é"], object)), constant([2, 0]))
    assert Executor().run([picked], {words: ["a", "b"]})[0].tolist() == ["é", "a"]


def test_updates_are_applied_after_all_reads():
    a, b = (variable(np.float32, (), name) for name in "ab")
    session = Executor()
    with pytest.raises(ValueError, match=r"<a: .* is read before anything was assigned"):
        session.run([a])
    session.run([Assign(a)(ZERO + 1), Assign(b)(ZERO + 2)])
    *_, total = results = session.run([Assign(a)(b), Assign(b)(a), a * 10 + b])
    results[0][...] = 99
    assert (total, session.run([a, b])) == (12, [2, 1])


def test_a_variable_weight_is_never_stale():
    x, weight = constant(normal(5, 7)), variable(np.float32, (7, 3))
    y, session = matmul(x, weight), Executor()
    for seed in range(2):
        session.variables[weight] = normal(7, 3, seed=seed)
        assert_close(session.run([y])[0], x.value @ session.variables[weight], np.float32)


def test_a_variable_weight_is_packed_again_only_when_it_is_replaced():
    x, weight = placeholder(np.float32, (None, 7)), variable(np.float32, (7, 3))
    y, session = matmul(x, weight), Executor()

    def packed(rows):
        _, compiled, inputs = session.prepare([y], {x: normal(rows, 7)})
        return compiled.instructions[0].packed(inputs)

    session.variables[weight] = normal(7, 3)
    first = packed(5)
    assert packed(5) is first
    session.run([Assign(weight)(weight * 2)])
    assert packed(5) is not first


@pytest.mark.parametrize("adds", [False, True])
def test_a_large_fed_weight_is_not_packed(adds):
    x, bias, other = normal(2, 9, 700), normal(800), normal(2, 9, 800)
    weight, session = placeholder(np.float32, (800, 700)), Executor()
    feeds = {weight: normal(800, 700) / 20}
    y = Linear().of(constant(x), weight, constant(bias))
    y = apply("relu", y + constant(other) if adds else y)
    want = np.float64(x) @ feeds[weight].T + bias + other * adds
    assert_close(session.run([y], feeds)[0], want.clip(0), np.float32)
    assert session.prepare([y], feeds)[1].instructions[0].geometry.filters == 18


def test_random_values_change_by_run_and_repeat_by_executor():
    noise = Random(np.random.Generator.random, np.dtype(np.float64), (4,), 1)(draw_count())
    first, second = (
        [run([noise, -noise]) for _ in "ab"] for run in (Executor().run, Executor().run)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first[0][0], -first[0][1])
    assert not np.array_equal(*first)


def test_a_graph_may_be_very_deep():
    y = x = placeholder(np.float64, (2,))
    for _ in range(3000):
        y = cast(cast(y, np.int32) + 1, np.float64)
    assert Executor().run([y], {x: [0, 5]})[0].tolist() == [3000, 3005]


@pytest.fixture
def network():
    x = placeholder(np.float32, (None, 8, None, None))
    y = apply("relu", conv(x, 32))
    for seed in range(3):
        y = apply("relu", conv(conv(y, 32, 1), 32, seed=seed) + y)
    return x, [mean(y, [2, 3])]


def test_many_threads_get_the_same_bits_while_compiled_graphs_come_and_go(network, monkeypatch):
    monkeypatch.setattr(footprint, "OWN_BYTES", 0)
    monkeypatch.setattr(footprint, "MIN_GRAPHS", 2)
    (x, fetches), shared = network, Executor()
    inputs = [normal(1, 8, size, 40) for size in range(30, 36)]
    want = [Executor().run(fetches, {x: values})[0] for values in inputs]
    with ThreadPoolExecutor(6) as pool:
        got = list(pool.map(lambda values: shared.run(fetches, {x: values})[0], inputs * 20))
    np.testing.assert_array_equal(got, want * 20)


def test_the_thread_count_never_changes_the_bits(network, set_threads):
    (x, fetches), results = network, set()
    for threads in (1, 2, 5):
        set_threads(threads)
        results.add(Executor().run(fetches, {x: normal(2, 8, 150, 130)})[0].tobytes())
    assert len(results) == 1


def test_compiled_graphs_share_their_weights(network):
    (x, fetches), session = network, Executor()
    first, second = (session.prepare(fetches, {x: np.zeros((n, 8, 2, 2))})[1] for n in (1, 2))
    assert first.instructions[1].packing is second.instructions[1].packing


def test_a_run_allocates_no_array_but_its_results(network):
    (x, fetches), session = network, Executor()
    feeds = {x: normal(1, 8, 100, 100)}
    session.run(fetches, feeds)
    tracemalloc.start()
    session.run(fetches, feeds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000
