"""Recorded from Paddle 3.3: the last windows of pooling, and the smallest resizings."""

import itertools
from contextlib import contextmanager

import numpy as np

from tests.support.recordings import numbers, raises


@contextmanager
def isolated(paddle):
    paddle.disable_static()
    yield


def _with_gradient(paddle, function, shape, *arguments, **named):
    """As one array, which keeps the recording small."""
    x = paddle.to_tensor(numbers(*shape), stop_gradient=False)
    y = function(x, *arguments, **named)
    paddle.sum(y * paddle.to_tensor(numbers(*y.shape, seed=1))).backward()
    return np.concatenate([np.float32(y.shape), y.numpy().ravel(), x.grad.numpy().ravel()])


def gelu_by_name(paddle):
    x = paddle.to_tensor(numbers(9) * 2)
    for form in ("none", "tanh"):
        yield paddle.nn.functional.gelu(x, form).numpy(), paddle.nn.GELU(form)(x).numpy()
    yield raises(ValueError, paddle.nn.functional.gelu, x, "erf")


def uneven_padding(paddle):
    functional, shape = paddle.nn.functional, (1, 1, 5, 6)
    paddings = "SAME", [0, 1, 0, 2], [1, 0, 2, 0]
    for padding, stride, ceil in itertools.product(paddings, (1, 2), (False, True)):
        window = [3, 4], stride, padding
        yield _with_gradient(paddle, functional.max_pool2d, shape, *window, ceil_mode=ceil)
        for exclusive in (False, True):
            yield _with_gradient(paddle, functional.avg_pool2d, shape, *window, ceil, exclusive)


def windows_past_the_end(paddle):
    functional, x = paddle.nn.functional, paddle.to_tensor(numbers(1, 1, 5, 6))
    yield functional.max_pool2d(x, 7).numpy(), functional.avg_pool2d(x, 7).numpy()
    yield functional.avg_pool2d(x, 7, exclusive=False).numpy()
    yield list(functional.avg_pool2d(x, 1, 3, ceil_mode=True, exclusive=False).shape)
    yield list(functional.max_pool2d(x, 1, 3, "SAME", ceil_mode=True).shape)
    yield functional.adaptive_avg_pool2d(x, [None, 2]).numpy()


def resizing_to_one_element_or_to_the_same_size(paddle):
    targets = [{"size": size} for size in ([1, 1], [1, 4], [3, 1])]
    targets += [{"scale_factor": scale} for scale in (0.3, 1.1, [1.1, 2])]
    modes = [{"align_corners": True}, {"align_mode": 0}, {"align_mode": 1}]
    modes = [{"mode": "nearest"}, *({"mode": "bilinear", **mode} for mode in modes)]
    for target, mode in itertools.product(targets, modes):
        yield _with_gradient(
            paddle, paddle.nn.functional.interpolate, (1, 1, 5, 6), **target, **mode
        )


def dropping_everything(paddle):
    x = paddle.to_tensor(np.float32([np.inf, np.nan, 1]))
    yield paddle.nn.functional.dropout(x, 1.0).numpy()
