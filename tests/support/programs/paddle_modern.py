"""Recorded from Paddle 3.3, with FLAGS_enable_pir_api=0."""

import tempfile
from contextlib import contextmanager

import numpy as np

from tests.support.programs import executors
from tests.support.recordings import numbers, raises

IMAGES = 1, 2, 5, 6
LABELS = np.array([2, 0, 1, 1])


@contextmanager
def isolated(paddle):
    paddle.enable_static()
    with executors.emptied(paddle.static, paddle.utils.unique_name):
        yield
    paddle.disable_static()


def _tried(paddle, build, *arrays):
    """Eagerly: the result, and the gradients of its weighted sum."""
    paddle.disable_static()
    arrays = [numbers(*a, seed=at) if isinstance(a, tuple) else a for at, a in enumerate(arrays)]
    xs = [paddle.to_tensor(a, stop_gradient=at > 0 and a.ndim < 3) for at, a in enumerate(arrays)]
    y = build(*xs)
    if y.numpy().dtype.kind != "f" or arrays[0].dtype.kind != "f":
        return y.numpy()
    (y * paddle.to_tensor(numbers(*y.shape, dtype=y.numpy().dtype, seed=9))).sum().backward()
    return [y.numpy(), [x.grad.numpy() for x in xs if not x.stop_gradient]]


def _fixed(layer):
    for seed, x in enumerate(layer.parameters()):
        if not x.stop_gradient:
            x.set_value(numbers(*x.shape, seed=seed) * np.float32(0.3))
    return layer


def static_layers(paddle):
    layers, functional = paddle.static.nn, paddle.nn.functional
    for build in (
        lambda x: layers.conv2d(x, 4, 3, padding="SAME", groups=2, act="swish"),
        lambda x: layers.conv2d_transpose(x, 1, filter_size=3, stride=2, padding=1),
        lambda x: layers.fc(x, 3, activation="leaky_relu"), lambda x: layers.batch_norm(x, "relu"),
        lambda x: layers.batch_norm(x, data_layout="NHWC"), lambda x: paddle.flatten(x, 1),
        lambda x: functional.adaptive_avg_pool2d(x, 2), lambda x: paddle.mean(x, [2, 3]),
        lambda x: paddle.nn.Conv2D(2, 1, 2)(functional.max_pool2d(x, 2)),
    ):  # fmt: skip
        yield executors.tried(paddle.static, build, IMAGES)


