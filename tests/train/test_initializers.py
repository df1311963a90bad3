"""Fans, and the variance of what is drawn."""

import numpy as np
import pytest

from convolt.train.initializers import DISTRIBUTIONS, Fans, draw, fans, variance_scaling


def test_fans_count_the_taps_in_any_layout():
    assert fans((8, 4, 3, 2), input_axis=1, output_axis=0) == (24, 48)
    assert fans((3, 2, 4, 8), input_axis=-2, output_axis=-1) == (24, 48)
    assert fans((5,), input_axis=1, output_axis=0) == (5, 5)
    assert fans((), input_axis=1, output_axis=0) == (1, 1)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 10), ("fan_out", 30), ("fan_avg", 20)])
def test_the_variance_is_the_scale_over_the_fan(distribution, mode, fan):
    spread = variance_scaling(Fans(10, 30), scale=2, mode=mode, distribution=distribution)
    values = draw(np.random.default_rng(0), (100_000,), distribution, spread, np.float32)
    assert values.dtype == np.float32
    assert np.mean(values**2) == pytest.approx(2 / fan, 0.02)
