"""float32 layers on 16-bit integers stay within 1e-3 of their largest output, whatever the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convolt import _core
from tests.native.test_kernels import LANE_EDGES
from tests.support import reference
from tests.support.chosen_kernels import convolve
from tests.support.reference import normal

KERNEL = "scaled-int16"


@pytest.fixture(scope="module")
def isa(any_build):
    return any_build


def check(isa, x, weight, bias=None, **options):
    """Returns the error as a share of the largest output."""
    want = reference.conv2d(x, weight, bias, **options)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    for layout in reference.LAYOUTS:
        data, right = (reference.in_layout(one, layout) for one in (x, want))
        got = convolve(KERNEL, isa, data, weight, bias, layout=layout, **options)
        np.testing.assert_allclose(
            got, right, 0, 1e-3 * largest, err_msg=f"{x.shape} * {weight.shape}"
        )
    finite = np.isfinite(right)
    return np.abs(got[finite] - right[finite]).max(initial=0) / (largest or 1)


@given(data=st.data())
def test_random_layers(isa, data):
    def pick(*values):
        return data.draw(st.sampled_from(values))

    channels, filters = pick(1, 3, 16, 45, 130), pick(1, 8, 30, 70)
    x = normal(pick(1, 2), channels, pick(9, 12), pick(9, 40))
    weight = normal(filters, channels, pick(1, 1, 2, 3), pick(1, 1, 3, 4))
    options = {name: (pick(1, 2), pick(1, 2)) for name in ("stride", "dilation")}
    activation = pick(None, "relu", "swish")
    check(isa, x, weight, normal(filters), padding=pick(0, 1), activation=activation, **options)


def test_lengths_around_every_vector_and_segment_edge_really_use_integers(isa):
    for count in [*LANE_EDGES[2:], 511, 512, 513, 1025]:
        assert check(isa, normal(1, count, 3, 11), normal(40, count, 1, 1)) > 3e-6
        assert check(isa, normal(1, 20, 3, 11), normal(count, 20, 1, 1)) > 3e-6


@pytest.mark.parametrize("channels", [1, 2, 512, 2000])
def test_inputs_that_are_parallel_to_the_weights_do_not_overflow(isa, channels):
    for pattern in np.ones(channels, np.float32), normal(channels), np.eye(channels, dtype="f")[0]:
        x = np.tile(pattern[:, None, None], (1, 1, 2, 3))
        check(isa, x, np.stack([pattern, -pattern])[:, :, None, None])


@pytest.mark.parametrize("scale", [1e-33, 1e-20, 1e-12, 1e14, 1e20, 1e34])
def test_any_magnitude(isa, scale):
    x, weight = normal(1, 64, 4, 9), normal(24, 64, 1, 1)
    check(isa, x * np.float32(scale), weight)
    check(isa, x, weight * np.float32(scale))


def test_outputs_that_cancel_are_computed_in_floats(isa):
    weight = normal(24, 64, 1, 1)
    weight -= weight.mean(1, keepdims=True)
    assert check(isa, normal(1, 64, 4, 9) + 300, weight) < 1e-4


def test_a_large_channel_with_small_weights_does_not_drown_the_others(isa):
    x, weight = normal(1, 64, 4, 9), normal(24, 64, 1, 1)
    x[:, 5] *= 1e5
    weight[:, 5] *= 1e-5
    check(isa, x, weight)


def test_zeros_nan_and_infinity_stay_in_place(isa):
    x, weight = normal(1, 40, 12, 12), np.abs(normal(24, 40, 3, 3))
    x[:, :, :4], x[0, 3, 7, 2], x[0, 5, 9, 9] = 0, np.nan, -np.inf
    check(isa, x, weight, padding=1)
    assert not convolve(KERNEL, isa, x, weight)[:, :, :2].any()
    weight[3], weight[4, 0, 0, 0] = 0, np.inf
    check(isa, x, weight)


def test_a_residual_is_added_before_the_activation(isa):
    x, weight, bias = normal(1, 6, 7, 600), normal(32, 600, 1, 1), normal(32)
    x[0, 2, 2, 2] = np.inf
    residual = 30 * normal(1, 6, 7, 32)
    want = np.maximum(reference.conv2d(x, weight, bias, layout="NHWC") + residual, 0)
    got = convolve(
        KERNEL, isa, x, weight, bias, layout="NHWC", activation="relu", residual=residual
    )
    np.testing.assert_allclose(got, want, 0, 0.1)


def test_the_bits_do_not_depend_on_the_thread_count(set_threads):
    x, weight, results = normal(2, 96, 20, 33), normal(80, 96, 3, 3), set()
    for count in 1, 2, 3, 7:
        set_threads(count)
        results.add(convolve(KERNEL, _core.instruction_set(), x, weight, stride=2).tobytes())
    assert len(results) == 1