def static_training(paddle):
    static = paddle.static
    x, label = static.data("x", [None, *IMAGES[1:]]), static.data("label", [None, 1], "int64")
    y = static.nn.fc(static.nn.batch_norm(static.nn.conv2d(x, 2, 3, bias_attr=False), "relu"), 3)
    loss, share = paddle.nn.functional.cross_entropy(y, label), static.accuracy(y, label)
    paddle.optimizer.Adam(0.01, epsilon=1e-3, weight_decay=0.1).minimize(loss)
    executor, feed = (
        executors.started(static),
        {"x": numbers(4, *IMAGES[1:]), "label": LABELS[:, None]},
    )
    yield [executor.run(feed=feed, fetch_list=[loss, share]) for _ in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        static.save_inference_model(f"{folder}/model", [x], [y], executor)
        program, names, targets = static.load_inference_model(f"{folder}/model", executor)
    yield names, executor.run(program, {"x": feed["x"]}, targets)


def convolutions(paddle):
    functional = paddle.nn.functional
    for options in (
        {"stride": [2, 1], "padding": [1, 2]}, {"padding": "SAME", "dilation": 2, "stride": 2},
        {"padding": [0, 1, 2, 0], "dilation": [1, 2]},
    ):  # fmt: skip
        for convolve in (functional.conv2d, functional.conv2d_transpose):
            yield _tried(
                paddle, lambda *xs, f=convolve, o=options: f(*xs, **o), IMAGES, (2, 2, 3, 2), (2,)
            )
    for make in (
        lambda: paddle.nn.Conv2D(2, 4, 3, groups=2, bias_attr=False),
        lambda: paddle.nn.Conv2D(2, 1, 3, padding=2, padding_mode="reflect"),
        lambda: paddle.nn.Conv2D(6, 1, 2, padding=1, padding_mode="circular", data_format="NHWC"),
        lambda: paddle.nn.Conv2DTranspose(2, 1, 3, 2, 1, output_padding=1),
    ):
        yield _tried(paddle, _fixed(make()), IMAGES)


def functions(paddle):
    functional = paddle.nn.functional
    names = "relu relu6 leaky_relu elu gelu hardsigmoid hardswish mish silu softplus log_softmax"
    for name in names.split():
        yield _tried(paddle, getattr(functional, name), numbers(2, 4) * 3)
    for build in (
        lambda x: functional.gelu(x, True), lambda x: functional.max_pool2d(x, 3, 2, 1),
        lambda x: functional.max_pool2d(x, 2, ceil_mode=True),
        lambda x: functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        lambda x: functional.avg_pool2d(x, [2, 3], 2, "SAME"),
        lambda x: functional.adaptive_avg_pool2d(x, [2, 4]),
        lambda x: functional.pad(x, [1, 0, 0, 2]),
        lambda x: functional.interpolate(x, scale_factor=1.5),
        lambda x: functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
        lambda x: functional.interpolate(x, [3, 8], mode="bilinear", align_corners=True),
        lambda x: functional.dropout(x, 0.4, training=False, mode="downscale_in_infer"),
        lambda x: x[0, ::-1, None, -2:, 1], lambda x: x.reshape([0, 6, -1]).transpose([2, 0, 1]),
        lambda x: paddle.concat(paddle.split(x, 3, -1)[::-2], 1), lambda x: x.squeeze([0, 1]),
        lambda x: paddle.stack([x, -x], 1).max([0, 1], True), lambda x: x.argmax(), paddle.mean,
        lambda x: (x > 0).sum(2), lambda x: 2**x / (x.abs() + 1) ** 0.5 - x.detach() * x,
        lambda x: paddle.where(x < 0, x, x * x).clip(max=1.0),
        lambda x: x @ x.transpose([0, 1, 3, 2]),
    ):  # fmt: skip
        yield _tried(paddle, build, IMAGES)
    for build in (lambda x: x / 2, lambda x: x * 1.5, lambda x: x + 1, lambda x: x == 1):
        yield _tried(paddle, build, LABELS)


def losses(paddle):
    functional, soft = paddle.nn.functional, np.float32([[0.2, 0, 0.8]] * 4)
    for labels in (LABELS, LABELS[:, None]):
        for options in ({}, {"reduction": "none"}, {"ignore_index": 1}):
            yield _tried(paddle, paddle.nn.CrossEntropyLoss(**options), (4, 3), labels)
    for build in (
        functional.mse_loss, paddle.nn.L1Loss("sum"), paddle.nn.BCEWithLogitsLoss(),
        lambda x, y: functional.cross_entropy(x, y, soft_label=True),
        paddle.nn.CrossEntropyLoss(label_smoothing=0.1),
    ):  # fmt: skip
        yield _tried(paddle, build, (4, 3), soft)
    yield paddle.metric.accuracy(*map(paddle.to_tensor, (numbers(4, 3), LABELS[:, None]))).numpy()


def tensors(paddle):
    paddle.disable_static()
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    yield list(x.shape), x.dtype == paddle.float32, paddle.to_tensor(1).numpy(), f"{x.sum():.2f}"
    square = x * x
    square.sum().backward(retain_graph=True)
    (square + x).backward()
    yield x.grad.numpy(), raises((RuntimeError, SystemError), square.backward), float(x[1]), len(x)
    x.clear_grad()
    with paddle.no_grad():
        yield x.grad.numpy(), (x * 2).stop_gradient, paddle.ones([1], "int32").numpy()
    yield (x * 2).stop_gradient, raises(ValueError, paddle.matmul, x, paddle.ones([3]))


def eager_training(paddle):
    paddle.disable_static()
    nn, optimizers = paddle.nn, paddle.optimizer

    class SmallNet(nn.Layer):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(
                nn.Conv2D(2, 3, 3, bias_attr=False), nn.BatchNorm2D(3), nn.ReLU()
            )
            self.heads = nn.LayerList([nn.MaxPool2D(2), nn.Flatten(), nn.Linear(6, 3)])

        def forward(self, x):
            return nn.Sequential(*self.heads)(self.body(x))

    x, labels = paddle.to_tensor(numbers(4, *IMAGES[1:])), paddle.to_tensor(LABELS)
    for make in (
        lambda learned: optimizers.SGD(0.1, learned, 0.1),
        lambda learned: optimizers.Momentum(
            0.1, 0.8, learned, True, paddle.regularizer.L1Decay(0.01)
        ),
        lambda learned: optimizers.Adam(0.01, epsilon=1e-3, parameters=learned),
        lambda learned: optimizers.AdamW(0.01, epsilon=1e-3, parameters=learned, weight_decay=0.5),
    ):
        net = _fixed(SmallNet())
        optimizer = make(net.parameters())
        for _ in range(3):
            loss = nn.functional.cross_entropy(net(x), labels)
            loss.backward(), optimizer.step(), optimizer.clear_grad()
            optimizer.set_lr(optimizer.get_lr() / 2)
            yield loss.numpy()
        copy = SmallNet()
        with tempfile.TemporaryDirectory() as folder:
            paddle.save(net.state_dict(), f"{folder}/net.pdparams")
            copy.set_state_dict(paddle.load(f"{folder}/net.pdparams"))
        copy.eval()
        yield copy(x).numpy(), net.full_name(), [(k, v.name) for k, v in net.named_parameters()]


def initializers(paddle):
    paddle.disable_static()
    paddle.seed(1)
    kinds = paddle.nn.initializer
    for initializer in (
        None, kinds.Uniform(0, 4), kinds.TruncatedNormal(1, 2), kinds.XavierNormal(gain=3),
        kinds.XavierUniform(), kinds.KaimingNormal(), kinds.KaimingUniform(None, 1.5, "leaky_relu"),
    ):  # fmt: skip
        for layer in (paddle.nn.Conv2D, paddle.nn.Conv2DTranspose):
            values = layer(60, 200, 3, groups=2, weight_attr=initializer).weight.numpy()
            yield round(float(values.mean()), 1) + 0, int(np.log(values.std()) * 3)
