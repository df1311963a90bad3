"""Types, shapes, names, and ops without state."""

import collections

import numpy as np

from tests.support.programs.sessions import described, isolated, run, static, tried  # noqa: F401
from tests.support.recordings import numbers, raises

WHOLE = np.array([[7, -7, 3], [0, 5, -2]], np.int32)


def dtypes(tf):
    for name in "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 bool string".split():  # noqa: SIM905
        kind = getattr(tf, name)
        yield repr(kind), str(kind), kind.is_floating, kind.is_integer, kind.is_unsigned
        yield kind == name, kind == tf.as_dtype(name), kind == np.float32
    yield float(tf.float16.max), int(tf.int8.min), tf.int16.size, tf.resource.name
    yield tf.Variable(1.0).dtype.name, tf.float32.is_compatible_with(tf.Variable(1.0).dtype)
    yield raises(TypeError, tf.as_dtype, "real")


def tensor_shapes(tf):
    partial, unknown = tf.TensorShape([None, 3, 4]), tf.TensorShape(None)
    yield str(partial), repr(partial), str(unknown), str(tf.TensorShape([5])), bool(unknown)
    yield partial.ndims, partial[1].value, partial[1:].num_elements(), partial.num_elements()
    yield partial.merge_with([2, None, 4]).as_list(), partial.concatenate([1]).as_list()
    yield int(partial[1] * partial[2]), (partial[0] + 1).value, int(partial[2] // 3)
    yield partial[1] == 3, partial[1] < 4, partial.is_compatible_with(unknown), len(partial)
    yield [raises(ValueError, call) for call in (unknown.as_list, lambda: partial.with_rank(2))]
    x = tf.placeholder(tf.float32)
    x.set_shape([None, 2])
    yield static(x), raises(ValueError, x.set_shape, [3, 3]), static(x * 2)


def constants(tf):
    for value in (1, 1.5, [1, 2.5], True, "text", [b"a", "é"], 2**40, np.float64(2), [], [[]]):
        yield described(made := tf.constant(value)), run(tf, made)
    yield run(tf, [tf.constant([1, 2], shape=[2, 3]), tf.constant(0.5, tf.float16, [2])])
    yield raises(ValueError, tf.constant, [1, 2, 3], shape=[2])
    yield raises(TypeError, tf.constant, [1, 2], shape=[2, 1], verify_shape=True)
    yield raises(TypeError, tf.constant, 1.5, tf.int32), raises(ValueError, tf.constant, [[1], []])
    yield raises((ValueError, TypeError), lambda: tf.constant(1) + tf.constant(1.0))
    made = [
        tf.zeros([2, 1]), tf.ones(3, tf.int64), tf.fill([2], 7), tf.zeros_like(WHOLE, tf.bool),
        tf.range(4), tf.range(1, 2, 0.25), tf.range(5, 0, -2), tf.one_hot([1, -1, 5], 3),
        tf.one_hot([[0, 2]], 3, 5, -1, axis=1), tf.convert_to_tensor([tf.constant(1.0), 2]),
    ]  # fmt: skip
    yield [static(x) for x in made], run(tf, made)


def names_and_printing(tf):
    x = tf.placeholder(tf.float32, [None, 4, 4, 2], "input")
    yield str(x), repr(x), str(tf.placeholder(tf.int32)), repr(x.op), str(tf.constant(1))
    with tf.name_scope("block") as scope:
        kernel = tf.Variable(tf.ones([1, 1, 2, 2]), name="w")
        y = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, [1] * 4, "SAME"), [1.0, 2.0]))
    with tf.name_scope("block") as again, tf.name_scope(scope):
        yield scope, again, y.name, repr(kernel), tf.identity(y, "out").name
    flat = tf.reshape(x, [-1, 32])
    made = [
        x + 1, 1 + x, x - x, x * 2, x / 2, -x, x**2, x > 0, tf.add(x, x), tf.multiply(x, x), x[0],
        flat, tf.matmul(flat, flat, False, True), tf.nn.softmax(flat), tf.argmax(flat, 1),
        tf.reduce_mean(x), tf.reduce_sum(x, 1), tf.concat([x, x], 3), tf.stack([x, x]),
        tf.transpose(x), tf.shape(x), tf.cast(x, tf.int32), tf.sigmoid(x), tf.split(x, 2, 3)[1],
        tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"), tf.pad(flat, [[0, 0], [1, 1]]),
        tf.zeros([2]), tf.random_normal([2]), tf.truncated_normal([2]), tf.tile(flat, [1, 2]),
    ]  # fmt: skip
    yield from map(described, made)
    graph = tf.get_default_graph()
    yield (
        graph.get_tensor_by_name("block/Relu:0") is y,
        raises(KeyError, graph.as_graph_element, "z"),
    )
    yield raises(ValueError, tf.identity, x, "a b"), raises(TypeError, bool, x)


