"""How work grows with a graph's size, and which compiled graphs are kept. Nothing is timed."""

import gc
import sys
import weakref

import numpy as np
import pytest

import convolt.tf1 as tf
from convolt.ir.deferred import deferred
from convolt.ir.node import constant
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.sources import placeholder
from convolt.paddle import disable_static, fluid
from convolt.runtime import footprint
from convolt.runtime.executor import Executor
from convolt.runtime.subgraph import Subgraph
from tests.support.programs.executors import emptied


def lines_run(function, size):
    """A measure of work that is the same on every machine."""
    count = 0

    def trace(_frame, event, _argument):
        nonlocal count
        count += event == "line"
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(size)
    finally:
        sys.settrace(before)
    return count


def minimize(layers):
    with tf.Graph().as_default():
        y = tf.placeholder(tf.float32, [None, 2])
        for _ in range(layers):
            y = tf.tanh(y * tf.Variable(1.0))
        tf.train.GradientDescentOptimizer(0.1).minimize(y)


def open_scopes(count):
    with tf.Graph().as_default():
        for _ in range(5 * count):
            with tf.variable_scope(None, "block"), tf.variable_scope("inner"):
                pass


def compile_concat(parts):
    x = placeholder(np.float32, (2, 2))
    branches = [apply("tanh", x + number) for number in range(3 * parts)]
    Executor().prepare([Concat(0)(*branches), Concat(1)(*branches)], {x: np.ones((2, 2))})


def differentiate_concat(parts):
    """Along the batch, whose size only a run knows."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None])
        y = tf.concat([x * number for number in range(parts)], 0)
        (gradient,) = session.run(tf.gradients(y * y, x), {x: [1, 2]})
    np.testing.assert_array_equal(gradient, np.array([2, 4]) * np.sum(np.arange(parts) ** 2))


@pytest.mark.parametrize("work", [minimize, open_scopes, compile_concat, differentiate_concat])
def test_work_follows_the_size_of_the_graph(work):
    work(2)  # for the imports
    assert lines_run(work, 80) < 4.4 * lines_run(work, 20)


@pytest.fixture
def graphs(monkeypatch):
    """A weak reference to each compiled graph that is made."""
    made, compile_for = [], Subgraph.compile

    def counted(*arguments):
        compiled = compile_for(*arguments)
        made.append(weakref.ref(compiled))
        return compiled

    monkeypatch.setattr(Subgraph, "compile", counted)
    return made


def test_a_loop_of_300_fetches_is_compiled_once(graphs):
    with tf.Graph().as_default(), tf.Session() as session:
        x, flag = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.bool, [])
        chosen = tf.cond(flag, lambda: x, lambda: -x)
        fetches = [chosen + number for number in range(300)]
        for _ in range(2):
            before = len(graphs)
            results = [session.run(fetch, {x: [1], flag: True})[0] for fetch in fetches]
    assert results == list(range(1, 301))
    assert len(graphs) == before >= 300


def test_a_loop_of_300_sizes_is_compiled_once_in_paddle(graphs):
    with emptied(fluid, fluid.unique_name):
        y, executor = fluid.layers.relu(fluid.data("x", [None])), fluid.Executor()
        for size in [*range(1, 301)] * 2:
            executor.run(feed={"x": np.ones(size, np.float32)}, fetch_list=[y])
    disable_static()
    assert len(graphs) == 300


def with_a_table():
    """Each of its compiled graphs holds a constant of 1 MiB."""
    x = placeholder(np.float32, (None,))

    def build(x):
        return [constant(np.zeros(1 << 18, np.float32))] if x.sizes else []

    (table,) = deferred(build, [x], [(x.dtype, None)])
    executor = Executor()
    return lambda size: executor.prepare([table], {x: np.ones(size)})[1]


def test_compiled_graphs_are_bounded_by_their_bytes_and_one_in_use_stays(graphs, monkeypatch):
    monkeypatch.setattr(footprint, "SHARED_BYTES", 8 << 20)
    compile_for = with_a_table()
    first = compile_for(1)
    for size in range(2, 60):
        compile_for(size)
        assert compile_for(1) is first
    gc.collect()
    assert 8 <= sum(reference() is not None for reference in graphs) <= 10


def test_a_loop_that_is_a_little_too_long_keeps_most_of_its_graphs(graphs, monkeypatch):
    monkeypatch.setattr(footprint, "SHARED_BYTES", 30 << 20)
    compile_for = with_a_table()
    for size in [*range(1, 34)] * 10:
        compile_for(size)
    assert 33 < len(graphs) < 330 / 2


def test_a_graph_larger_than_the_spare_bytes_is_kept(graphs, monkeypatch):
    monkeypatch.setattr(footprint, "SHARED_BYTES", 1000)
    compile_for = with_a_table()
    for size in [1, 2] * 3:
        compile_for(size)
    assert len(graphs) == 2
