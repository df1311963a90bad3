"""Convolution, layers and losses."""

import itertools

import numpy as np

from tests.support.programs.sessions import described, fixed, isolated, names, run, tried  # noqa: F401
from tests.support.recordings import numbers, raises

IMAGES = 2, 5, 6, 2
LABELS = np.array([2, 0, 1, 1])


def convolutions(tf):
    for strides, padding, dilations in (
        ([1, 1, 1, 1], "SAME", None), ([1, 2, 3, 1], "SAME", None), ([1, 2, 1, 1], "VALID", None),
        ([1, 1, 1, 1], "SAME", [1, 2, 3, 1]), (2, [[0, 0], [1, 2], [0, 1], [0, 0]], None),
    ):  # fmt: skip
        options = {"strides": strides, "padding": padding, "dilations": dilations or [1] * 4}
        yield tried(tf, lambda x, w, o=options: tf.nn.conv2d(x, w, **o), IMAGES, (3, 2, 2, 3))
    for dtype in (np.float16, np.float64):
        x, w = numbers(*IMAGES, dtype=dtype), numbers(2, 2, 2, 1, dtype=dtype)
        yield tried(tf, lambda x, w: tf.nn.conv2d(x, w, [1] * 4, "SAME"), x, w)
    mixing = numbers(1, 1, 6, 2)
    for build in (
        lambda x, w: tf.nn.conv2d(x[:, :2], w, [1, 1, 2, 1], "SAME", True, "NCHW"),
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 1, 1, 1], "VALID", rate=[2, 2]),
        lambda x, w: tf.nn.separable_conv2d(x, w, mixing, [1, 1, 1, 1], "SAME"),
        lambda x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME"),
        lambda x, w: tf.nn.conv1d(x[:, 0], w[0], 2, "SAME"),
    ):  # fmt: skip
        yield tried(tf, build, IMAGES, (3, 2, 2, 3))
    for padding, sizes in (("SAME", [5, 6]), ("SAME", [6, 4]), ("VALID", [8, 7])):

        def transposed(x, w, padding=padding, sizes=sizes):
            shape = tf.stack([tf.shape(x)[0], *sizes, 2])
            return tf.nn.conv2d_transpose(x, w, shape, [1, 2, 3, 1], padding)

        yield tried(tf, transposed, (2, 3, 2, 3), (3, 2, 2, 3))
    x, w = tf.zeros(IMAGES), tf.zeros([3, 3, 2, 1])
    for wrong in (
        lambda: tf.nn.conv2d(x, w, [1] * 4, "FULL"), lambda: tf.nn.conv2d(x, w, [1] * 3, "SAME"),
        lambda: tf.nn.conv2d(x, tf.zeros([3, 3, 3, 1]), [1] * 4, "SAME"),
        lambda: tf.nn.conv2d(x, tf.zeros([9, 9, 2, 1]), [1] * 4, "VALID"),
        lambda: tf.nn.conv2d(x[0, 0], w, [1] * 4, "SAME"),
    ):  # fmt: skip
        yield raises(ValueError, wrong)


def pooling_and_resizing(tf):
    for pool, padding in itertools.product((tf.nn.max_pool, tf.nn.avg_pool), ("SAME", "VALID")):
        yield tried(tf, lambda x, f=pool, p=padding: f(x, [1, 3, 2, 1], [1, 2, 1, 1], p), IMAGES)
    for resize in (tf.image.resize_bilinear, tf.image.resize_nearest_neighbor):
        for options in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            yield tried(tf, lambda x, f=resize, o=options: f(x, [7, 4], **o), (1, 5, 6, 1))
    x = tf.placeholder(tf.float32, [1, None, None, 1])
    doubled = tf.image.resize_images(
        x, tf.shape(x)[1:3] * 2, tf.image.ResizeMethod.NEAREST_NEIGHBOR
    )
    yield doubled.shape.as_list(), doubled.eval({x: numbers(1, 2, 3, 1)})


def activations_and_norms(tf):
    for name in "relu relu6 elu selu softplus softsign leaky_relu softmax log_softmax".split():  # noqa: SIM905
        yield tried(tf, getattr(tf.nn, name), numbers(3, 4) * 4)
    scale, shift = numbers(2, 2)
    for build in (
        tf.nn.l2_loss, tf.nn.lrn, lambda x: tf.nn.lrn(x, 4, 1.0, 0.1, 0.75),
        lambda x: tf.nn.l2_normalize(x, 1), lambda x: tf.nn.softmax(x, 1),
        lambda x: tf.stack(tf.nn.moments(x, [0, 1, 2])),
        lambda x: tf.nn.moments(x, [1], keep_dims=True)[1],
        lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), shift, scale, 1e-3),
        lambda x: tf.nn.fused_batch_norm(x, scale, shift)[0],
        lambda x: tf.nn.bias_add(x, [1.0, 2.0, 3.0], "NCHW"), lambda x: tf.nn.top_k(x, 2).indices,
    ):  # fmt: skip
        yield tried(tf, build, (2, 3, 2, 2))
    yield tried(tf, tf.nn.xw_plus_b, (3, 4), (4, 2), (2,))
    yield tried(tf, lambda x: tf.nn.in_top_k(x, LABELS, 2), (4, 3))
    yield run(tf, list(tf.nn.fused_batch_norm(numbers(*IMAGES), scale, shift)[1:]))


