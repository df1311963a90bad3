"""The front ends' writers store an array's values, however it lies in memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convolt.paddle as paddle
import convolt.tf1 as tf
from convolt.paddle import fluid
from tests.support.programs.executors import emptied

NUMBERS = np.arange(48, dtype=np.float32).reshape(2, 4, 2, 3)
VIEWS = {
    "transposed": NUMBERS.T.copy().T,
    "strided": NUMBERS[:, ::2],
    "reversed": NUMBERS[::-1, :, ::-1],
    "byte-swapped": NUMBERS.astype(">f4"),
    "broadcast": np.broadcast_to(NUMBERS[0, 0], NUMBERS.shape),
    "unaligned": np.frombuffer(b" " + NUMBERS.tobytes(), np.float32, offset=1),
    "0-d": np.array(2.5, ">f4"),
}


@pytest.fixture(params=VIEWS)
def view(request):
    return VIEWS[request.param]


def assert_same(got, view):
    assert_array_equal(got, view.astype(np.float32), strict=True)


def test_tf1_saver(tmp_path, view):
    with tf.Graph().as_default(), tf.Session() as session:
        fed = tf.placeholder(tf.float32, view.shape)
        started, loaded, assigned = (tf.Variable(x) for x in [view, *[np.zeros_like(view)] * 2])
        session.run([started.initializer, assigned.assign(fed)], {fed: view})
        loaded.load(view)
        saver = tf.train.Saver()
        prefix = saver.save(session, tmp_path / "model")
        with tf.Session() as other:
            saver.restore(other, prefix)
            for got in other.run([started, loaded, assigned]):
                assert_same(got, view)


def test_tf1_summaries(view):
    def written(array):
        with tf.Graph().as_default(), tf.Session() as session:
            fed = tf.placeholder(tf.float32, array.shape)
            for x in (fed, tf.constant(array)):
                tf.summary.histogram("values", x)
                if array.ndim in (0, 4):
                    (tf.summary.image if array.ndim else tf.summary.scalar)("other", x)
            return session.run(tf.summary.merge_all(), {fed: array})

    assert written(view) == written(np.array(view, np.float32, order="C"))


def test_paddle_save(tmp_path, view):
    changed = paddle.to_tensor(np.zeros(view.shape, np.float32))
    changed.set_value(view)
    paddle.save({"a": view, "b": paddle.to_tensor(view), "c": changed}, tmp_path / "state")
    loaded = paddle.load(tmp_path / "state")
    for name in "abc":
        assert_same(loaded[name].numpy(), view)


def test_paddle_parameters_and_inference_model(tmp_path, view):
    with emptied(fluid, fluid.unique_name):
        weight = fluid.layers.create_parameter(list(view.shape), "float32", "w")
        y, executor = weight * fluid.data("x", []), fluid.Executor()
        fluid.global_scope().var("w").get_tensor().set(view)
        fluid.io.save_persistables(executor, tmp_path / "parameters")
        fluid.io.save_inference_model(tmp_path / "model", ["x"], [y], executor)
        with fluid.scope_guard(fluid.Scope()):
            fluid.io.load_persistables(executor, tmp_path / "parameters")
            assert_same(np.array(fluid.global_scope().var("w").get_tensor()), view)
        with fluid.scope_guard(fluid.Scope()):
            program, _, fetches = fluid.io.load_inference_model(tmp_path / "model", executor)
            assert_same(executor.run(program, {"x": np.float32(1)}, fetches)[0], view)
    paddle.disable_static()
