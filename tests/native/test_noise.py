"""Under "auto", sums stay sums and outliers stay local, whichever transform runs."""

import itertools

import numpy as np
import pytest

import convolt
from convolt.ir.node import constant
from convolt.ir.ops.convolution import Conv
from convolt.ir.ops.sources import placeholder
from convolt.ir.windows import Window
from convolt.runtime.executor import Executor
from tests.native.test_c_interface import call
from tests.support import reference
from tests.support.chosen_kernels import WINOGRAD, convolve, dense_convolution, forced_options
from tests.support.reference import DTYPES, LAYOUTS, assert_close, in_layout, normal

# The kernel, then the taps, the channels, the filters and the side of the image.
SMALL = [(kernel, 3, 8, 12, 30) for kernel in WINOGRAD]
LARGE = [("winograd6", 5, 4, 9, 30), ("winograd8", 5, 4, 9, 30), ("fft", 15, 1, 2, 150)]
LAYERS = pytest.mark.parametrize(("kernel", "taps", "channels", "filters", "side"), SMALL + LARGE)
LARGE_LAYERS = pytest.mark.parametrize(("kernel", "taps", "channels", "filters", "side"), LARGE)


def uniform(*shape, seed=0):
    """Above zero, and no whole number."""
    return np.random.default_rng([seed, *shape]).uniform(0.3, 0.9, shape).astype(np.float32)


def mask(shape, share):
    return np.random.default_rng(shape).random(shape) < share


def sparse(shape, taps):
    """About half of the windows hold nothing."""
    return uniform(*shape) * mask(shape, 0.7 / (shape[1] * taps**2))


