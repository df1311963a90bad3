"""`conv2d_transpose` and `conv2d_grad_input`."""

import numpy as np
import pytest
import torch
from hypothesis import given

import convolt
from convolt import ShapeError, conv2d_grad_input, conv2d_transpose
from tests.support import reference
from tests.support.reference import LAYOUTS, assert_close, in_layout, normal
from tests.support.strategies import convolutions


@given(case=convolutions("auto"))
def test_the_input_gradient_for_any_geometry(case):
    x, weight, _, options = case
    del options["activation"]
    grad = normal(*reference.conv2d(x, weight, **options).shape, dtype=x.dtype)
    want = reference.conv2d_grad_input(grad, weight, x.shape, **options)
    for layout in LAYOUTS:
        shape = in_layout(x, layout).shape
        if layout == "NHWC":  # as PyTorch stores weights beside such images
            weight = in_layout(weight, layout).transpose(0, 3, 1, 2)
        got = conv2d_grad_input(in_layout(grad, layout), weight, shape, layout=layout, **options)
        assert got.flags.c_contiguous
        assert_close(got, in_layout(want, layout), x.dtype)


@given(case=convolutions("auto"))
def test_the_reference_is_the_adjoint_of_the_convolution(case):
    x, weight, _, options = case
    del options["activation"]
    y = reference.conv2d(x, weight, **options)
    grad = normal(*y.shape, dtype=np.float64)
    back = reference.conv2d_grad_input(grad, weight, x.shape, **options)
    assert np.vdot(back, x.astype(float)) == pytest.approx(np.vdot(y, grad), 1e-9, 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("weight_shape", "options"),
    [
        ((24, 40, 3, 3), {"padding": 1}),
        ((24, 20, 2, 2), {"stride": 2}),
        ((24, 32, 4, 4), {"stride": 2, "padding": 1}),
        ((24, 3, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
        ((24, 5, 1, 2), {"stride": (3, 4), "output_padding": (2, 0)}),
        ((24, 2, 5, 3), {"stride": (2, 3), "padding": (7, 0), "dilation": (2, 3), "groups": 4}),
        ((24, 1, 3, 3), {"dilation": 3, "output_padding": 2, "groups": 24}),
    ],
)
def test_the_transpose_matches_pytorch(weight_shape, options, layout):
    x, weight = normal(2, 24, 13, 18), normal(*weight_shape)
    bias = normal(weight_shape[1] * options.get("groups", 1))
    tensors = (torch.from_numpy(array).double() for array in (x, weight, bias))
    want = torch.conv_transpose2d(*tensors, **options).numpy()
    got = conv2d_transpose(in_layout(x, layout), weight, bias, layout=layout, **options)
    assert_close(got, in_layout(want, layout), np.float32)


@pytest.mark.parametrize("taps", [1, 2, 3, 6])
def test_same_padding_multiplies_the_size_by_the_stride(taps):
    x, weight = normal(1, 4, 5, 7), normal(4, 3, taps, taps)
    options = {"stride": (2, 3), "padding": "same"}
    want = reference.conv2d_grad_input(x, weight, (1, 3, 10, 21), **options)
    assert_close(conv2d_transpose(x, weight, **options), want, np.float32)


@pytest.mark.parametrize("algorithm", ["direct", "winograd", "fft"])
def test_every_algorithm_keeps_nan_in_place_and_its_bits_across_threads(algorithm, set_threads):
    grad, weight = normal(2, 32, 20, 20), normal(32, 32, 5, 5)
    grad[1, 3, 7, 0], grad[0, 0, 19, 4] = np.nan, np.inf
    arguments, options = (grad, weight, (2, 32, 40, 39)), {"stride": 2, "padding": 2}
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(conv2d_grad_input(*arguments, algorithm=algorithm, **options))
    assert results[0].tobytes() == results[1].tobytes()
    assert_close(results[0], reference.conv2d_grad_input(*arguments, **options), np.float32)


def test_odd_arrays_and_an_empty_batch():
    x, weight = normal(2, 6, 9, 8), normal(6, 4, 3, 3)
    odd = x.astype(">f4")[:, :, ::-1], np.asfortranarray(weight, np.float64)
    want = conv2d_transpose(x[:, :, ::-1].copy(), weight, stride=2)
    np.testing.assert_array_equal(conv2d_transpose(*odd, stride=2), want)
    assert conv2d_transpose(x[:0], weight, stride=2).shape == (0, 4, 19, 17)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"output_padding": 1}, ValueError, "output_padding is 1, expected less than the stride"),
        ({"stride": 2, "padding": "same", "output_padding": 1}, ValueError, "0 with padding"),
        ({"padding": 6}, ShapeError, "padding"),
        ({"x": normal(1, 5, 4, 4)}, ShapeError, "5 channels"),
        ({"x": np.ones((1, 6, 4, 4), int)}, TypeError, "astype"),
        ({"bias": normal(6)}, ShapeError, r"expected \(4,\)"),
        ({"groups": 4}, ShapeError, "divisor of weight's 6 channels"),
        ({"weight": normal(6, 4, 1, 1), "algorithm": "winograd"}, ValueError, "cannot serve"),
        ({"stride": 2**31 - 1}, ShapeError, "too large"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        conv2d_transpose(**{"x": normal(1, 6, 4, 4), "weight": normal(6, 4, 3, 3)} | changes)


def test_a_gradient_of_the_wrong_shape_is_named():
    with pytest.raises(convolt.ShapeError, match=r"\(1, 6, 4, 4\), expected \(1, 6, 7, 7\)"):
        conv2d_grad_input(normal(1, 6, 4, 4), normal(6, 4, 3, 3), (1, 4, 9, 9))
