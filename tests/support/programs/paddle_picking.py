"""Recorded from Paddle 1.8."""

import numpy as np

from tests.support.programs.executors import emptied, tried


def isolated(paddle):
    return emptied(paddle.fluid, paddle.fluid.unique_name)


def picking(paddle):
    fluid, layers = paddle.fluid, paddle.fluid.layers
    for name, build in {
        "top": lambda x: layers.topk(x, 2)[1],
        "slopes": lambda x: layers.prelu(x, "channel"),
        "filled": lambda x: x + layers.fill_constant_batch_size_like(x, [1, 3, 2, 4], "float32", 2),
    }.items():
        yield name, tried(fluid, build, (2, 3, 2, 4))
    yield "rows", tried(fluid, layers.gather, (3, 4), np.array([2, 0]))
