"""Each curve, on numbers and in a graph."""

import pytest

from convolt.ir.node import constant
from convolt.train.rate_curves import cosine, exponential, piecewise, polynomial, warm_up

CURVES = {
    "exponential": (lambda step: exponential(step / 2, 8, 0.25), [8, 4, 2, 1, 0.5]),
    "staircase": (lambda step: exponential(step / 2, 8, 0.25, staircase=True), [8, 8, 2, 2, 0.5]),
    "polynomial": (lambda step: polynomial(step / 2, 5, 1, 2), [5, 2, 1, 1, 1]),
    "cosine": (lambda step: cosine(step / 2, 3, 1), [3, 2, 1, 1, 1]),
    "periodic cosine": (lambda step: cosine(step / 2, 3, 1, stops=False), [3, 2, 1, 2, 3]),
    "warm-up": (lambda step: warm_up(step / 2, 4, 2), [0, 1, 4, 4, 4]),
    "piecewise": (lambda step: piecewise(step, [1, 3], [3, 2, 1]), [3, 2, 2, 1, 1]),
    "late piecewise": (
        lambda step: piecewise(step, [1, 3], [3, 2, 1], changes_at_boundary=False),
        [3, 3, 2, 2, 1],
    ),
}


@pytest.mark.parametrize("name", CURVES)
def test_numbers_and_nodes_give_the_same_rates(name):
    curve, want = CURVES[name]
    assert [curve(step) for step in range(5)] == pytest.approx(want)
    assert [curve(constant(float(step))).value for step in range(5)] == pytest.approx(want)


def test_a_missing_value_is_refused():
    with pytest.raises(ValueError, match="2 values, expected one more than the boundaries"):
        piecewise(0, [1, 2], [1, 2])