def disk(taps):
    rows, columns = np.indices((taps, taps)) - taps // 2
    return np.float32(np.hypot(rows, columns) <= taps // 2)


def guarded(kernel, isa, x, weight, bias=None, layout="NCHW", **options):
    """In NCHW, whatever layout it runs in."""
    data = in_layout(x, layout)
    got = convolve(f"auto:{kernel}", isa, data, weight, bias, layout=layout, **options)
    return got.transpose(0, 3, 1, 2) if layout == "NHWC" else got


def assert_same_signs(got, want):
    np.testing.assert_array_equal(np.sign(got), np.sign(want.astype(got.dtype)))


def assert_local(got, x, weight, **options):
    """Each error is small beside the inputs of its own output, and so is none where those are 0."""
    want = reference.conv2d(x, weight, **options)
    scale = reference.conv2d(np.abs(x), np.ones_like(weight), **options) * np.abs(weight).max()
    with np.errstate(over="ignore"):
        finite = np.isfinite(want.astype(got.dtype))
    share = reference.TOLERANCE[got.dtype.type]
    assert (np.abs(got - want) <= share * scale)[finite].all()


@pytest.mark.parametrize("kernel", ["winograd6", "winograd8", "fft"])
def test_a_transform_that_is_asked_for_by_name_keeps_its_noise(isa, kernel):
    """And so the other tests here have something to find."""
    x, weight = sparse((1, 8, 30, 30), 3), uniform(12, 8, 3, 3)
    assert (convolve(kernel, isa, x, weight) < 0).any()


@pytest.mark.parametrize(("dtype", "layout"), list(itertools.product(DTYPES, LAYOUTS)))
@LAYERS
def test_sums_of_sparse_data_have_their_zeros_and_signs(
    any_build, kernel, taps, channels, filters, side, dtype, layout
):
    x = sparse((2, channels, side, side + 3), taps).astype(dtype)
    signs = np.float32([1, -1] * filters)[:filters, None, None, None]
    weight = (uniform(filters, channels, taps, taps) * signs).astype(dtype)
    got = guarded(kernel, any_build, x, weight, layout=layout, padding=taps // 2)
    want = reference.conv2d(x, weight, padding=taps // 2)
    assert_same_signs(got, want)
    assert_close(got, want, dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("both_signs", [False, True])
@LAYERS
def test_zeros_under_a_disk_among_mixed_filters(
    isa, kernel, taps, channels, filters, side, both_signs, layout
):
    """No window is empty, but some hold data only where the weights are zero."""
    x = uniform(1, channels, side, side)
    x *= np.sign(normal(*x.shape)) if both_signs else 1
    holes = [(0, 2), (side // 2, side // 2 - 1), (side - taps, side - taps)]
    for row, column in holes:
        x[..., row : row + taps, column : column + taps] *= 1 - disk(taps)
    weight, bias = normal(filters, channels, taps, taps), normal(filters)
    weight[-1] = -disk(taps) * uniform(channels, taps, taps)
    got = guarded(kernel, isa, x, weight, bias, layout)
    assert [got[0, -1, row, column] for row, column in holes] == [bias[-1]] * 3
    assert_close(got, reference.conv2d(x, weight, bias), np.float32)


@LAYERS
def test_tiny_values_beside_large_ones_keep_their_sums(isa, kernel, taps, channels, filters, side):
    x = uniform(1, channels, side, side) * np.float32(1e-12) + sparse(
        (1, channels, side, side), taps
    )
    weight = uniform(filters, channels, taps, taps)
    np.testing.assert_allclose(guarded(kernel, isa, x, weight), reference.conv2d(x, weight), 1e-4)


@pytest.mark.parametrize("share", [3e-5, 3e-3])  # mended one by one, and all at once
def test_the_tails_of_a_gaussian_stay_above_zero(isa, share):
    line = np.exp(-0.5 * (np.arange(-12, 13) / 2.5) ** 2)
    x, weight = np.float32(mask((1, 1, 200, 300), share)), np.float32([[np.outer(line, line)]])
    assert_same_signs(guarded("fft", isa, x, weight), reference.conv2d(x, weight))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("share", [0.002, 0.5, 0.998])
@LAYERS
def test_counts_on_a_mask_are_exact(isa, kernel, taps, channels, filters, side, share, layout):
    x = np.float32(mask((1, channels, side, side), share))
    weight = np.tile(disk(taps), (filters, channels, 1, 1))
    weight[0], weight[-1] = -2, normal(channels, taps, taps)
    bias = np.arange(filters, dtype=np.float32) - 4.5
    got, want = guarded(kernel, isa, x, weight, bias, layout), reference.conv2d(x, weight, bias)
    np.testing.assert_array_equal(got[:, :-1], want[:, :-1])
    assert_close(got, want, np.float32)


def test_sums_that_cancel_are_zero(isa):
    """On the border between two plateaus, and against the bias inside one of them."""
    x = np.ones((1, 1, 16, 200), np.float32)
    x[..., 100:] = -1
    weight = np.full((1, 1, 16, 16), 1 / 256, np.float32)
    assert guarded("fft", isa, x, weight)[0, 0, 0, 92] == 0
    assert not guarded("fft", isa, x, weight, np.float32([1]))[..., 100:].any()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (np.float16, 65504),
        *((np.float32, fill) for fill in (-9999, 65535, 1e20, -3.4e38)),
        (np.float64, -1e300),
    ],
)
@LARGE_LAYERS
def test_no_data_values_stay_within_reach(
    isa, kernel, taps, channels, filters, side, dtype, fill, size, layout
):
    x = normal(2, channels, side, side, dtype=dtype)
    x[1, -1, 3 : 3 + size, 6 : 6 + size] = fill
    weight = (normal(filters, channels, taps, taps) / taps**3).astype(dtype)
    got = guarded(kernel, isa, x, weight, layout=layout, padding=2)
    assert_local(got, x, weight, padding=2)


@pytest.mark.parametrize(
    ("kernel", "shape", "taps", "options"),
    [
        ("fft", (1, 2, 150, 170), (13, 17), {"stride": (2, 3), "padding": 8}),
        ("fft", (1, 1, 50, 60), (9, 9), {"dilation": (4, 3), "padding": 14}),
        ("fft", (1, 1, 150, 160), (9, 9), {"dilation": (4, 3), "stride": 2, "padding": 40}),
        ("fft", (3, 4, 60, 70), (11, 11), {"groups": 4, "padding": "same"}),
        ("fft", (2, 2, 1, 9000), (1, 101), {"padding": "same"}),
        ("fft", (1, 1, 9000, 1), (101, 1), {"stride": 2}),
        ("winograd6", (1, 3, 70, 75), (7, 7), {"stride": 2, "padding": 3}),
        ("winograd8", (1, 40, 40, 45), (4, 5), {"dilation": (2, 3), "padding": 4}),
        ("winograd8", (1, 20, 30, 35), (5, 5), {"groups": 10, "padding": 4}),
        ("winograd6", (300, 2, 12, 12), (5, 5), {}),
    ],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_geometry(isa, set_threads, kernel, shape, taps, options, layout):
    groups = options.get("groups", 1)
    weight = normal(2 * groups, shape[1] // groups, *taps)
    outliers = np.where(mask(shape, 3 / np.prod(shape)), np.float32(1e20), normal(*shape))
    outliers.flat[-1] = 1e20
    holes = uniform(*shape) * mask(shape, 0.7 / weight[0].size)
    for x, filters in [(outliers, weight), (holes, weight), (holes, np.abs(weight))]:
        set_threads(1)
        got = guarded(kernel, isa, x, filters, layout=layout, **options)
        assert_local(got, x, filters, **options)
        set_threads(3)
        np.testing.assert_array_equal(
            guarded(kernel, isa, x, filters, None, layout, **options), got
        )
    assert_same_signs(got, reference.conv2d(x, filters, **options))


@pytest.mark.parametrize("activation", [None, "relu", "leaky_relu", "tanh"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("has_residual", [False, True])
def test_mended_sums_get_their_residual_and_activation(isa, has_residual, layout, activation):
    x, bias = uniform(1, 16, 24, 24), normal(16)
    x[..., 4:7, 4:7] *= 1 - disk(3)  # mended alone
    x[..., 16:, :] = 0  # mended by rows
    weight = np.tile(disk(3), (16, 16, 1, 1)) * np.sign(normal(16, 1, 1, 1)) / 100
    residual = normal(1, 16, 22, 22) * has_residual
    options = {"residual": in_layout(residual, layout)} if has_residual else {}
    got = guarded("winograd6", isa, x, weight, bias, layout, activation=activation, **options)
    sums = reference.conv2d(x, weight, bias) + residual
    assert_close(got, reference.ACTIVATIONS.get(activation, np.asarray)(sums), np.float32)


@LAYERS
def test_ordinary_data_keeps_the_transform(kernel, taps, channels, filters, side):
    """Equal bits show that nothing was summed again."""
    x, weight = normal(1, channels, side, side), normal(filters, channels, taps, taps)
    picture = np.floor(np.exp(uniform(*x.shape) * 6))
    isa = convolt._core.instruction_set()
    for data, bank in [(x, weight), (x.clip(0), weight), (picture, np.abs(weight))]:
        plain = convolve(kernel, isa, data, bank, padding="same")
        np.testing.assert_array_equal(guarded(kernel, isa, data, bank, padding="same"), plain)


def test_an_outlier_under_a_very_large_kernel_leaves_far_columns_to_the_transform():
    x, layer = normal(1, 1, 250, 3000), convolt.Conv2d(normal(1, 1, 61, 61))
    clean = layer(x)
    x[0, 0, 100, 1500] = 1e20
    got = layer(x)
    np.testing.assert_array_equal(got[..., :700], clean[..., :700])
    for far in (slice(None, 1440), slice(1501, None)):
        assert_close(got[..., far], clean[..., far], np.float32)


def through_graph(x, weight, fed_weight):
    source = placeholder(x.dtype, x.shape)
    taps = placeholder(x.dtype, weight.shape) if fed_weight else constant(weight)
    y = Conv(Window((1, 1), "same"), 1).of(source, taps, constant(np.zeros(len(weight), x.dtype)))
    return Executor().run([y], {source: x, taps: weight} if fed_weight else {source: x})[0]


def through_c(x, weight):
    out, taps = np.empty_like(x), weight.shape[2:]
    options = 1, 1, taps[0] // 2, taps[1] // 2, 1, 1
    assert call("conv2d_fp32", x, *x.shape, weight, *taps, *options, None, out, len(weight)) is None
    return out


def through_torch(x, weight):
    import torch

    import convolt.torch

    return convolt.torch.conv2d(torch.tensor(x), torch.tensor(weight), padding="same").numpy()


def through_transpose(x, weight):
    turned = weight.transpose(1, 0, 2, 3)[..., ::-1, ::-1]
    return convolt.conv2d_transpose(x, turned, padding=weight.shape[2] // 2)


INTERFACES = {
    "conv2d": lambda x, weight: convolt.conv2d(x, weight, padding="same"),
    "Conv2d": lambda x, weight: convolt.Conv2d(weight, padding="same")(x),
    "transpose": through_transpose,
    "graph": lambda x, weight: through_graph(x, weight, False),
    "graph with fed weights": lambda x, weight: through_graph(x, weight, True),
    "C": through_c,
    "PyTorch": through_torch,
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(("channels", "taps", "side"), [(1, 25, 200), (32, 5, 40)])
def test_every_interface(interface, channels, taps, side):
    x, weight = sparse((1, channels, side, side), taps), uniform(channels, channels, taps, taps)
    assert convolt.Conv2d(weight, padding="same").explain(x.shape).algorithm != "direct"
    run = INTERFACES[interface]
    assert_same_signs(run(x, weight), reference.conv2d(x, weight, padding="same"))
    x, weight = normal(*x.shape), normal(*weight.shape)
    x[0, 0, 20, 20] = 1e20
    assert_local(run(x, weight), x, weight, padding="same")


@pytest.mark.parametrize("taps", [4, 5, 7])
def test_a_strided_input_gradient_counts_its_whole_kernel_as_large(taps):
    grad, weight = normal(1, 64, 40, 40), normal(64, 64, taps, taps)
    shape = 1, 64, 78 + taps, 78 + taps
    clean = convolt.conv2d_grad_input(grad, weight, shape, stride=2)
    grad[0, 0, 21, 21] = 1e20
    got = convolt.conv2d_grad_input(grad, weight, shape, stride=2)
    reach = np.s_[..., 42 : 42 + taps, 42 : 42 + taps]
    got[reach] = clean[reach]
    assert_close(got, clean, np.float32)


def test_weights_that_are_packed_late_are_guarded_too():
    x, weight = sparse((1, 530, 5, 5), 3), uniform(502, 530, 3, 3)
    options = forced_options("auto:winograd4", padding=1)
    convolution = dense_convolution(x, weight, options, packs_each_call=True)
    assert convolution.native.packed_bytes < weight.nbytes
    got = convolution.run(convolution.pack(weight, None), x)
    assert_same_signs(got, reference.conv2d(x, weight, padding=1))
