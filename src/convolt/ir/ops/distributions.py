"""What random nodes are drawn from."""

import math

import numpy as np

from convolt.arrays import Array, DType, Shape

# With less between the bounds, each value would take thousands of draws.
_LEAST_SHARE = 1e-3


def uniform(generator: "np.random.Generator", shape: Shape) -> Array:
    return generator.random(shape, np.float32)


def truncated_normal(
    generator: "np.random.Generator", shape: Shape, low: float, high: float, dtype: DType
) -> Array:
    """A value outside the bounds is drawn again."""
    if math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2)) < 2 * _LEAST_SHARE:
        raise ValueError(f"hardly any values lie between {low:.3g} and {high:.3g} deviations")
    values = generator.standard_normal(math.prod(shape), dtype)
    outside = np.flatnonzero((values < low) | (values > high))
    while outside.size:
        values[outside] = drawn = generator.standard_normal(outside.size, dtype)
        outside = outside[(drawn < low) | (drawn > high)]
    return values.reshape(shape)