def losses(tf):
    hot, weights = np.eye(3, dtype=np.float32)[LABELS], np.float32([1, 0, 2, 0.5])
    for build in (
        lambda x, p: tf.nn.softmax_cross_entropy_with_logits(labels=p, logits=x),
        lambda x, p: tf.nn.softmax_cross_entropy_with_logits_v2(labels=p, logits=x * 50),
        lambda x, p: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=LABELS, logits=x),
        lambda x, p: tf.nn.sigmoid_cross_entropy_with_logits(labels=p, logits=x * 50),
        lambda x, p: tf.nn.weighted_cross_entropy_with_logits(p, x, 3.0),
        lambda x, p: tf.losses.softmax_cross_entropy(p, x, weights, 0.1),
        lambda x, p: tf.losses.sparse_softmax_cross_entropy(LABELS[:, None], x, 2.0),
        lambda x, p: tf.losses.sigmoid_cross_entropy(p, x, weights[:, None], 0.2),
        lambda x, p: tf.losses.mean_squared_error(p, x, reduction=tf.losses.Reduction.NONE),
        lambda x, p: tf.losses.absolute_difference(p, x, hot, reduction="weighted_mean"),
        lambda x, p: tf.losses.mean_squared_error(p, x, 0.0),
    ):  # fmt: skip
        yield tried(tf, build, (4, 3), hot * 0.9)
    yield len(tf.losses.get_losses())
    x = tf.placeholder(tf.int32, [4])
    outside = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=x, logits=hot)
    yield raises(tf.errors.InvalidArgumentError, outside.eval, {x: LABELS + 1})
    yield raises(ValueError, tf.nn.sigmoid_cross_entropy_with_logits, x, None)


def metrics(tf):
    labels, guesses = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int32, [None])
    value, update = tf.metrics.accuracy(labels, guesses)
    mean, step = tf.metrics.mean(guesses, labels)
    yield names(tf.local_variables()), raises(tf.errors.FailedPreconditionError, value.eval)
    for _ in range(2):
        tf.local_variables_initializer().run()
        yield value.eval()
        for given in ([2, 0, 0, 0], [2, 0, 1, 1]):
            yield run(tf, [update, step], {labels: LABELS, guesses: given}), run(tf, [value, mean])


def layers(tf):
    options = {"kernel_initializer": fixed(tf), "bias_initializer": fixed(tf, 1)}
    x = tf.placeholder(tf.float32, [None, *IMAGES[1:]])
    made = [
        tf.layers.conv2d(x, 3, 3, activation=tf.nn.relu, **options),
        tf.layers.conv2d(x, 2, [1, 2], 2, "SAME", use_bias=False, name="named", **options),
        tf.layers.conv2d(-x, 2, [1, 2], 2, "same", use_bias=False, name="named", reuse=True),
        tf.layers.conv2d(x, 1, 2, dilation_rate=2, padding="same", trainable=False, **options),
        tf.layers.conv2d(x, 2, 2, data_format="channels_first", **options),
        tf.layers.conv2d_transpose(x, 1, 3, 2, "same", **options),
        tf.layers.conv2d_transpose(x, 1, (3, 1), (2, 2), **options),
        tf.layers.max_pooling2d(x, 2, 2), tf.layers.average_pooling2d(x, [3, 2], 2, "same"),
        tf.layers.flatten(x), tf.layers.dense(tf.layers.flatten(x), 3, tf.tanh, **options),
        tf.layers.dense(x, 1, kernel_regularizer=tf.nn.l2_loss, **options), tf.layers.dropout(x),
    ]  # fmt: skip
    tf.global_variables_initializer().run()
    yield from ([y.shape.as_list(), run(tf, y, {x: numbers(*IMAGES)})] for y in made)
    yield [made[at].name for at in (0, 1, 7, 9, 10)]
    yield [described(one) for one in tf.global_variables()], names(tf.trainable_variables())
    yield run(tf, tf.losses.get_regularization_loss())
    yield raises(ValueError, tf.layers.dense, x, 1, name="dense")


def batch_norm_by_placeholder(tf):
    x, training = tf.placeholder(tf.float32, [None, *IMAGES[1:]]), tf.placeholder(tf.bool)
    y = tf.layers.conv2d(x, 3, 3, use_bias=False, kernel_initializer=fixed(tf))
    y = tf.nn.relu(tf.layers.batch_normalization(y, momentum=0.8, training=training))
    y = tf.layers.dropout(tf.layers.flatten(y), 0.0, training=training)
    y = tf.layers.dense(y, 2, kernel_initializer=fixed(tf))
    y = tf.layers.batch_normalization(y, momentum=0.5, scale=False, training=training)
    loss = tf.reduce_mean(tf.square(y - numbers(4, 2)))
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.control_dependencies(updates):
        step = tf.train.MomentumOptimizer(0.05, 0.9).minimize(loss)
    yield len(updates), names(tf.global_variables())
    tf.global_variables_initializer().run()
    for seed, learns in enumerate((True, True, False, True)):
        feeds = {x: numbers(4, *IMAGES[1:], seed=seed), training: learns}
        yield (
            run(tf, [step, loss], feeds)[1],
            loss.eval(feeds),
            loss.eval(feeds | {training: False}),
        )
    yield run(tf, tf.global_variables())


def batch_norm_by_hand(tf):
    """As programs wrote it before there was a layer."""
    x, training = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.bool)
    scale = tf.Variable(tf.ones([3]))
    batch = tf.nn.moments(x * scale, [0])
    average = tf.train.ExponentialMovingAverage(0.5)

    def updated():
        with tf.control_dependencies([average.apply(list(batch))]):
            return tf.identity(batch[0]), tf.identity(batch[1])

    mean, variance = tf.cond(training, updated, lambda: tuple(map(average.average, batch)))
    y = tf.nn.batch_normalization(x, mean, variance, None, scale, 1e-3)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(y**3))
    tf.global_variables_initializer().run()
    for seed, learns in enumerate((True, True, False, True, False)):
        feeds = {x: numbers(4, 3, seed=seed), training: learns}
        yield y.eval(feeds), step.run(feeds), scale.eval()
