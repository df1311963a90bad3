"""Saves an inference model with Paddle 1.8: with a file for each parameter, and combined."""

import numpy as np
from paddle import fluid

from tests.support.recordings import numbers
from tests.support.saved import archived

layers = fluid.layers


def outputs(x):
    y = layers.batch_norm(layers.conv2d(x, 4, 3, padding=1), act="relu")
    return [
        layers.fc(y, 3, act="softmax"), layers.sums([x, y]), layers.prelu(x, "element"),
        layers.resize_bilinear(x, scale=1.5), layers.resize_nearest(x, [5, 7]),
        layers.resize_bilinear(x, layers.shape(x)[2:] + 1, align_corners=False, align_mode=0),
        layers.lrn(x), layers.shuffle_channel(x, 2), layers.pad2d(x, [1, 0, 2, 1], "edge"),
        layers.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]), layers.dropout(x, 0.3), layers.mean(x),
        layers.flatten(x, 2), layers.topk(x, 2)[1], layers.hard_swish(x), layers.leaky_relu(x),
        layers.fill_constant_batch_size_like(x, [-1, 3], "float32", 2), layers.l2_normalize(x, 1),
        layers.expand(x, [1, 2, 1, 1]), layers.pool2d(x, 3, "avg", 2, 1, exclusive=False),
        layers.elementwise_mul(x, layers.reduce_mean(x, [2, 3]), axis=0), layers.layer_norm(x),
        layers.conv2d_transpose(x, 1, filter_size=3, stride=2), layers.reshape(x, [0, -1, 6]),
        layers.matmul(x, x, transpose_x=True, alpha=0.5), layers.scale(x, 2.0, 1.0, False),
    ]  # fmt: skip


if __name__ == "__main__":
    targets, executor = outputs(fluid.data("x", [None, 4, 4, 6])), fluid.Executor(fluid.CPUPlace())
    program = fluid.default_main_program()
    executor.run(fluid.default_startup_program())
    # An op's call stack has the paths of the machine.
    fluid.framework.traceback.format_stack = list
    for op in program.global_block().ops:
        op._remove_attr("op_callstack")
    with archived("paddle_1") as folder:
        x = numbers(2, 4, 4, 6)
        np.savez(folder / "results", *executor.run(program.clone(True), {"x": x}, targets), x=x)
        for name, files in ("separate", ()), ("combined", ("model", "params")):
            fluid.io.save_inference_model(
                str(folder / name), ["x"], targets, executor, None, *files
            )
