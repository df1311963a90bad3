"""Random convolutions for Hypothesis."""

import numpy as np
from hypothesis import strategies as st

from tests.support.chosen_kernels import WINOGRAD
from tests.support.reference import DTYPES, normal


@st.composite
def convolutions(draw, kernel):
    def pair(values):
        return draw(st.sampled_from(values)), draw(st.sampled_from(values))

    groups = draw(st.sampled_from([1, 1, 2, 3, 8, 17, 40]))
    depth, width = pair([1, 2, 3, 4, 8, 9, 16, 33] if groups < 9 else [1, 2, 4])
    if kernel == "depthwise":
        depth = width = 1
    taps, stride = pair([1, 2, 3, 3, 4, 5, 7, 9]), pair([1, 1, 1, 2, 2, 3, 4, 7])
    if kernel in WINOGRAD:
        stride = pair([1, 2, 2, 3, 4]) if groups == 1 and draw(st.booleans()) else (1, 1)
        most = 3 if kernel == "winograd4" else 5
        taps = [draw(st.integers(step + 1, most * step)) for step in stride]
        if kernel == "winograd8":  # it refuses deeper sums
            depth = min(depth, 32 if stride == (1, 1) else 16 // (stride[0] * stride[1]))
    dilation = (1, 1) if kernel in WINOGRAD and stride != (1, 1) else pair([1, 1, 1, 2, 3, 6])
    padding = pair([0, 0, 1, 2, 5]), pair([0, 0, 1, 2, 9])
    size = [
        max(draw(st.integers(1, 45)), (count - 1) * gap + 1 - sum(pads))
        for count, gap, pads in zip(taps, dilation, padding, strict=True)
    ]
    dtype, seed = draw(st.sampled_from(DTYPES)), draw(st.integers(0, 99))
    x = normal(draw(st.integers(1, 3)), groups * depth, *size, dtype=dtype, seed=seed)
    weight = normal(groups * width, depth, *taps, dtype=dtype, seed=seed)
    # Some outputs see only padding. A bias keeps them from being an exact zero.
    bias = 1 + np.abs(normal(groups * width, dtype=dtype))
    activation = draw(st.sampled_from([None, None, "relu", ("leaky_relu", 0.5)]))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return x, weight, bias, options | {"activation": activation}
