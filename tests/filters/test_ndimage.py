"""`convolt.ndimage` beside SciPy's."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from convolt import ndimage
from convolt.backends.cpu.filtering import Arithmetic, Filter, run_filter
from tests.support.reference import normal

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
DTYPES = ["u1", "i1", "u2", ">i2", "i4", "u8", "f4", ">f4", "f8", "c8"]
SHAPES = st.lists(st.sampled_from([1, 2, 3, 5, 9, 13, 50, 131]), min_size=1, max_size=4).filter(
    lambda sizes: np.prod(sizes) < 60_000
)


def levels(shape, dtype, seed=0):
    values = np.random.default_rng(seed).uniform(0, 100, shape)
    return (values + 1j * values[::-1] if np.dtype(dtype).kind == "c" else values).astype(dtype)


def laid_out(data, x):
    """The same values with drawn strides, which may run backwards."""
    order = data.draw(st.permutations(range(x.ndim)))
    steps = tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in order)
    room = [size * abs(part.step) for size, part in zip(x.shape, steps, strict=True)]
    view = np.zeros([room[axis] for axis in order], x.dtype).transpose(np.argsort(order))[steps]
    view[...] = x
    return view


def assert_as_scipy(name, x, *arguments, allowed_levels=0, **options):
    # SciPy's `correlate` reads beyond its arrays if the kernel is far larger, so none here is.
    want = getattr(scipy.ndimage, name)(x, *arguments, **options)
    got = getattr(ndimage, name)(x, *arguments, **options)
    assert (got.shape, got.dtype) == (want.shape, want.dtype.newbyteorder("="))
    if want.dtype.kind in "iu":
        assert np.abs(got.astype(float) - want).max() <= allowed_levels
    else:
        scale = max(np.abs(part[np.isfinite(part)]).max(initial=0) for part in (want, x))
        np.testing.assert_allclose(got, want, 0, 100 * np.finfo(want.dtype).eps * scale)


@settings(max_examples=150)
@given(st.data(), SHAPES, st.sampled_from(DTYPES), st.sampled_from(MODES), st.booleans())
def test_dense_kernels_and_whole_weights_are_exact(data, shape, dtype, mode, flips):
    axes = data.draw(st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True))
    taps = {axis: data.draw(st.integers(1, min(5, 2 * shape[axis]))) for axis in sorted(axes)}
    lengths = taps.values() if len(axes) == len(shape) else map(taps.get, axes)
    origin = [data.draw(st.integers(-(length // 2), (length - 1) // 2)) for length in lengths]
    weights = levels(list(taps.values()), "i4", 1) // 20 - (dtype != "u8")
    x, name = laid_out(data, levels(shape, dtype)), "convolve" if flips else "correlate"
    assert_as_scipy(name, x, weights, mode=mode, cval=7, origin=origin, axes=axes)


@settings(max_examples=200)
@given(st.data(), SHAPES, st.sampled_from(DTYPES), st.sampled_from([0, 7]))
def test_separable_filters(data, shape, dtype, cval):
    def each(strategy):
        return [data.draw(strategy) for _ in shape]

    x, options = laid_out(data, levels(shape, dtype)), {"cval": cval}
    options["mode"] = each(st.sampled_from(MODES))
    sigmas, sizes = (
        each(st.sampled_from([0, 0.6, 2, 7])),
        each(st.sampled_from([1, 2, 3, 8, 29, 64])),
    )
    assert_as_scipy("gaussian_filter", x, sigmas, allowed_levels=len(shape), **options)
    assert_as_scipy("uniform_filter", x, sizes, allowed_levels=len(shape), **options)
    if dtype != "u8":
        assert_as_scipy(data.draw(st.sampled_from(["sobel", "prewitt"])), x, -1, **options)
        assert_as_scipy("laplace", x, **options)
    if x.dtype.kind == "f":
        assert_as_scipy("gaussian_filter", x, 1.5, each(st.integers(0, 3)), **options)
        assert_as_scipy("gaussian_laplace", x, sigmas, **options)
        assert_as_scipy("gaussian_gradient_magnitude", x, 1.2, truncate=3, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_arrays_of_many_blocks_in_place_too(mode, dtype):
    x, options = levels((411, 523, 3), dtype), {"mode": mode, "cval": 3, "axes": (0, 1)}
    for name, argument in ("gaussian_filter", 2), ("uniform_filter", 45), ("correlate", np.eye(6)):
        assert_as_scipy(name, x, argument, allowed_levels=2, **options)
        want, same = getattr(ndimage, name)(x, argument, **options), x.copy()
        assert getattr(ndimage, name)(same, argument, output=same, **options) is same
        np.testing.assert_allclose(same, want, 1e-5, 1 if dtype == "u1" else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_instruction_set_at_every_width(isa, dtype, channels):
    kernels = normal(5, 1, 1, dtype=dtype), normal(1, 35, 1, dtype=dtype)
    filter = Filter(kernels, (-2, -17, 0), ("mirror",) * 3)
    for width in [*range(1, 70, 3), 130, 199]:
        x = normal(9, width, channels, dtype=dtype)
        room = np.full((9, width + 1, channels), 12345, dtype)
        run_filter(filter, Arithmetic(x.dtype), x, room[:, :-1], isa)
        want = x.astype(float)
        for axis, kernel in enumerate(kernels):
            want = scipy.ndimage.correlate1d(want, kernel.ravel(), axis, mode="mirror")
        np.testing.assert_allclose(room[:, :-1], want, 0, 1000 * np.finfo(dtype).eps)
        assert (room[:, -1] == 12345).all()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4"])
def test_a_flat_picture_stays_flat(dtype):
    limits, fraction = np.iinfo(dtype), levels((19, 19), "f8") + 1
    for level in {limits.min, 1, 3, 77, 101, limits.max - 1, limits.max}:
        x = np.full((40, 50), level, dtype)
        results = [ndimage.gaussian_filter(x, sigma) for sigma in (0.7, 3, 30)]
        results += [ndimage.uniform_filter(x, size) for size in (3, 7, 49)]
        results += [ndimage.correlate(x, one / one.sum()) for one in (fraction, fraction[:5, :5])]
        assert {int(value) for one in results for value in np.unique(one)} == {level}


def test_integers_beyond_float64_are_exact():
    x = np.array([2**62 + 1, 3, 2**61 + 5])
    assert ndimage.correlate1d(x, [1, 1], mode="wrap").tolist() == (x + np.roll(x, 1)).tolist()


def test_an_integer_derivative_wraps_around_after_each_axis_as_scipys_does():
    x = levels((30, 40), "u1")
    assert_as_scipy("gaussian_filter", x, 1, (1, 0), allowed_levels=2)


@pytest.mark.parametrize("taps", [5, 31])
def test_nan_spreads_only_under_weights_that_are_not_zero(taps):
    x, disc = normal(90, 100), np.hypot(*np.indices((taps, taps)) - taps // 2) <= taps // 2
    x[40, 50], x[0, 3] = np.nan, np.inf
    assert_as_scipy("correlate", x, disc)


@pytest.mark.parametrize("size", [5, 41])
def test_nan_outliers_and_zeros_stay_within_a_box(size):
    x = np.ones((200, 300), np.float32)
    x[50, 50], x[150, 50], x[:, 200:] = np.nan, 1e20, 0
    y = ndimage.uniform_filter(x, size)
    assert (np.isnan(y).sum(), (y > 1.001).sum()) == (size * size, size * size)
    assert (y == 0).sum() == 200 * (100 - size // 2)


@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ((1100, 1000), (17, 17)),
        ((5, 900), (1, 301)),
        ((400, 6), (301, 1)),
        ((30, 32, 34), (19, 19, 19)),
    ],
)
def test_large_kernels(shape, taps):
    x, weights = levels(shape, "u1"), levels(taps, "i4") // 30
    full = scipy.signal.fftconvolve(
        np.pad(x, [(n // 2, n // 2) for n in taps], "wrap"), weights, "valid"
    )
    np.testing.assert_array_equal(ndimage.convolve(x, weights, np.int64, "wrap"), np.rint(full))
    got = ndimage.convolve(x.astype("f4"), weights, mode="wrap")
    np.testing.assert_allclose(got, full, 2e-5)


def test_the_bits_do_not_follow_the_threads(set_threads):
    x, results = normal(700, 900), set()
    for threads in 1, 2, 5:
        set_threads(threads)
        results.add(
            ndimage.gaussian_filter(x, 3).tobytes() + ndimage.uniform_filter(x, 33).tobytes()
        )
    assert len(results) == 1


def test_odd_arrays():
    assert ndimage.gaussian_filter(np.zeros((0, 3)), 1).shape == (0, 3)
    assert ndimage.correlate(np.float32(3), np.array(2.0)) == 6
    unaligned = np.zeros(81, np.uint8)[1:].view(np.float64)
    unaligned[:] = np.arange(10)
    assert_as_scipy("uniform_filter1d", unaligned.copy(), 3)
    ndimage.correlate1d(unaligned, [1, 1], output=unaligned, mode="constant")
    assert unaligned.tolist() == [0, *range(1, 18, 2)]
    assert ndimage.sobel(np.float16([1, 2, 4])).tolist() == [1, 3, 2]
    assert ndimage.correlate1d([True, False, False, False], [1, 1, 1]).tolist() == [1, 1, 0, 0]
    x, weights = levels((6, 7), "c16"), levels((2, 3), "c16")
    assert_as_scipy("correlate", x, weights, mode="constant", cval=1 + 2j)
    assert_as_scipy("convolve1d", x.real, weights[0], 0)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("correlate", {"weights": [1, 2]}, RuntimeError, r"weights.ndim \(1\) must match"),
        ("correlate1d", {"weights": []}, RuntimeError, "no filter weights"),
        ("convolve1d", {"weights": [1, 2], "origin": 1}, ValueError, "invalid origin"),
        ("sobel", {"mode": "edge"}, RuntimeError, "mode is 'edge', expected one of reflect"),
        ("sobel", {"axis": 2}, ValueError, "axis 2 is out of bounds"),
        ("laplace", {"output": np.zeros(3)}, RuntimeError, "output shape not correct"),
        ("gaussian_filter", {"sigma": [1, 2, 3]}, RuntimeError, "sigma has 3 items for 2 axes"),
        ("gaussian_filter", {"sigma": 1, "order": -1}, ValueError, "order is -1"),
        ("uniform_filter", {"axes": (0, -2)}, ValueError, "axes must be unique"),
    ],
)
def test_errors_have_scipys_types(name, arguments, error, message):
    with pytest.raises(error):
        getattr(scipy.ndimage, name)(np.ones((4, 4)), **arguments)
    with pytest.raises(error, match=message):
        getattr(ndimage, name)(np.ones((4, 4)), **arguments)
