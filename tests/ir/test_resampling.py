"""Resize coordinates and taps, against values worked out by hand."""

import numpy as np
import pytest

from convolt import ShapeError
from convolt.ir.resampling import coordinates, cubic_taps, linear_taps, nearest_taps


def applied(taps, values):
    indices, weights = taps
    return (np.asarray(values)[indices] * weights).sum(1)


@pytest.mark.parametrize("single_precision", [False, True])
@pytest.mark.parametrize(
    ("mode", "options", "four_outputs", "one_output"),
    [
        ("asymmetric", {}, [0, 2.5, 5, 7.5], 0),
        ("asymmetric", {"scale": 0.5}, [0, 2, 4, 6], 0),
        ("half_pixel", {}, [0.75, 3.25, 5.75, 8.25], 4.5),
        ("pytorch_half_pixel", {}, [0.75, 3.25, 5.75, 8.25], 0),
        ("half_pixel_symmetric", {"scale": 0.5}, [1.5, 3.5, 5.5, 7.5], 4.5),
        ("tf_half_pixel_for_nn", {}, [1.25, 3.75, 6.25, 8.75], 5),
        ("align_corners", {}, [0, 3, 6, 9], 0),
        ("tf_crop_and_resize", {"region": (0.5, 1.5)}, [4.5, 7.5, 10.5, 13.5], 9),
    ],
)
def test_coordinates_in_ten_elements(mode, options, four_outputs, one_output, single_precision):
    for expected in (four_outputs, [one_output]):
        found = coordinates(mode, 10, len(expected), single_precision=single_precision, **options)
        assert found.tolist() == expected
        assert found.dtype == (np.float32 if single_precision else np.float64)


def test_single_precision_decides_the_side_of_a_boundary():
    # Output 41 of 82 lies exactly on element 1 of 2, but 2 / 82 rounds down in float32.
    assert coordinates("asymmetric", 2, 82)[41] == 1
    assert coordinates("asymmetric", 2, 82, single_precision=True)[41] < 1


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("floor", [0, 0, 0, 1, 2]),
        ("ceil", [0, 1, 1, 2, 2]),
        ("round_prefer_floor", [0, 0, 0, 2, 2]),
        ("round_prefer_ceil", [0, 0, 1, 2, 2]),
    ],
)
def test_nearest_rounds_and_stays_inside(rounding, expected):
    taps = nearest_taps(np.array([-3, 0.25, 0.5, 1.75, 9]), 3, rounding)
    assert applied(taps, [0, 1, 2]).tolist() == expected


def test_linear_interpolates_and_repeats_the_edges():
    taps = linear_taps(np.array([-0.5, 0.25, 1, 2.5]), 3)
    assert applied(taps, [4, 8, 0]).tolist() == [4, 5, 8, 0]


def test_a_stretched_filter_can_leave_out_what_lies_outside():
    position, values = np.array([0.0]), [3, 6, 100]
    assert applied(linear_taps(position, 3, stretch=2), values) == pytest.approx(3.75)
    inside_only = linear_taps(position, 3, stretch=2, repeat_edges=False)
    assert applied(inside_only, values) == pytest.approx(4)


def test_the_cubic_of_minus_a_half_reproduces_a_parabola():
    positions = np.linspace(1, 5, 13)
    found = applied(cubic_taps(positions, 8, -0.5), np.arange(8) ** 2)
    np.testing.assert_allclose(found, positions**2, rtol=1e-12)


def test_bad_arguments_are_refused_before_anything_is_allocated():
    with pytest.raises(ValueError, match="mode"):
        coordinates("middle", 4, 8)
    with pytest.raises(ShapeError, match="taps"):
        coordinates("half_pixel", 4, 1 << 40)
    with pytest.raises(ShapeError, match="taps"):
        linear_taps(np.zeros(8), 4, stretch=1e12)
