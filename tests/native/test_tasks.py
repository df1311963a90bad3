"""How a convolution is cut for many threads, and the taps that it leaves out."""

import numpy as np
import pytest

import convolt
from tests.support import reference
from tests.support.reference import assert_close, normal


def in_layout(x, layout):
    return x if layout == "NCHW" else np.ascontiguousarray(x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("taps", "stride", "groups"), [(1, 1, 1), (3, 1, 1), (3, 2, 1), (5, 1, 64)]
)
def test_many_threads_get_more_tasks_and_the_same_bits(set_threads, layout, taps, stride, groups):
    x = in_layout(normal(3, 64, 61, 67), layout)
    x[0, 5, 6, 7] = np.nan
    weight = normal(128 if groups == 1 else 64, 64 // groups, taps, taps)
    layer = convolt.Conv2d(weight, stride=stride, padding="same", groups=groups, layout=layout)
    results, tasks = set(), []
    for threads in 1, 7, 32:
        set_threads(threads)
        results.add(layer(x).tobytes())
        tasks.append(layer.explain(x.shape).tasks)
    assert len(results) == 1
    assert tasks == sorted(tasks)
    assert tasks[-1] >= 32


def test_an_explanation_still_unpacks_into_nine_fields():
    explanation = convolt.Conv2d(normal(4, 4, 3, 3)).explain((1, 4, 9, 9))
    assert len(explanation) == 9
    assert f"tasks: {explanation.tasks}\n" in str(explanation)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("padding", [((12, 12), (12, 12)), ((24, 0), (0, 24)), ((1, 23), (12, 12))])
def test_one_layer_has_other_dead_taps_at_each_size(layout, padding):
    weight, bias, options = normal(8, 8, 3, 3), normal(8), {"dilation": 12, "padding": padding}
    layer = convolt.Conv2d(weight, bias, layout=layout, **options)
    for size in (5, 5), (5, 14), (14, 5), (30, 30), (1, 13):
        x = normal(2, 8, *size)
        want = reference.conv2d(x, weight, bias, **options)
        assert_close(layer(in_layout(x, layout)), in_layout(want, layout), np.float32)


def test_dead_taps_are_neither_packed_nor_computed():
    wide = convolt.Conv2d(normal(64, 64, 3, 3), dilation=24, padding=24).explain((1, 64, 24, 24))
    centre = convolt.Conv2d(normal(64, 64, 1, 1)).explain((1, 64, 24, 24))
    assert wide.packed_weights == centre.packed_weights


@pytest.mark.parametrize("dtype", reference.DTYPES)
@pytest.mark.parametrize("tap", [(0, 0), (0, 1), (1, 0), (1, 2), (2, 2)])
@pytest.mark.parametrize("groups", [1, 4])
def test_an_infinite_weight_over_padding_alone_gives_nan(dtype, tap, groups):
    weight = normal(4, 4 // groups, 3, 3, dtype=dtype)
    weight[2, -1, *tap] = np.inf
    y = convolt.conv2d(
        normal(1, 4, 5, 5, dtype=dtype), weight, dilation=6, padding=6, groups=groups
    )
    assert np.isnan(y).mean((0, 2, 3)).tolist() == [0, 0, 1, 0]
