"""Every Triton kernel and tile beside the float64 reference."""

import numpy as np
import pytest
import torch

from convolt.backends.cuda.tiles import TILES
from tests.support import gpu_cases, reference
from tests.support.gpu_cases import AWKWARD, EVERY_TILE, tile_name
from tests.support.gpu_devices import DEVICE, MARKS, on_device, on_host
from tests.support.reference import assert_close, normal

pytestmark = MARKS
ONE_TILE_EACH = {tile.kernel: tile for tile in reversed(TILES["float16"])}


def check(tile, dtype, shapes, arrange=on_device, spoil=lambda x: None):
    (x, weight), options = (normal(*shape, dtype=dtype) for shape in shapes[:2]), shapes[2]
    bias = normal(len(weight), dtype=dtype)
    grad = normal(*reference.conv2d(x, weight, **options).shape, dtype=dtype)
    spoil(x)
    if "gradient" in tile.kernel:
        want = reference.conv2d_grad_weight(x, grad, weight.shape, **options)
        got = gpu_cases.weight_gradient(tile, arrange(x), arrange(grad), weight.shape, **options)
    else:
        want = reference.conv2d(x, weight, bias, activation="relu", **options)
        parameters = on_device(weight), on_device(bias), "relu", arrange(grad)
        got = gpu_cases.convolve(tile, arrange(x), *parameters, **options)
    assert_close(on_host(got), want, dtype)


@pytest.mark.extended
@pytest.mark.parametrize(("dtype", "tile"), EVERY_TILE, ids=tile_name)
def test_every_tile(dtype, tile):
    """Each dtype gets one of the layouts, which are only strides to a kernel."""
    chosen = torch.channels_last if dtype == "float16" else torch.contiguous_format

    def arrange(array):
        return on_device(array).contiguous(memory_format=chosen)

    check(tile, np.dtype(dtype), AWKWARD[tile.kernel], arrange)


@pytest.mark.extended
@pytest.mark.parametrize("kernel", ONE_TILE_EACH)
def test_nan_and_infinity_land_where_direct_summation_puts_them(kernel):
    def spoil(x):
        x[0, 0, 2, 3], x[-1, -1, -3, -2] = np.nan, np.inf

    check(ONE_TILE_EACH[kernel], np.float16, AWKWARD[kernel], spoil=spoil)


@pytest.mark.parametrize("kernel", ONE_TILE_EACH)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_offsets_past_32_bits(kernel, axis):
    """Three slices lie 2^30 elements apart. The arrays share 4 GiB, the least that has room."""
    room = torch.empty(2**31 + 4096, dtype=torch.float16, device=DEVICE)
    offsets = iter([0, 1024])

    def spread(array):
        strides = list(on_device(array).stride())
        strides[axis] = 2**30 + 64
        return room.as_strided(array.shape, strides, next(offsets)).copy_(on_device(array))

    check(ONE_TILE_EACH[kernel], np.float16, ((3, 3, 3, 5), (3, 3, 1, 1), {}), spread)


@pytest.mark.parametrize("kernel", ["row", "direct_gradient"])
def test_a_filter_taller_than_the_unrolled_taps(kernel):
    check(ONE_TILE_EACH[kernel], np.float32, ((1, 1, 22, 6), (1, 1, 20, 1), {"padding": 1}))


def test_an_infinite_input_below_the_last_output_stays_out_of_the_weight_gradient():
    def spoil(x):
        x[..., -1, :] = np.inf

    check(
        ONE_TILE_EACH["direct_gradient"], np.float32, ((1, 1, 5, 3), (1, 1, 3, 1), {}), spoil=spoil
    )


@pytest.mark.extended
@pytest.mark.parametrize(
    ("size", "taps", "padding"),
    [(14, 13, (6, 6)), (5, 31, (15, 15)), (3, 37, (18, 18)), (3, 21, (0, 20)), (26, 11, (0, 0))],
)
@pytest.mark.parametrize("spoiled_tap", [None, 0, -1])
def test_a_band_that_spans_the_image(size, taps, padding, spoiled_tap):
    """It skips the padding, over which an infinite tap must still give NaN."""
    x, weight = normal(2, 1, 3, size, dtype=np.float16), normal(1, 1, 2, taps, dtype=np.float16)
    if spoiled_tap is not None:
        weight[..., 0, spoiled_tap] = np.inf
    options = {"padding": ((1, 0), padding)}
    got = gpu_cases.convolve(ONE_TILE_EACH["band"], on_device(x), on_device(weight), **options)
    assert_close(on_host(got), reference.conv2d(x, weight, **options), np.float16)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        ("product", ((2, 3, 6, 5), (9, 3, 3, 2), {"padding": 1})),  # filled up to 4 channels
        ("product", ((2, 13, 6, 5), (9, 13, 1, 1), {})),  # and to 16
        ("product", ((2, 128, 3, 4), (9, 128, 2, 2), {"padding": (1, 0)})),  # one tap a step
        ("product", ((3, 16, 6, 2), (9, 16, 1, 1), {})),  # planes are read in place
        ("product", ((3, 16, 5, 1), (9, 16, 1, 1), {})),
        ("product_gradient", ((3, 16, 6, 2), (16, 16, 1, 1), {})),
        ("product_gradient", ((3, 16, 6, 2), (16, 16, 3, 1), {})),
        ("band", ((1, 5, 3, 14), (5, 1, 2, 11), {"groups": 5})),  # copied to planes and back
    ],
)
def test_inputs_that_are_copied_or_read_in_place(kernel, shapes, channels_last):
    def arrange(array):
        chosen = torch.channels_last if channels_last else torch.contiguous_format
        return on_device(array).contiguous(memory_format=chosen)

    check(ONE_TILE_EACH[kernel], np.float16, shapes, arrange)


@pytest.mark.parametrize("activation", [*reference.ACTIVATIONS, ("leaky_relu", 0.3), ("elu", 2.0)])
def test_activations_on_small_large_and_missing_values(activation):
    def compare(x):
        one = np.ones((1, 1, 1, 1), np.float32)
        got = gpu_cases.convolve(
            ONE_TILE_EACH["row"], on_device(x), on_device(one), None, activation
        )
        assert_close(on_host(got), reference.conv2d(x, one, activation=activation), np.float32)

    x = normal(1, 1, 7, 128)
    x[..., 0, 0] = np.nan
    for scale in (1e-6, 0.02, 3, 300):
        compare(x * np.float32(scale))
