"""Recorded from Paddle 1.8."""

import itertools
import tempfile

import numpy as np

from tests.support.programs.executors import emptied, parameters, started, stored, tried
from tests.support.recordings import numbers, raises

IMAGES = 2, 4, 5, 6
LABELS = np.array([[2], [0], [1], [1]])


def isolated(paddle):
    return emptied(paddle.fluid, paddle.fluid.unique_name)


def convolutions(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    for options in (
        {}, {"padding": [1, 0, 2, 1], "stride": (2, 1)}, {"padding": "same", "stride": 2},
        {"groups": 2, "dilation": [1, 2], "act": "softmax", "bias_attr": False},
        {"data_format": "NHWC", "padding": [[0, 0], [1, 0], [0, 2], [0, 0]], "act": "relu"},
    ):  # fmt: skip
        yield tried(fluid, lambda x, o=options: layers.conv2d(x, 2, [3, 2], **o), IMAGES)
    for options in (
        {"filter_size": 3}, {"filter_size": 2, "stride": 2, "groups": 2, "act": "tanh"},
        {"filter_size": 3, "stride": 2, "padding": 1, "output_size": [6, 5]},
        {"output_size": [7, 8], "stride": 2}, {"filter_size": 2, "dilation": 2, "padding": [1, 0]},
        {"filter_size": 4, "stride": 2, "padding": "SAME"},
        {"filter_size": 2, "data_format": "NHWC"},
    ):  # fmt: skip
        yield tried(fluid, lambda x, o=options: layers.conv2d_transpose(x, 2, **o), (1, 2, 3, 3))


def pooling_and_resizing(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    settings = (
        {"pool_size": 2}, {"global_pooling": True}, {"global_pooling": True, "data_format": "NHWC"},
        {"pool_size": 3, "pool_stride": 2, "pool_padding": 1, "exclusive": False},
        {"pool_size": [2, 3], "pool_stride": 2, "ceil_mode": True},
        {"pool_size": 3, "pool_stride": 2, "ceil_mode": True, "exclusive": False},
        {"pool_size": 3, "pool_stride": 2, "pool_padding": "SAME"},
    )  # fmt: skip
    for kind, options in itertools.product(("max", "avg"), settings):
        yield tried(
            fluid, lambda x, k=kind, o=options: layers.pool2d(x, pool_type=k, **o), (1, 2, 5, 6)
        )
    for build in (
        lambda x: layers.adaptive_pool2d(x, [3, 4], "avg"),
        lambda x: layers.adaptive_pool2d(x, [1, 3]),
        lambda x: layers.resize_nearest(x, scale=2.0), lambda x: layers.resize_bilinear(x, [7, 4]),
        lambda x: layers.resize_nearest(x, [7, 4], align_corners=False),
        lambda x: layers.resize_bilinear(x, [7, 9], align_corners=False, align_mode=0),
        lambda x: layers.resize_bilinear(x, scale=1.5, align_corners=False),
        lambda x: layers.pad2d(x, [1, 0, 2, 1], "reflect"), lambda x: layers.lrn(x, 3, alpha=0.1),
    ):  # fmt: skip
        yield tried(fluid, build, (1, 2, 5, 6))


def activations(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    names = """relu relu6 leaky_relu elu gelu selu swish hard_swish hard_sigmoid sigmoid tanh brelu
    softplus softsign soft_relu stanh logsigmoid tanh_shrink softshrink hard_shrink thresholded_relu
    abs exp square softmax"""
    for name in names.split():
        yield tried(fluid, getattr(layers, name), numbers(2, 4) * 3)
        yield tried(fluid, lambda x, act=name: layers.scale(x, 3.0, act=act), (2, 4))[1]
    yield tried(fluid, lambda x: layers.leaky_relu(x, 0.3) + layers.elu(x, alpha=2.0), (2, 4))


def tensors(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    for build in (
        layers.mean, layers.reduce_sum, layers.flatten, lambda x: layers.flatten(x, 2),
        lambda x: layers.reduce_mean(x, [1, 2], True), lambda x: layers.reduce_max(x, -1),
        lambda x: layers.reshape(x, [0, 6, 2], act="relu"), lambda x: layers.reshape(x, [-1, 12]),
        lambda x: layers.concat([x, x * 2], 1),
        lambda x: layers.concat(layers.split(x, [1, 3])[::-1], 2),
        lambda x: layers.transpose(x, [1, 2, 0]), lambda x: layers.argmax(x, 1),
        lambda x: layers.squeeze(layers.unsqueeze(x, [1, 3]), [1]), lambda x: x[:, 1, :2],
        lambda x: layers.sums([x, 1 - x, x / 2]), lambda x: layers.clip(x, -0.5, 0.5),
        lambda x: layers.fc(x, 2, act="relu"), lambda x: layers.fc([x, x * x], 2, 2),
        lambda x: layers.matmul(x, x, True, alpha=0.5), lambda x: layers.cast(x, "float64"),
        lambda x: x * layers.create_parameter([4], "float32"),
        lambda x: x + layers.fill_constant([1], "float32", 2),
        lambda x: layers.batch_norm(x, use_global_stats=True), lambda x: layers.dropout(x, 0.0),
    ):  # fmt: skip
        yield tried(fluid, build, (2, 3, 4))
    for name in ("add", "sub", "mul", "div", "max", "min"):
        function = getattr(layers, f"elementwise_{name}")
        yield tried(fluid, lambda x, y, f=function: f(x, y, 1, "relu"), (2, 3, 4), (3,))


def losses(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    soft = np.float32([[0.2, 0, 0.8]] * 4)
    for build, labels in (
        (lambda x, y: layers.cross_entropy(layers.softmax(x), y), LABELS),
        (lambda x, y: layers.cross_entropy(layers.softmax(x * 300), y), LABELS),
        (lambda x, y: layers.cross_entropy(layers.softmax(x), y, ignore_index=1), LABELS),
        (lambda x, y: layers.cross_entropy(layers.softmax(x), y, True), soft),
        (layers.softmax_with_cross_entropy, LABELS), (layers.square_error_cost, soft),
        (lambda x, y: layers.softmax_with_cross_entropy(x, y, True), soft),
        (layers.sigmoid_cross_entropy_with_logits, soft),
        (lambda x, y: x * layers.one_hot(y, 3), LABELS),
    ):  # fmt: skip
        yield tried(fluid, build, (4, 3), labels)
    x, y = fluid.data("x", [None, 3]), fluid.data("y", [4, 1], "int64")
    shares = [
        layers.softmax_with_cross_entropy(x, y),
        layers.accuracy(x, y),
        layers.accuracy(x, y, k=2),
    ]
    yield started(fluid).run(feed={"x": numbers(4, 3), "y": LABELS}, fetch_list=shares)


def _network(fluid):
    image, label = (
        fluid.layers.data("image", [1, 8, 8]),
        fluid.layers.data("label", [1], dtype="int64"),
    )
    y = fluid.nets.simple_img_conv_pool(image, 3, 3, 2, 2, act="relu")
    y = fluid.layers.batch_norm(y, momentum=0.5)
    y = fluid.nets.img_conv_group(y, [2, 2], 2, conv_act="tanh", conv_with_batchnorm=[False, False])
    decayed = fluid.ParamAttr("head", None, 0.5, fluid.regularizer.L1Decay(0.1))
    y = fluid.layers.fc(y, 3, param_attr=decayed, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(y, label))
    return fluid.DataFeeder([image, "label"], fluid.CPUPlace()), y, loss


def _examples():
    return ((numbers(64, seed=seed), seed % 3) for seed in range(10))


def training(paddle):
    fluid = paddle.fluid
    optimizers, decay = fluid.optimizer, fluid.regularizer.L2DecayRegularizer(0.01)
    for make in (
        lambda: optimizers.SGDOptimizer(fluid.layers.piecewise_decay([1, 2], [0.3, 0.1, 0.01])),
        lambda: optimizers.Momentum(
            fluid.layers.cosine_decay(0.1, 2, 3), 0.9, regularization=decay
        ),
        lambda: optimizers.Momentum(fluid.layers.exponential_decay(0.1, 2, 0.5), 0.5, None, True),
        lambda: optimizers.AdamOptimizer(0.01, epsilon=1e-3),
    ):
        with isolated(paddle):
            feeder, _, loss = _network(fluid)
            before = fluid.default_main_program().clone(for_test=True)
            pairs = make().minimize(loss)[1]
            after, executor = fluid.default_main_program().clone(for_test=True), started(fluid)
            for batch in paddle.batch(_examples, 4)():
                for program in (None, before, after):
                    yield executor.run(program, feeder.feed(batch), [loss.name])
            yield sorted((x.name, gradient.name) for x, gradient in pairs)
            yield [[x.name, stored(fluid, x.name)] for x in parameters(fluid)]


def saved_models(paddle):
    fluid = paddle.fluid
    feeder, y, loss = _network(fluid)
    fluid.optimizer.Adam(0.01, epsilon=1e-3).minimize(loss)
    executor, feed = started(fluid), feeder.feed(_examples())
    executor.run(feed=feed)
    with tempfile.TemporaryDirectory() as folder:
        fluid.io.save_inference_model(f"{folder}/model", ["image"], [y], executor)
        fluid.io.save_persistables(executor, f"{folder}/state")
        for _ in range(2):
            yield [executor.run(feed=feed, fetch_list=[loss]) for _ in range(2)]
            fluid.io.load_persistables(executor, f"{folder}/state")
        with fluid.scope_guard(fluid.core.Scope()):
            program, names, targets = fluid.io.load_inference_model(f"{folder}/model", executor)
            images = {names[0]: feed["image"]}
            yield names, executor.run(program, images, targets)
            fluid.global_scope().find_var("head").get_tensor().set(numbers(8, 3), executor.place)
            yield executor.run(program, images, targets)


def inputs_and_shared_names(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    shapes = [layers.data("a", [3]), layers.data("b", [-1, 3]), layers.data("c", [3], False)]
    yield [x.shape for x in shapes], raises(ValueError, layers.pool2d, shapes[0], 2, "mean")
    first = layers.fc(shapes[0], 2, param_attr="w", bias_attr=False, name="first")
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        second = layers.fc(
            layers.data("a", [3]), 2, param_attr=fluid.ParamAttr("w"), bias_attr=False
        )
        other = fluid.default_main_program()
    executor, feed = started(fluid), {"a": numbers(2, 3)}
    yield first.name, executor.run(None, feed, [first]), executor.run(other, feed, [second])
    yield [len(batch) for batch in paddle.batch(paddle.reader.shuffle(_examples, 3), 4, True)()]


def initializers(paddle):
    fluid, kinds = paddle.fluid, paddle.fluid.initializer
    made = [
        None, kinds.Constant(0.5), kinds.Uniform(-1, 3), kinds.Normal(1.0, 0.5), kinds.MSRA(),
        kinds.TruncatedNormal(scale=0.5), kinds.Xavier(False), kinds.MSRAInitializer(False, 10),
    ]  # fmt: skip
    for shape, initializer in itertools.product(([200, 40, 3, 3], [100, 900]), made):
        fluid.layers.create_parameter(shape, "float32", default_initializer=initializer)
    fluid.default_startup_program().random_seed = 1
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    for x in parameters(fluid):
        values = stored(fluid, x.name)
        yield round(float(values.mean()), 1) + 0, int(np.log(values.std() + 1e-9) * 3)
