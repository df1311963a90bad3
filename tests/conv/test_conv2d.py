"""The public calls: what their arguments mean, and what they refuse."""

import copy
import pickle

import numpy as np
import pytest

import convolt
from convolt import ShapeError
from tests.support import reference
from tests.support.reference import DTYPES, LAYOUTS, assert_close, in_layout, normal


def through_a_layer(x, weight, bias=None, *, out=None, **options):
    return convolt.Conv2d(weight, bias, **options)(x, out=out)


@pytest.fixture(params=[convolt.conv2d, through_a_layer])
def conv2d(request):
    return request.param


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sum_worked_by_hand(conv2d, dtype):
    x = np.arange(1, 37, dtype=dtype).reshape(1, 1, 6, 6)
    y = conv2d(x, np.arange(1, 10).reshape(1, 1, 3, 3))
    assert y.dtype == dtype
    assert y[0, 0, :2].tolist() == [[474, 519, 564, 609], [744, 789, 834, 879]]


def test_same_padding_puts_the_odd_cell_last(conv2d):
    y = conv2d([[[[1.0, 2, 3, 4]]]], [[[[1, 10]]]], padding="same")
    assert y.ravel().tolist() == [21, 32, 43, 4]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("padding", [0, 2, (1, 3), ((0, 2), (3, 1)), (1, (2, 0)), "same", "valid"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), ((3, 1), (1, 2))])
def test_every_padding_form(conv2d, layout, padding, stride, dilation):
    x, weight, bias = in_layout(normal(2, 4, 11, 14), layout), normal(6, 2, 4, 3), normal(6, 1)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "layout": layout}
    y = conv2d(x, weight, bias, groups=2, **options)
    assert y.flags.c_contiguous
    assert y.flags.writeable
    assert_close(y, reference.conv2d(x, weight, bias, groups=2, **options), np.float32)


def test_numpy_numbers_and_lists_are_options_too(conv2d):
    x, weight = normal(1, 2, 9, 9), normal(2, 1, 3, 3)
    y = conv2d(
        x,
        weight,
        stride=np.array([2, 1]),
        padding=[[1, 0], [np.int8(2), 2]],
        dilation=np.array(2),
        groups=np.int64(2),
        activation=["leaky_relu", np.float32(0.5)],
    )
    options = {"stride": (2, 1), "padding": ((1, 0), (2, 2)), "dilation": 2, "groups": 2}
    want = reference.conv2d(x, weight, activation=("leaky_relu", 0.5), **options)
    assert_close(y, want, np.float32)


@pytest.mark.parametrize("algorithm", ["auto", "direct", "winograd", "fft"])
def test_an_empty_batch_gives_an_empty_result(conv2d, algorithm):
    y = conv2d(normal(0, 3, 9, 8), normal(5, 3, 3, 3), algorithm=algorithm)
    assert y.shape == (0, 5, 7, 6)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


DISGUISES = {
    "fortran": np.asfortranarray,
    "every other": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "swapped bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_any_array_is_read_and_written_by_its_values(conv2d, disguise, dtype):
    arrays = [normal(*shape, dtype=dtype) for shape in [(2, 3, 9, 10), (5, 3, 3, 3), (5,)]]
    want = conv2d(*arrays)
    disguised = [disguise(array) for array in arrays]
    for array in disguised:
        array.flags.writeable = False
    assert conv2d(*disguised).tobytes() == want.tobytes()
    out = disguise(np.full_like(want, np.nan))
    assert conv2d(*arrays, out=out) is out
    np.testing.assert_array_equal(out, want)


def test_out_may_overlap_the_input(conv2d):
    x, weight = normal(2, 8, 40, 40), normal(8, 8, 3, 3)
    want = conv2d(x, weight, padding=1)
    np.testing.assert_array_equal(conv2d(x, weight, padding=1, out=x), want)


def test_weights_are_cast_to_the_dtype_of_x(conv2d):
    x, weight = normal(1, 3, 8, 8, dtype=np.float16), normal(2, 3, 3, 3, dtype=np.float64)
    np.testing.assert_array_equal(conv2d(x, weight), conv2d(x, weight.astype(np.float16)))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": normal(4, 6, 6)}, ShapeError, r"x has shape \(4, 6, 6\), expected four axes"),
        ({"x": normal(1, 3, 6, 6)}, ShapeError, "3 channels in layout NCHW; expected 4"),
        ({"x": normal(1, 4, 0, 6), "padding": 2}, ShapeError, "at least one row"),
        ({"x": np.ones((1, 4, 6, 6), np.uint8)}, TypeError, r"uint8.*x.astype\(np.float32\)"),
        ({"x": np.ones((1, 4, 6, 6), complex)}, TypeError, "x has dtype complex128"),
        ({"weight": normal(6, 4, 3)}, ShapeError, r"weight has shape \(6, 4, 3\)"),
        ({"weight": normal(0, 4, 3, 3)}, ShapeError, "four positive sizes"),
        ({"weight": normal(6, 4, 7, 3)}, ShapeError, "spans 7x3 .* at most 6x6"),
        ({"weight": np.ones((6, 4, 3, 3), complex)}, TypeError, "weight has dtype complex128"),
        ({"bias": normal(5)}, ShapeError, r"bias has shape \(5,\), expected \(6,\)"),
        ({"bias": ["a"] * 6}, TypeError, "bias has dtype"),
        ({"stride": 0}, ValueError, "stride is 0, expected at least 1"),
        ({"stride": 2**31}, ValueError, "stride is 2147483648, expected at most"),
        ({"stride": 1.0}, TypeError, "stride is 1.0, expected a whole number"),
        ({"stride": True}, TypeError, "stride is True"),
        ({"stride": (1, 1, 1)}, ValueError, r"stride is \(1, 1, 1\)"),
        ({"dilation": (1, 3)}, ShapeError, "spans 3x7"),
        ({"padding": -1}, ValueError, "padding is -1, expected at least 0"),
        ({"padding": "sane"}, ValueError, "padding is 'sane', expected .*'same'"),
        ({"padding": (1, 1, 1, 1)}, ValueError, r"expected .*\(\(top, bottom\)"),
        ({"padding": 2**31 - 1}, ValueError, "too large to address"),
        ({"groups": 4}, ShapeError, "groups is 4, expected a divisor of weight's 6 filters"),
        ({"layout": "NCWH"}, ValueError, "layout is 'NCWH', expected one of 'NCHW', 'NHWC'"),
        ({"activation": "rleu"}, ValueError, "activation is 'rleu', expected one of 'relu'"),
        ({"activation": ("relu", 2)}, ValueError, r"activation is \('relu', 2\)"),
        ({"activation": ("elu", np.nan)}, ValueError, r"activation is \('elu', nan\)"),
        ({"algorithm": "gemm"}, ValueError, "algorithm is 'gemm', expected one of 'auto'"),
        ({"algorithm": "winograd", "stride": 2, "dilation": 2}, ValueError, "with a stride, it"),
        ({"algorithm": "winograd", "weight": normal(6, 4, 1, 1)}, ValueError, "1x1 kernel.*2 to 5"),
        (
            {"algorithm": "fft", "dilation": 3000, "padding": 3000},
            ValueError,
            "at most 4096 elements",
        ),
        ({"out": np.zeros((1, 6, 4, 5), np.float32)}, ShapeError, r"expected \(1, 6, 4, 4\)"),
        ({"out": np.zeros((1, 6, 4, 4))}, TypeError, "out has dtype float64, expected float32"),
        ({"out": np.broadcast_to(np.float32(0), (1, 6, 4, 4))}, ValueError, "out is read-only"),
        ({"out": []}, TypeError, "out is a list"),
    ],
)
def test_bad_arguments_are_named_and_leave_out_untouched(conv2d, changes, error, message):
    out = np.zeros((1, 6, 4, 4), np.float32)
    arguments = {"x": normal(1, 4, 6, 6), "weight": normal(6, 4, 3, 3), "out": out} | changes
    with pytest.raises(error, match=message):
        conv2d(**arguments)
    assert not np.any(arguments["out"])


