"""Every kernel against the reference: on this machine's instruction sets, and in other builds."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference
from tests.support.chosen_kernels import DIRECT, KERNELS, WINOGRAD, check, convolve
from tests.support.reference import DTYPES, normal
from tests.support.strategies import convolutions

# Below, at and above one to four vectors of 2, 4, 8 and 16 lanes.
LANE_EDGES = sorted(
    {lanes * n + off for lanes in (2, 4, 8, 16) for n in (1, 2, 3, 4) for off in (-1, 0, 1)}
)


@pytest.fixture(scope="module")
def isa(any_build):
    return any_build


@pytest.mark.parametrize("kernel", [*KERNELS, "auto"])
@given(data=st.data())
def test_random_geometry(kernel, isa, data):
    x, weight, bias, options = data.draw(convolutions(kernel))
    check(kernel, isa, x, weight, bias, **options)


@pytest.mark.parametrize("kernel", KERNELS)
@given(data=st.data())
def test_nan_and_infinity_land_where_direct_sums_put_them(kernel, isa, data):
    x, weight, bias, options = data.draw(convolutions(kernel))
    for _ in range(data.draw(st.integers(1, 3))):
        value = data.draw(st.sampled_from([np.nan, np.inf, -np.inf]))
        x.flat[data.draw(st.integers(0, x.size - 1))] = value
    check(kernel, isa, x, weight, bias, **options)


@pytest.mark.parametrize("kernel", DIRECT + WINOGRAD)
@given(data=st.data(), activation=st.sampled_from(["relu", "softplus"]))
def test_a_residual_is_added_before_the_activation(kernel, isa, data, activation):
    *arrays, options = data.draw(convolutions(kernel))
    # A convolution takes none in float16, nor in planes under a dilation.
    x, weight, bias = (array.astype(np.promote_types(array.dtype, "f")) for array in arrays)
    for layout in reference.LAYOUTS if options["dilation"][1] == 1 else ["NHWC"]:
        given, options["layout"] = reference.in_layout(x, layout), layout
        sums = reference.conv2d(given, weight, bias, **options | {"activation": None})
        residual = normal(*sums.shape, dtype=x.dtype)
        settings = options | {"activation": activation, "residual": residual}
        want = reference.ACTIVATIONS[activation](sums + residual)
        reference.assert_close(
            convolve(kernel, isa, given, weight, bias, **settings), want, x.dtype
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_channel_counts_around_every_vector_edge(kernel, isa, dtype):
    for count in LANE_EDGES:
        shapes = [(count, 1)] if kernel == "depthwise" else [(count, 5), (3, count), (count, 1)]
        for filters, depth in shapes:
            groups = count if depth == 1 else 1
            x = normal(1, groups * depth, 6, 9, dtype=dtype)
            weight = normal(filters, depth, 3, 3, dtype=dtype)
            check(kernel, isa, x, weight, normal(filters, dtype=dtype), padding=1, groups=groups)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_image_sizes_around_every_tile_edge(kernel, isa, dtype):
    sizes = [(5, width) for width in [*range(1, 20), *LANE_EDGES[-9:], 95, 96, 97, 127, 128, 129]]
    sizes += [(height, 17) for height in range(1, 18)]
    for (height, width), padding in itertools.product(sizes, (0, 1)):
        x = normal(1, 3, height + 2 - 2 * padding, width + 2 - 2 * padding, dtype=dtype)
        check(kernel, isa, x, normal(3, 1, 3, 3, dtype=dtype), padding=padding, groups=3)
        if kernel != "depthwise":
            check(kernel, isa, x, normal(16, 3, 3, 3, dtype=dtype), padding=padding)


@pytest.mark.parametrize(
    ("kernels", "shape", "weight_shape", "options"),
    [
        (["dense", "row"], (1, 2100, 5, 6), (70, 2100, 3, 3), {"activation": "relu"}),
        (["dense", "row"], (1, 16, 90, 210), (40, 16, 1, 1), {}),
        (["dense", "row"], (300, 6, 3, 3), (20, 6, 3, 3), {}),
        (
            ["dense", "row", *WINOGRAD[1:], "fft"],
            (1, 3, 130, 140),
            (24, 3, 7, 7),
            {"stride": 2, "padding": 3},
        ),
        (["dense", "row"], (1, 3, 64, 96), (48, 3, 16, 16), {"stride": 16}),
        (KERNELS, (1, 3, 70, 5000), (3, 1, 3, 3), {"padding": 1, "groups": 3}),
        (DIRECT[1:], (2, 32, 90, 111), (32, 1, 5, 3), {"stride": 2, "padding": 2, "groups": 32}),
        (
            ["row"],
            (2, 2, 90, 700),
            (1, 2, 3, 4),
            {"padding": ((0, 1), (19, 1)), "dilation": (1, 9)},
        ),
        (KERNELS, (2, 300, 30, 31), (300, 1, 3, 3), {"padding": 1, "groups": 300}),
        ([*DIRECT, "fft"], (1, 5, 90, 150), (5, 1, 31, 31), {"padding": 15, "groups": 5}),
        (["row", "fft"], (2, 2, 1, 30000), (3, 2, 1, 301), {"stride": 2, "padding": (0, 100)}),
        ([*DIRECT, "fft"], (2, 4, 3000, 1), (4, 1, 9, 1), {"groups": 4}),
        (DIRECT, (1, 2, 9, 9), (2, 1, 3, 3), {"dilation": 10**6, "padding": 10**6, "groups": 2}),
        (DIRECT, (1, 2, 9, 9), (2, 1, 3, 3), {"stride": 2**31 - 1, "groups": 2}),
        (WINOGRAD, (3, 96, 33, 61), (72, 96, 3, 3), {"padding": 1, "activation": "gelu"}),
        (WINOGRAD[:2], (2, 29, 57, 150), (40, 29, 3, 3), {"stride": 2, "padding": 1}),
        (WINOGRAD, (1, 32, 65, 65), (32, 32, 3, 3), {"padding": 12, "dilation": 12}),
        (["winograd4"], (1, 530, 4, 5), (500, 530, 3, 3), {}),  # other builds pack it late
    ],
)
def test_problems_of_many_blocks(isa, kernels, shape, weight_shape, options):
    for kernel in kernels:
        check(
            kernel, isa, normal(*shape), normal(*weight_shape), normal(weight_shape[0]), **options
        )


@pytest.mark.parametrize(
    ("kernel", "depth", "taps", "stride"),
    [
        ("dense", 2048, 3, 1),
        ("row", 2048, 3, 1),
        ("fft", 256, 9, 1),
        ("winograd4", 8192, 3, 1),
        # The deepest that these accept.
        *[("winograd6", 8192, taps, 1) for taps in (3, 5)],
        *[("winograd8", 128, taps, 1) for taps in (3, 4, 5)],
        ("winograd6", 2048, 2, 1),
        ("winograd6", 256, 3, 2),
        ("winograd8", 32, 2, 1),
        ("winograd8", 4, 3, 2),
        ("winograd8", 16, 5, 2),
    ],
)
def test_deep_sums_keep_the_promised_accuracy(isa, kernel, depth, taps, stride):
    size = stride * (8 if depth > 256 else 30)
    x, weight = normal(1, depth, size, size), normal(16, depth, taps, taps)
    check(kernel, isa, x, weight, padding="same", stride=stride)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", [*reference.ACTIVATIONS, ("leaky_relu", 0.2), ("elu", 1.7)])
def test_activations_are_accurate_value_by_value(isa, activation, dtype):
    sizes = np.concatenate([np.geomspace(1e-4, 6e4, 500), np.linspace(0, 12, 997)])
    values = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf]]).astype(dtype)
    x, one = values.reshape(1, 1, 1, -1), np.ones((1, 1, 1, 1), dtype)
    want = reference.conv2d(x, one, activation=activation)
    limits = np.finfo(dtype)
    for kernel in ("dense", "row", "fft"):  # the last sees the NaN, and falls back
        got = convolve(kernel, isa, x, one, activation=activation)
        # Far out, the error of e^x is that of x, and hard_swish cancels next to -3.
        np.testing.assert_allclose(got, want, rtol=8 * limits.eps, atol=2 * limits.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["sigmoid", "swish", "mish"])
def test_tails_keep_their_digits_up_to_where_the_exponential_overflows(isa, activation, dtype):
    limits = np.finfo(dtype)
    sizes = np.log(limits.max) * np.linspace(0.1, 1.1, 3001)
    x = np.concatenate([sizes, -sizes]).astype(dtype).reshape(1, 1, 1, -1)
    one = np.ones((1, 1, 1, 1), dtype)
    got = convolve("row", isa, x, one, activation=activation)
    want = reference.conv2d(x, one, activation=activation)
    # An e^x that is flushed to zero is still to be multiplied by x.
    np.testing.assert_allclose(got, want, rtol=8 * limits.eps, atol=limits.tiny * sizes[-1])


@pytest.mark.parametrize("slope", [-0.5, 0, 1e-50, 0.1, 1, 3])
@pytest.mark.parametrize("kernel", KERNELS)
def test_leaky_relu_takes_any_slope(kernel, isa, slope):
    x, weight = normal(1, 16, 13, 20), np.abs(normal(16, 1, 3, 3))
    x[0, :2, 0, 0] = np.inf, np.nan
    check(kernel, isa, x, weight, groups=16, activation=("leaky_relu", slope))


def test_float16_converts_exactly_both_ways(isa):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 1, 1, -1)
    for factor in np.float16([1, 0.3, 1.0009765625, 3, 2**-7]):
        with np.errstate(all="ignore"):
            want = (every.astype(np.float32) * factor).astype(np.float16)
        got = convolve("row", isa, every, np.full((1, 1, 1, 1), factor))
        np.testing.assert_array_equal(got, want)
