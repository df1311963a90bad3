"""The weights of a Gaussian blur and of its derivatives."""

import numpy as np

from convolt.arrays import Array


def gaussian_weights(sigma: float, radius: int, order: int = 0) -> Array:
    """The taps of a correlation, from -radius to radius. Those of order 0 add up to one."""
    scale = 1 / sigma
    positions = np.arange(-radius, radius + 1) * scale
    bell = np.exp(-0.5 * positions**2)
    # A derivative is the bell times a Hermite polynomial, and these follow from the last two.
    previous, weights = 0 * bell, bell / bell.sum()
    for degree in range(order):
        previous, weights = weights, scale * (positions * weights - degree * scale * previous)
    return weights  # type: ignore[no-any-return]