def fetches_and_feeds(tf):
    x = tf.placeholder(tf.float32, [None, 2], "x")
    middle = x * 2
    y, pair = tf.add(middle, 1, "y"), collections.namedtuple("Pair", "a b")
    found = run(tf, {"y": y, "more": [pair(tf.no_op(), "y:0"), (tf.size(x),)]}, {"x:0": [[1, 2]]})
    yield list(found), found["y"], type(found["more"][0]).__name__, list(found["more"][0])
    yield type(found["more"][1][0]).__name__, y.eval({middle: [[5, 6]]}), run(tf, [])
    yield run(tf, x, {x: np.ones((1, 2), np.int8)})
    yield raises(tf.errors.InvalidArgumentError, y.eval), raises(ValueError, y.eval, {x: [1, 2]})
    yield raises(TypeError, run, tf, None), raises(TypeError, y.eval, {x: y})
    yield raises(ValueError, run, tf, "nothing:0"), raises(TypeError, run, tf, 3)
    default = tf.placeholder_with_default(1.0, [])
    yield run(tf, default * 2), run(tf, default * 2, {default: 4})
    a = tf.constant(2.0)
    yield run(tf, a * 3 + 1, {a: 5})
    with tf.Graph().as_default():
        stranger = tf.constant(1.0)
    yield raises(ValueError, run, tf, stranger), raises(ValueError, lambda: stranger + a)


def shapes_that_a_run_decides(tf):
    x, count = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [])
    size = tf.shape(x)
    made = [
        tf.reshape(x, [size[0], -1]), tf.reshape(x, tf.stack([-1, size[2]])), tf.zeros(size),
        tf.ones([count, 2]), tf.tile(x, [count, 1, 1]), x[:count], x[:, size[1] - 1], tf.rank(x),
        tf.range(count), tf.fill(tf.concat([size[:1], [2]], 0), 1), tf.reduce_prod(size[1:]),
        tf.slice(x, [0, 1, 0], [count, -1, 2]), x / tf.cast(size[0], tf.float32),
        tf.pad(x, [[0, count], [0, 0], [1, 0]]), tf.reshape(x, [-1, x.get_shape()[2]]),
    ]  # fmt: skip
    yield from map(static, made)
    for images, number in ((2, 1), (3, 2), (2, 2)):
        yield run(tf, made, {x: numbers(images, 2, 3), count: number})
    anything = tf.placeholder(tf.float32)
    made = [tf.reduce_mean(anything), tf.transpose(anything), tf.nn.softmax(anything), anything[0]]
    yield [static(one) for one in made], run(tf, made, {anything: numbers(2, 3)})
    yield raises(tf.errors.InvalidArgumentError, tf.reshape(anything, [4]).eval, {anything: WHOLE})


def slicing_and_joining(tf):
    for build in (
        lambda x: x[1], lambda x: x[..., ::-2], lambda x: x[None, -1:, 1:9, tf.newaxis, -2],
        lambda x: x[:, 2:1], lambda x: tf.slice(x, [0, 1, 1], [-1, 2, 2]),
        lambda x: tf.concat([x, x * 2], -1), lambda x: tf.split(x, [1, -1], 1)[1],
        lambda x: tf.stack([x, -x], 2), lambda x: tf.unstack(x, axis=1)[2],
        lambda x: tf.tile(x, [2, 1, 2]), lambda x: tf.transpose(x, [2, 0, 1]),
        lambda x: tf.pad(x, [[0, 1], [2, 0], [1, 1]], constant_values=3),
        lambda x: tf.pad(x, [[0, 0], [2, 1], [3, 0]], "REFLECT"),
        lambda x: tf.pad(x, [[0, 0], [3, 1], [0, 4]], "symmetric"),
        lambda x: tf.squeeze(tf.expand_dims(x, -1), [3]), lambda x: tf.reverse(x, [0, 2]),
        lambda x: tf.gather(x, [[2, 0], [0, 0]], axis=1),
        lambda x: tf.gather_nd(x, [[0, 1], [1, 1]]),
        lambda x: tf.depth_to_space(x[:, None], 2),
        lambda x: tf.space_to_depth(x[:, :2, :, None], 2),
    ):  # fmt: skip
        yield tried(tf, build, (2, 3, 4))
    x = tf.zeros([2, 3])
    for wrong in (
        lambda: x[2], lambda: x[0, 0, 0], lambda: tf.split(x, 2, 1), lambda: tf.reshape(x, [4, -1]),
        lambda: tf.concat([x, tf.zeros([3, 2])], 0), lambda: tf.matmul(x, x),
        lambda: tf.transpose(x, [0]), lambda: tf.squeeze(x, [0]), lambda: x + tf.zeros([2]),
    ):  # fmt: skip
        yield raises(ValueError, wrong)


