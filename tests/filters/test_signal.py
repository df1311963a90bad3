"""`convolt.signal` beside SciPy's."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from convolt import signal
from tests.support.reference import normal

MODES = st.sampled_from(["full", "same", "valid"])
DTYPES = st.sampled_from(["?", "u1", "i2", "i8", "f4", "f8", "c8"])
SIZES = st.sampled_from([1, 2, 3, 4, 9, 20])


def array(shape, dtype, seed):
    values = np.random.default_rng(seed).integers(0, 9, (2, *shape))
    return (values[0] + 1j * values[1] if dtype == "c8" else values[0]).astype(dtype)


def assert_as_scipy(name, a, b, *arguments, **options):
    try:
        with np.errstate(invalid="ignore"):  # SciPy casts its output before it has filled it
            want = getattr(scipy.signal, name)(a, b, *arguments, **options)
    except ValueError:
        with pytest.raises(ValueError, match=r"valid|incompatible"):
            getattr(signal, name)(a, b, *arguments, **options)
        return
    got = getattr(signal, name)(a, b, *arguments, **options)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    share = (
        0
        if want.dtype.kind in "biu"
        else 3e-6
        if "f" in (a.real.dtype.char, b.real.dtype.char)
        else 1e-13
    )
    np.testing.assert_allclose(got, want, 0, share * max(1, float(np.abs(want).max())))


@settings(max_examples=200)
@given(st.data(), st.integers(1, 3), MODES, DTYPES, DTYPES)
def test_any_rank_and_dtype(data, rank, mode, first, second):
    shapes = [[data.draw(SIZES) for _ in range(rank)] for _ in range(2)]
    a, b = map(array, shapes, (first, second), (1, 2))
    is_slow_or_refused_by_scipy = a.size * b.size > 1e6 or (rank > 1 and first == second == "?")
    if not is_slow_or_refused_by_scipy:
        assert_as_scipy("convolve", a, b, mode, "direct")
        if first != "?" and second != "?":
            assert_as_scipy("correlate", a, b, mode, "direct")
    axes = data.draw(st.none() | st.lists(st.sampled_from(range(rank)), min_size=1, unique=True))
    assert_as_scipy("fftconvolve", a, b, mode, axes)


@settings(max_examples=150)
@given(
    st.data(),
    MODES,
    st.sampled_from(["fill", "wrap", "symm"]),
    DTYPES.filter(lambda one: one != "?"),
    st.sampled_from([0, 2]),
)
def test_planes_with_boundaries(data, mode, boundary, dtype, fill):
    a, b = (array([data.draw(SIZES), data.draw(SIZES)], dtype, seed) for seed in (1, 2))
    for name in "convolve2d", "correlate2d":
        assert_as_scipy(name, a, b, mode, boundary, fill)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("dtype", ["i8", "f4", "c8"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((1_200_000,), (700,)),
        ((9000,), (8000,)),
        ((200_000,), (3000,)),
        ((24, 25, 26), (20, 21, 22)),
        ((40, 50), (300, 200)),
    ],
)
def test_large_arrays(mode, dtype, first, second):
    assert_as_scipy("convolve", array(first, dtype, 1), array(second, dtype, 2), mode, "fft")


def test_each_slice_may_have_its_own_kernel():
    for length in 50, 5000:
        assert_as_scipy("oaconvolve", normal(3, length), normal(3, 20, seed=1), "same", 1)


@pytest.mark.parametrize("taps", [9, 999, 5001])
def test_the_fft_keeps_zeros_signs_nan_and_outliers_in_place(taps):
    x, kernel = np.abs(normal(60_000, dtype=np.float64)), np.hanning(taps + 2)[1:-1]
    x[20_000:30_000], x[100], x[10_000], x[40_000], x[50_000] = 0, np.nan, np.inf, 1e20, -np.inf
    got, want = signal.fftconvolve(x, kernel), np.convolve(x, kernel)
    np.testing.assert_array_equal(np.sign(got), np.sign(want))
    far = np.abs(np.arange(len(want)) - 40_000 - taps // 2) > taps // 2
    np.testing.assert_allclose(got[far], want[far], 0, 1e-10 * taps)


def test_nan_in_the_smaller_array_meets_no_padding():
    a, b = normal(20), normal(5)
    b[1] = np.nan
    np.testing.assert_allclose(signal.convolve(a, b), np.convolve(a, b), 1e-5)


def test_large_integers_are_exact():
    a = np.array([2**40 + 1, 3])
    assert signal.convolve(a, [2**20 + 1, 7]).tolist() == np.convolve(a, [2**20 + 1, 7]).tolist()
    assert signal.convolve(np.array([10**30, 1], object), [1, 1]).tolist() == [
        10**30,
        10**30 + 1,
        1,
    ]
