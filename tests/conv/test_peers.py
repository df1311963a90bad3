"""The same answers as PyTorch and SciPy."""

import numpy as np
import pytest
import scipy.signal
import torch
from torch.nn import functional

import convolt
from tests.support import reference
from tests.support.reference import assert_close, normal

TORCH_NAMES = {"swish": "silu", "hard_swish": "hardswish"}


@pytest.mark.parametrize(
    ("weight_shape", "options"),
    [
        ((48, 32, 3, 3), {"padding": 1}),
        ((48, 32, 5, 2), {"padding": "same", "dilation": 2}),
        ((20, 8, 3, 4), {"stride": (2, 3), "padding": (2, 1), "groups": 4}),
        ((64, 1, 13, 13), {"padding": 6, "groups": 32}),
    ],
)
def test_convolution_matches_pytorch(weight_shape, options):
    arrays = normal(2, 32, 29, 31), normal(*weight_shape), normal(weight_shape[0])
    want = functional.conv2d(*(torch.from_numpy(a).double() for a in arrays), **options).numpy()
    assert_close(convolt.conv2d(*arrays, **options), want, np.float32)
    assert_close(reference.conv2d(*arrays, **options), want, np.float64)


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_activations_and_their_defaults_match_pytorch(activation):
    x = np.linspace(-15, 15, 601).reshape(1, 1, 1, -1)
    want = getattr(functional, TORCH_NAMES.get(activation, activation))(torch.from_numpy(x))
    got = convolt.conv2d(x, np.ones((1, 1, 1, 1)), activation=activation)
    assert_close(got, want.numpy(), np.float64)


def test_a_large_filter_matches_scipy():
    image, kernel = normal(150, 170, dtype=np.float64), normal(21, 33, dtype=np.float64)
    got = convolt.conv2d(image[None, None], kernel[None, None], padding="same")[0, 0]
    assert_close(got, scipy.signal.correlate2d(image, kernel, mode="same"), np.float64)