def arithmetic(tf):
    for name in "abs sign negative square exp sin cos tan atan sigmoid tanh erf round".split():  # noqa: SIM905
        yield tried(tf, getattr(tf, name), (2, 3))[: 4 if name in ("sign", "round") else None]
    for name in ("sqrt", "rsqrt", "log", "log1p", "reciprocal"):
        yield tried(tf, getattr(tf, name), abs(numbers(2, 3)))
    for name in "add subtract multiply divide maximum minimum squared_difference mod".split():  # noqa: SIM905
        yield tried(tf, getattr(tf, name), (2, 1, 3), (2, 1))
    for name in "div divide floordiv mod pow less greater_equal equal not_equal maximum".split():  # noqa: SIM905
        yield tried(tf, getattr(tf, name), WHOLE, np.array([2, 3, 3], np.int32))
    yield tried(tf, tf.pow, abs(numbers(2, 3)), (3,))
    yield tried(tf, lambda x: tf.clip_by_value(x, -0.5, 1), (2, 3))
    yield tried(tf, lambda x, y: tf.where(x[:, 0] > 2, x, y) + tf.add_n([x, y, x]), (2, 3), (2, 3))
    yield tried(tf, lambda x: ~(x > 0) | ((x < 1) & (x > 0.5)) ^ (x > 2), (2, 3))
    yield tried(tf, lambda a, b: tf.matmul(a, b, True, True), (4, 3), (2, 4))
    yield tried(tf, tf.matmul, (2, 3, 4), (2, 4, 2)), tried(tf, tf.matmul, WHOLE, WHOLE.T)
    odd = tf.constant([-1.7, 2.5, np.inf, np.nan])
    yield run(tf, [tf.cast(odd[:2], tf.int32), tf.cast(odd, tf.bool), tf.is_finite(odd), odd / 0])


def reductions(tf):
    for name in ("sum", "mean", "max", "min", "prod", "logsumexp"):
        fold = getattr(tf, f"reduce_{name}")
        for options in ({}, {"axis": -1}, {"reduction_indices": [0, 2], "keep_dims": True}):
            yield tried(tf, lambda x, fold=fold, options=options: fold(x, **options), (2, 3, 2))
    for build in (
        tf.reduce_mean, tf.argmax, tf.count_nonzero, lambda x: tf.reduce_sum(x, []),
        lambda x: tf.argmin(x, 1, output_type=tf.int32), lambda x: tf.reduce_any(x > 5, 1),
        lambda x: tf.reduce_all(x > -7, 0), lambda x: tf.reduce_max(x[:, :0], 1),
    ):  # fmt: skip
        yield tried(tf, build, WHOLE)
    for build in (
        tf.norm, lambda x: tf.norm(x, 1, 0), lambda x: tf.clip_by_norm(x, 1.0, [1]),
        lambda x: tf.clip_by_global_norm([x, None, x * 2], 1.0)[0][2],
    ):  # fmt: skip
        yield tried(tf, build, (2, 3))


def gradients(tf):
    x, other = tf.constant([1.0, 2.0]), tf.constant(3.0)
    square = x * x
    y = square * x + tf.stop_gradient(square)
    (first,) = tf.gradients(y, x)
    yield run(tf, [first, tf.gradients(first, x), tf.gradients([y, square], [x, square])])
    yield tf.gradients(y, [other]), run(tf, tf.gradients(y, x, stop_gradients=[square]))
    yield run(tf, tf.gradients(y, other, unconnected_gradients="zero"))
    yield tf.gradients(tf.cast(tf.argmax(x), tf.float32), x)


def branches(tf):
    flag, x = tf.placeholder(tf.bool, []), tf.placeholder(tf.float32, [None])
    count = tf.Variable(0)

    def counted():
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.cond(tf.reduce_sum(x) > 0, lambda: x * x, lambda: -x)

    y = tf.cond(flag, counted, lambda: x[:1] * 3)
    fetches = [y, tf.gradients(y, x)]
    count.initializer.run()
    for chosen, values in ((True, [1, 2]), (False, [1, 2]), (True, [-4, 2, 1])):
        yield static(y), run(tf, fetches, {flag: chosen, x: values}), count.eval()
    yield run(tf, tf.cond(flag, lambda: (1, 2.0), lambda: (3, 4.0)), {flag: False})


def random_tensors(tf):
    """The numbers differ, so these are their properties."""
    tf.set_random_seed(3)
    shape = [200, 200]
    made = [
        tf.random_normal(shape, 2, 3), tf.truncated_normal(shape, 1, 2),
        tf.random_uniform(shape, -1, 3), tf.random_uniform(shape, 2, 6, tf.int32),
        tf.random_shuffle(tf.range(50)), tf.nn.dropout(tf.ones(shape), 0.8),
    ]  # fmt: skip
    normal, truncated, uniform, whole, shuffled, dropped = first = run(tf, made)
    yield [x.dtype.name for x in first], round(normal.mean()), round(normal.std())
    yield round(truncated.min()), round(truncated.max()), round(float(truncated.std()) * 4)
    yield round(uniform.min()), round(uniform.max()), np.unique(whole), np.sort(shuffled)
    yield np.unique(dropped), round(float((dropped > 0).mean()), 1)
    with tf.Session() as other:
        yield [np.array_equal(a, b) for a, b in zip(first, other.run(made), strict=True)]
    yield [np.array_equal(a, b) for a, b in zip(first, run(tf, made), strict=True)]
    yield run(tf, tf.reduce_max(made[0] - made[0]))
