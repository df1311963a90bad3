"""A float16 graph keeps float32 between its ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convolt
import convolt.paddle as paddle
import convolt.tf1 as tf
from tests.support.onnx_files import peer_results, save
from tests.support.reference import normal

HALF = np.float16
# The square of the first overflows, and that of the last underflows.
HALVES = HALF([300, 3, 1.001, 1e-4])
SINGLES = np.float32([70000, 2.9999, 1.0001, 1e-9])
CONSTANTS = {"large": HALF(300), "tenth": HALF(0.1), "row": np.int64([1, 4]), "yes": np.array(True)}
BODIES = {
    "arithmetic": (HALVES, "a = Mul(x, x) y = Sqrt(a)"),
    "a reduction": (HALVES, "a = ReduceSumSquare(x) y = Sqrt(a)"),
    "a mean": (HALVES, "a = Mul(x, x) b = ReduceMean(a) y = Sqrt(b)"),
    "a reshape": (HALVES, "a = Mul(x, x) b = Reshape(a, row) y = Sqrt(b)"),
    "constants": (HALVES[:2], "a = Mul(large, large) y = Div(a, x)"),
    "a small attribute": (HALVES, "a = Neg(x) b = LeakyRelu<alpha = 1e-8>(a) y = Mul(b, large)"),
    "a softmax": (HALF([20, 0, 1, 2]), "a = Softmax(x) y = Log(a)"),
    "a cast out": (HALVES, "a = Mul(x, x) y = Cast<to = 1>(a)"),
    "a cast to integers": (HALF([10, 30]), "a = Mul(x, tenth) y = Cast<to = 6>(a)"),
    "a cast in": (SINGLES, "a = Cast<to = 10>(x) y = Sqrt(a)"),
    "a cast of integers": (np.int32([70000, 2049]), "a = Cast<to = 10>(x) y = Sqrt(a)"),
    "a cast to the same": (HALVES, "a = Mul(x, x) b = Cast<to = 10>(a) y = Sqrt(b)"),
    "float32 at both ends": (SINGLES, "a = Cast<to = 10>(x) b = Sqrt(a) y = Cast<to = 1>(b)"),
    "two casts": (SINGLES, "a = Cast<to = 10>(x) b = Cast<to = 1>(a) y = Sub(x, b)"),
    "casts and a view": (SINGLES, "a = Cast<to = 10>(x) b = Reshape(a, row) y = Cast<to = 1>(b)"),
    "a test for overflow": (HALVES, "a = Mul(x, x) y = IsInf(a)"),
    "a result that overflows": (HALVES, "y = Mul(x, x)"),
}  # fmt: skip
TYPES = {"float16": "float16", "float32": "float", "int32": "int32"}


@pytest.mark.parametrize("shape", ["[n]", "[]"], ids=["known rank", "any rank"])
@pytest.mark.parametrize("name", BODIES)
def test_onnx_results_are_those_of_onnx_runtime(tmp_path, name, shape):
    x, body = BODIES[name]
    path = save(tmp_path, f"({TYPES[x.dtype.name]}{shape} x) => (y) {{ {body} }}", **CONSTANTS)
    network, (want,) = convolt.load(path), peer_results(path, x)
    assert network.outputs["y"].dtype == want.dtype
    assert_allclose(network(x), want, 1e-3 if want.dtype == HALF else 1e-6, strict=True)


def test_a_result_that_is_also_read_is_rounded_only_for_the_caller(tmp_path):
    path = save(tmp_path, "(float16[4] x) => (a, y) { a = Mul(x, x) y = Sqrt(a) }")
    squares, roots = convolt.load(path)(HALVES)
    assert (squares[0], squares[3]) == (np.inf, 0)
    assert_array_equal(roots, HALVES, strict=True)


def test_float32_passes_into_and_out_of_a_branch(tmp_path):
    branch = "g () => (r) { r = Mul(a, c) }"
    text = f"""(float16[n] x, bool b) => (y) {{
        a = Mul(x, x)
        c = Mul(large, large)
        d = If<then_branch = {branch}, else_branch = {branch}>(b)
        e = Sqrt(d)
        y = Div(e, large)
    }}"""
    assert_array_equal(convolt.load(save(tmp_path, text, **CONSTANTS))(HALVES, True), HALVES)


@pytest.mark.parametrize("scale", [1e-7, 6e4])
def test_a_scale_is_folded_in_float32(tmp_path, scale):
    text = "(float16[1, 8, 5, 5] x) => (y) { a = Conv(x, w) b = Mul(a, s) y = Cast<to = 1>(b) }"
    x, weight = HALF(normal(1, 8, 5, 5) * 100), HALF(normal(4, 8, 1, 1) * 2)
    network = convolt.load(save(tmp_path, text, w=weight, s=HALF(scale)))
    want = np.einsum("nchw,fc->nfhw", np.float64(x), weight[..., 0, 0]) * float(HALF(scale))
    assert_allclose(network(x), want, 0, 1e-6 * np.abs(want).max())
    assert [step.operation for step in network.explain(x)] == ["copy", "conv 1x1"]


def test_batch_norm_is_rounded_once(tmp_path):
    text = "(float16[1, 1, 2] x) => (y) { y = BatchNormalization(x, s, b, m, v) }"
    vectors = dict(zip("sbmv", HALF([[1], [0], [2000], [0.25]]), strict=True))
    y = convolt.load(save(tmp_path, text, **vectors))(HALF([[[2000, 2001]]]))
    assert_allclose(y.ravel(), [0, 2], 0, 2e-3)


def test_tf1_rounds_what_is_cast_stored_or_fetched_and_nothing_else():
    with tf.Graph().as_default(), tf.Session() as session:
        x, stored = tf.placeholder(tf.float16, [None]), tf.Variable(np.zeros(4, HALF))
        squares = x * x
        cast = tf.cast(tf.cast(squares, tf.float32), tf.float16)
        roots = [tf.sqrt(one) for one in (squares, cast, stored.assign(squares))]
        kept, *rounded = session.run(roots, {x: HALVES})
        assert_array_equal(kept, HALVES, strict=True)
        assert [(one[0], one[3]) for one in rounded] == [(np.inf, 0)] * 2
        assert session.run(tf.is_finite(squares), {x: HALVES}).tolist() == [False, *[True] * 3]


def test_tf1_gradients_keep_float32_too():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None])
        half = tf.cast(x, tf.float16)
        (gradient,) = tf.gradients(tf.sqrt(tf.reduce_sum(half * half)), x)
        assert_allclose(session.run(gradient, {x: [300, 400]}), [0.6, 0.8], 1e-3)


def test_a_paddle_function_is_rounded_once_and_a_cast_always():
    x = paddle.to_tensor(HALF([[2000], [2001]]))
    mean, variance = paddle.to_tensor(HALF([2000])), paddle.to_tensor(HALF([0.25]))
    y = paddle.nn.functional.batch_norm(x, mean, variance).numpy()
    assert_allclose(y, HALF([[0], [2]]), 0, 2e-3, strict=True)
    assert paddle.cast(paddle.to_tensor(SINGLES), "float16").numpy()[0] == np.inf
