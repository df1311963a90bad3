"""Saves an inference model and pickled parameters with Paddle 2.6."""

import numpy as np
import paddle
from paddle import nn
from paddle.nn.functional import interpolate, normalize

from tests.support.recordings import numbers
from tests.support.saved import archived


def outputs(x):
    layers = [
        nn.Conv2DTranspose(4, 1, 3, 2, 1, 1), nn.Conv2D(4, 4, 3, 2, "SAME", groups=4), nn.PReLU(4),
        nn.Conv2D(4, 2, 2, padding=[1, 0, 2, 1], dilation=2), nn.GroupNorm(2, 4),
        nn.InstanceNorm2D(4), nn.PixelShuffle(2), nn.ChannelShuffle(2), nn.Linear(6, 2),
        nn.AvgPool2D(3, 2, 1, ceil_mode=True, exclusive=False), nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.AdaptiveAvgPool2D((3, 4)), nn.AdaptiveMaxPool2D(1), nn.Pad2D([1, 2, 0, 1], "reflect"),
        nn.GELU(), nn.Softplus(2), nn.Hardswish(), nn.Hardsigmoid(), nn.LogSoftmax(1),
    ]  # fmt: skip
    sizes = paddle.shape(x)
    return [
        *(layer(x) for layer in layers),
        nn.LSTM(4, 3, 2, "bidirect")(x.mean(2).transpose([0, 2, 1]))[0], normalize(x),
        interpolate(x, scale_factor=1.5, mode="bilinear"), interpolate(x, [sizes[2] + 1, 7]),
        interpolate(x, sizes[2:] + 1, mode="bilinear", align_corners=True), x[:, 1, ::2, -1],
        x.reshape([sizes[0], 4, -1]), x[:, :, 1 : sizes[2] - 1], paddle.topk(x, 2, 1)[1], x.sum(),
        x.argmax(1), paddle.stack(paddle.unstack(x, 1), 2), paddle.split(x, [1, -1], 1)[1],
        x[:, :1].expand([-1, 2, -1, -1]), x.clip(-1, 0.5) ** 2, x.unsqueeze(1).flatten(1),
        paddle.where(x > 0, x, paddle.ones_like(x)), paddle.gather(x, paddle.to_tensor([2, 0]), 1),
        paddle.arange(0, sizes[2] // 2), paddle.full([sizes[0], 2], 1.5),
    ]  # fmt: skip


def save_model(folder):
    paddle.enable_static()
    x, executor = paddle.static.data("x", [None, 4, None, 6]), paddle.static.Executor()
    targets, values = outputs(x), numbers(2, 4, 4, 6)
    executor.run(paddle.static.default_startup_program())
    np.savez(folder / "results", *executor.run(feed={"x": values}, fetch_list=targets), x=values)
    paddle.static.save_inference_model(str(folder / "net"), x, targets, executor)
    path = folder / "net.pdmodel"
    program = paddle.static.deserialize_program(path.read_bytes())
    for op in program.global_block().ops:
        op._remove_attr("op_callstack")  # which has the paths of the machine
    path.write_bytes(program.desc.serialize_to_string())


if __name__ == "__main__":
    with archived("paddle_2") as folder:
        layer = nn.Linear(2, 3)
        layer.weight.set_value(numbers(2, 3))
        state = {"model": layer.state_dict(), "epoch": 3, "best": np.float32(0.5)}
        for protocol in 2, 4:
            paddle.save(state, str(folder / f"protocol_{protocol}.pdparams"), protocol=protocol)
        save_model(folder)