def test_a_result_too_large_for_memory_is_a_memory_error(conv2d):
    with pytest.raises(MemoryError, match=r"result of shape \(1, 1, 4000001, 4000001\)"):
        conv2d(normal(1, 1, 1, 1), normal(1, 1, 1, 1), padding=2 * 10**6)


def test_a_layer_keeps_its_own_weights_and_a_plain_call_sees_changes():
    x, weight, bias = normal(1, 32, 20, 20), normal(32, 32, 3, 3), normal(32)
    layer, old = convolt.Conv2d(weight, bias), reference.conv2d(x, weight, bias)
    convolt.conv2d(x, weight, bias)
    weight[17, 9, 1, 2] += 50
    bias += 50
    assert_close(layer(x), old, np.float32)
    assert_close(convolt.conv2d(x, weight, bias), reference.conv2d(x, weight, bias), np.float32)


@pytest.mark.parametrize("algorithm", ["auto", "direct", "winograd", "fft"])
def test_one_layer_serves_any_size_and_dtype(algorithm):
    weight = normal(24, 20, 3, 3, dtype=np.float16)
    layer = convolt.Conv2d(weight, padding="same", algorithm=algorithm)
    for size in [(1, 1), (40, 70), (7, 7), (3, 100), (40, 70)]:
        for dtype in DTYPES:
            x = normal(2, 20, *size, dtype=dtype)
            assert_close(layer(x), reference.conv2d(x, weight, padding="same"), dtype)


def test_a_used_layer_can_be_pickled_and_copied():
    x, layer = normal(1, 3, 8, 8), convolt.Conv2d(normal(4, 3, 3, 3), activation=("elu", 2))
    want = layer(x)
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        np.testing.assert_array_equal(twin(x), want)
        assert "activation=('elu', 2.0)" in repr(twin)


def test_explain_says_what_and_why():
    explanation = convolt.Conv2d(normal(64, 64, 3, 3), padding=1).explain((1, 64, 56, 56))
    assert explanation.algorithm == "winograd"
    assert explanation.instruction_set == convolt._core.instruction_set()
    assert explanation.output_shape == (1, 64, 56, 56)
    assert explanation.flops == 2 * 64 * 64 * 9 * 56 * 56
    assert explanation.estimates[explanation.kernel] == min(explanation.estimates.values())
    assert "why: the cheapest estimate" in str(explanation)


@pytest.mark.parametrize(
    ("shape", "weight_shape", "groups", "kernel"),
    [
        ((1, 6, 6, 16), (16, 16, 3, 3), 1, "dense"),  # tiny, so direct
        ((1, 28, 28, 256), (256, 256, 1, 1), 1, "dense"),
        ((1, 28, 28, 96), (96, 1, 3, 3), 96, "depthwise"),
        ((1, 500, 500, 1), (1, 1, 3, 3), 1, "row"),
        ((1, 500, 500, 1), (1, 1, 31, 31), 1, "fft"),
    ],
)
def test_clear_cases_get_the_obvious_kernel(shape, weight_shape, groups, kernel):
    layer = convolt.Conv2d(normal(*weight_shape), padding="same", groups=groups, layout="NHWC")
    assert layer.explain(shape).kernel == kernel
