"""KML's calls from Python."""

import array
import ctypes

import numpy as np
import pytest

from convolt import ShapeError, kml
from tests.support import reference
from tests.support.reference import assert_close, normal

SUMS = [474, 519, 564, 609, 744, 789, 834, 879, 1014, 1059, 1104, 1149, 1284, 1329, 1374, 1419]


@pytest.mark.parametrize(
    "buffer",
    [
        np.float32,
        lambda values: np.repeat(np.float32(values), 2)[::2],
        lambda values: array.array("f", values),
        lambda values: (ctypes.c_float * len(values))(*values),
        lambda values: bytearray(np.float32(values).tobytes()),
    ],
)
def test_the_documented_example_on_any_buffer(buffer):
    output = buffer([-1] * 18)
    image, kernel = buffer(range(1, 37)), list(range(1, 10))
    kml.conv2d_fp32(image, 1, 1, 6, 6, kernel, 3, 3, 1, 1, 0, 0, 1, 1, None, output, 1)
    assert np.frombuffer(bytes(memoryview(output)), np.float32).tolist() == [*SUMS, -1, -1]


@pytest.mark.parametrize(
    ("function", "dtype"), [(kml.conv2d_fp32, np.float32), (kml.conv2d_fp16, np.float16)]
)
def test_the_order_of_the_arguments(function, dtype):
    x, weight, bias = (
        normal(*shape, dtype=dtype) for shape in [(2, 3, 17, 19), (4, 3, 5, 2), (4,)]
    )
    want = reference.conv2d(x, weight, bias, stride=(2, 3), padding=(1, 4), dilation=(3, 2))
    output = np.empty(want.size, dtype)
    function(x.ravel(), 2, 3, 17, 19, weight.ravel(), 5, 2, 2, 3, 1, 4, 3, 2, bias, output, 4)
    assert_close(output.reshape(want.shape), want, dtype)


@pytest.mark.parametrize(
    ("index", "value", "error", "message"),
    [
        (0, None, TypeError, "input is a NoneType, expected a buffer"),
        (0, normal(35), ShapeError, "input has 35 elements, expected 36"),
        (0, np.ones(36), TypeError, "input holds float64, expected float32"),
        (1, 0, ValueError, "batch is 0, expected at least 1"),
        (6, 7, ShapeError, "spans 7x3"),
        (9, 0, ValueError, "stride_x is 0"),
        (10, -1, ValueError, "pad_height is -1"),
        (14, [], ShapeError, "bias has 0 elements, expected 1"),
        (15, [0.0] * 16, TypeError, "output is a list"),
        (15, bytes(64), ValueError, "output must be writeable"),
        (15, np.zeros((4, 4), np.float32).T, ValueError, "flat or C-contiguous"),
    ],
)
def test_a_bad_call_raises_and_writes_nothing(index, value, error, message):
    output = np.zeros(16, np.float32)
    arguments = [normal(36), 1, 1, 6, 6, normal(9), 3, 3, 1, 1, 0, 0, 1, 1, None, output, 1]
    arguments[index] = value
    with pytest.raises(error, match=message):
        kml.conv2d_fp32(*arguments)
    assert not output.any()
