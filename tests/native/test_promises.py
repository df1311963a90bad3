"""Exactness, equal bits, and memory. Accuracy and NaN are in test_kernels.py."""

import ctypes
import mmap

import numpy as np
import pytest

import convolt
from convolt import _core
from tests.support import reference
from tests.support.chosen_kernels import (
    DIRECT,
    KERNELS,
    check,
    convolve,
    dense_convolution,
    forced_options,
)
from tests.support.reference import DTYPES, LAYOUTS, assert_close, in_layout, normal

LAYERS = [  # channels, filters, groups, taps, size
    (4, 3, 1, 3, 8),
    (64, 72, 1, 3, 20),
    (1500, 24, 1, 1, 7),
    (600, 100, 1, 3, 3),
    (40, 40, 40, 5, 37),
    (1, 1, 1, 15, 200),
]


@pytest.mark.parametrize("kernel", DIRECT)
def test_direct_is_exact_on_whole_numbers(isa, kernel):
    groups = 24 if kernel == "depthwise" else 1
    x, weight = np.rint(20 * normal(2, 24, 19, 21)), np.rint(5 * normal(24, 24 // groups, 3, 3))
    got = convolve(kernel, isa, x, weight, padding=1, groups=groups)
    np.testing.assert_array_equal(got, reference.conv2d(x, weight, padding=1, groups=groups))


def test_float16_is_summed_in_float32():
    ones = np.ones((1, 512, 3, 3), np.float16)
    assert convolt.conv2d(ones, ones).item() == 4608  # a float16 sum would stop at 2048


@pytest.mark.parametrize("kernel", KERNELS)
def test_values_that_overflow_only_a_transform_come_out_finite(isa, kernel):
    x = np.float32(3e38) * np.sign(normal(1, 1, 20, 20))
    check(kernel, isa, x, normal(1, 1, 3, 3) / 100)


@pytest.mark.parametrize("algorithm", ["winograd", "fft"])
def test_a_nan_leaves_other_images_bits_alone(algorithm):
    x, weight = normal(4, 8, 200, 30), normal(8, 8, 3, 3)
    clean = convolt.conv2d(x, weight, algorithm=algorithm)
    x[3, 0, 100, 10] = np.nan
    np.testing.assert_array_equal(convolt.conv2d(x, weight, algorithm=algorithm)[:2], clean[:2])


@pytest.mark.parametrize("algorithm", ["winograd", "fft"])
def test_nan_is_repaired_in_a_batch_of_many_rows(algorithm):
    x, weight = normal(700, 2, 9, 9), normal(3, 2, 3, 3)
    x[[0, 349, 699], 1, [0, 4, 8], 5] = np.nan
    got = convolt.conv2d(x, weight, algorithm=algorithm)
    assert_close(got, reference.conv2d(x, weight), np.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("channels", "filters", "groups", "taps", "size"), LAYERS)
def test_bits_ignore_the_threads_and_under_direct_the_batch(
    set_threads, layout, channels, filters, groups, taps, size
):
    x = in_layout(normal(5, channels, size, size), layout)
    weight = normal(filters, channels // groups, taps, taps)
    options = {"padding": "same", "groups": groups, "layout": layout, "activation": "swish"}
    set_threads(1)
    first = convolt.conv2d(x, weight, **options)
    direct = convolt.conv2d(x, weight, algorithm="direct", **options)
    for threads in (2, 3, 7):
        set_threads(threads)
        assert convolt.conv2d(x, weight, **options).tobytes() == first.tobytes()
        part = convolt.Conv2d(weight, algorithm="direct", **options)(x[threads % 5 :][:2])
        assert part.tobytes() == direct[threads % 5 :][:2].tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "groups"), list(zip(DTYPES, (1, 2, 1), strict=True)))
def test_weights_packed_late_give_the_bits_of_kept_ones(set_threads, layout, dtype, groups):
    x = in_layout(normal(2, 530 * groups, 4, 5, dtype=dtype), layout)
    x.flat[-1] = np.nan
    weight, bias = normal(502, 530, 3, 3, dtype=dtype), normal(502, dtype=dtype)
    options = {"padding": 1, "groups": groups, "layout": layout, "activation": "relu"}
    parsed = forced_options("winograd4", **options)
    convolution = dense_convolution(x, weight, parsed, packs_each_call=True)
    assert convolution.native.packed_bytes == 0
    kept = convolve("winograd4", convolution.native.instruction_set, x, weight, bias, **options)
    assert_close(kept, reference.conv2d(x, weight, bias, **options), dtype)
    for threads in (1, 3):
        set_threads(threads)
        np.testing.assert_array_equal(convolution.run(convolution.pack(weight, bias), x), kept)


def fenced(array, at_end):
    """A copy that lies against a page which cannot be touched."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_nothing_outside_a_buffer_is_touched(isa, kernel, layout, dtype):
    strides = [1] if "winograd" in kernel else [1, 2, 3, 4]
    for channels, width, stride in np.ndindex(5, 4, len(strides)):
        channels, width = (1, 2, 3, 4, 19)[channels], (3, 7, 19, 75)[width]
        x = in_layout(normal(1, channels, 6, width, dtype=dtype), layout)
        groups = channels if kernel == "depthwise" or width == 19 else 1
        weight = normal(channels, channels // groups, 3, 3, dtype=dtype)
        arrays = x, weight, normal(channels, dtype=dtype)
        options = {"stride": strides[stride], "groups": groups, "layout": layout}
        want = convolve(kernel, isa, *arrays, **options)
        for at_end in (False, True):
            *inputs, out = (fenced(array, at_end) for array in (*arrays, np.zeros_like(want)))
            np.testing.assert_array_equal(convolve(kernel, isa, *inputs, out=out, **options), want)


@pytest.mark.parametrize("padding", [((0, 0), (1, 2)), ((1, 0), (0, 1)), ((0, 1), (2, 0))])
@pytest.mark.parametrize(("kernel", "layout"), [("row", "NCHW"), ("depthwise", "NHWC")])
def test_reading_in_place_stops_at_the_padding(isa, kernel, layout, padding):
    x, weight = in_layout(normal(1, 16, 10, 401), layout), normal(16, 1, 3, 3)
    options = {"padding": padding, "groups": 16, "layout": layout, "activation": "elu"}
    for at_end in (False, True):
        got = convolve(kernel, isa, fenced(x, at_end), weight, **options)
        assert_close(got, reference.conv2d(x, weight, **options), np.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_offsets_pass_32_bits(layout):
    # Untouched zero pages take no memory.
    x = np.zeros((3, 1, 2**15, 2**15 + 8), np.float16)
    x[2, 0, -3:, -3:] = 2
    x = x if layout == "NCHW" else x.reshape(3, *x.shape[2:], 1)
    y = convolt.conv2d(x, np.ones((1, 1, 3, 3)), stride=(2**15 - 3, 2**15 + 5), layout=layout)
    assert y.ravel().tolist() == [0] * 11 + [18]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("algorithm", ["auto", "direct", "winograd", "fft"])
@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (3, 3), (64, 1), (96, 96)])
def test_workspace_is_bounded_whatever_the_size(layout, algorithm, channels, groups):
    weight = normal(channels, channels // groups, 3, 3)
    layer = convolt.Conv2d(weight, padding=1, groups=groups, layout=layout, algorithm=algorithm)
    for n, h, w in [
        (1, 500, 500),
        (10**4, 500, 500),
        (1, 10**5, 10**5),
        (10**7, 4, 4),
        (1, 1, 10**9),
    ]:
        shape = (n, channels, h, w) if layout == "NCHW" else (n, h, w, channels)
        assert layer.explain(shape).workspace < 8 << 20


def test_large_results_reuse_pages_only_once_they_are_free():
    x, layer = normal(1, 4, 300, 300), convolt.Conv2d(normal(4, 4, 1, 1))
    first = layer(x)
    address, view, want = first.ctypes.data, first[0, 1:], first[0, 1:].copy()
    del first
    second = layer(2 * x)
    assert second.ctypes.data != address
    np.testing.assert_array_equal(view, want)
    del view
    assert layer(x).ctypes.data == address
    assert 0 < _core.recycled_bytes() <= 512 << 20


def test_memory_stays_flat_over_many_shapes(fresh_python):
    growth = fresh_python(
        """
        import resource, numpy as np, convolt
        x, weight = np.ones((1, 8, 400, 400), np.float32), np.ones((8, 8, 3, 3))
        layer = convolt.Conv2d(weight)
        layer(x), convolt.conv2d(x, weight)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for size in range(3, 400):  # 670 MB of results, twice
            layer(x[:, :, :size, :size]), convolt.conv2d(x[:, :, :size, :size], weight)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """,
        CONVOLT_NUM_THREADS="2",
    )
    assert int(growth) < 64 << 10  # KiB


@pytest.mark.parametrize("activation", [None, "relu6", "leaky_relu", "tanh"])
@pytest.mark.parametrize(("layout", "side"), [("NCHW", 64), ("NCHW", 61), ("NHWC", 61)])
def test_a_result_far_past_the_caches_has_the_same_bits(layout, side, activation):
    """Its aligned tiles are written with other instructions."""
    image = in_layout(normal(1, 32, side, side) * 3, layout)
    options = {"padding": 1, "groups": 32, "layout": layout, "activation": activation}
    layer = convolt.Conv2d(normal(32, 1, 3, 3), algorithm="direct", **options)
    batch = image.repeat(2 * _core.cache_sizes()[2] // image.nbytes + 1, 0)
    assert (layer(batch) == layer(image)).all()


@pytest.mark.parametrize(
    "call",
    [
        "convolt.conv2d(image, np.ones((300, 1, 1, 1)))",
        "convolt.conv2d(np.broadcast_to(image, (300, 1, 512, 512)), [[[[1]]]], stride=512)",
        "convolt.conv2d(image[..., :64, :64], np.ones((7000, 1, 64, 64), 'f'), algorithm='fft')",
    ],
    ids=["result", "copied input", "packed weights"],
)
def test_freed_blocks_go_back_before_a_memory_error(fresh_python, call):
    code = f"""
        import resource, numpy as np, convolt
        image = np.ones((1, 1, 512, 512), np.float32)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (420 << 20),) * 2)
        convolt.conv2d(image, np.ones((160, 1, 1, 1)))
        print(convolt._core.recycled_bytes() >> 20)
        {call}
    """
    assert fresh_python(code, CONVOLT_NUM_THREADS="1") == "160"
