"""1-D and 3-D convolution, and the padding modes, beside PyTorch in float64."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import convolt
from convolt.torch import accelerate
from tests.support.reference import DTYPES, assert_close, normal

LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def drawn_options(data, rank):
    def each(low, high):
        return tuple(data.draw(st.integers(low, high)) for _ in range(rank))

    groups = data.draw(st.sampled_from([1, 2, 4]))
    return each(1, 3), {
        "stride": each(1, 3),
        "padding": each(0, 2),
        "dilation": each(1, 2),
        "groups": groups,
    }


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@given(
    data=st.data(), dtype=st.sampled_from(DTYPES), is_last=st.booleans(), images=st.integers(1, 2)
)
def test_function_and_layer(rank, mode, data, dtype, is_last, images):
    taps, options = drawn_options(data, rank)
    options["padding_mode"] = mode
    x = normal(images, 4, *(7, 6, 9)[:rank], dtype=dtype)
    weight, bias = normal(8, 4 // options["groups"], *taps, dtype=dtype), normal(8, dtype=dtype)
    peer = getattr(nn, f"Conv{rank}d")(4, 8, taps, **options)
    want = (
        peer._conv_forward(*(torch.tensor(one).double() for one in (x, weight, bias)))
        .relu()
        .numpy()
    )
    if is_last:
        x, want = np.moveaxis(x, 1, -1), np.moveaxis(want, 1, -1)
    options |= {"layout": LAYOUTS[rank][is_last], "activation": "relu"}
    assert_close(getattr(convolt, f"conv{rank}d")(x, weight, bias, **options), want, dtype)
    layer = pickle.loads(pickle.dumps(getattr(convolt, f"Conv{rank}d")(weight, bias, **options)))
    out = np.empty(want.shape, dtype)
    assert layer(x, out=out) is out
    assert_close(out, want, dtype)
    if rank == 2:
        assert layer.explain(x.shape).output_shape == want.shape


@pytest.mark.parametrize("algorithm", ["auto", "winograd", "fft"])
def test_same_padding_and_each_algorithm_on_volumes(algorithm):
    x, weight = normal(1, 16, 5, 20, 20), normal(16, 16, 3, 3, 3)
    want = torch.conv3d(torch.tensor(x).double(), torch.tensor(weight).double(), padding="same")
    assert_close(
        convolt.conv3d(x, weight, padding="same", algorithm=algorithm), want.numpy(), np.float32
    )


def test_float16_is_summed_over_depth_in_float32():
    x = np.float16([60000, 60000, -60000]).reshape(1, 1, 3, 1, 1)
    assert convolt.conv3d(x, np.ones((1, 1, 3, 1, 1))).item() == 60000


@pytest.mark.parametrize(
    ("rank", "shape", "options", "message"),
    [
        (1, (1, 1, 4, 4), {}, r"expected three axes: \(N, C, L\)"),
        (1, (1, 1, 2), {}, "the window spans 3"),
        (3, (1, 2, 4, 4, 4), {}, "with 2 channels"),
        (3, (1, 1, 4, 4, 4), {"stride": (1, 1)}, "a sequence of 3"),
        (3, (1, 1, 2, 4, 4), {}, "the window spans 3 planes"),
        (2, (1, 1, 4, 4), {"padding_mode": "edge"}, "padding_mode is 'edge'"),
        (2, (1, 1, 4, 4), {"padding_mode": "reflect", "padding": 4}, "expected at most 3"),
    ],
)
def test_bad_arguments_are_named(rank, shape, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(convolt, f"conv{rank}d")(normal(*shape), normal(1, 1, *[3] * rank), **options)


@pytest.mark.parametrize("kind", ["Conv1d", "Conv3d", "ConvTranspose1d", "ConvTranspose3d"])
@given(data=st.data(), images=st.integers(1, 2), is_last=st.booleans())
def test_accelerated_layers_and_their_gradients(kind, data, images, is_last):
    rank = int(kind[-2])
    taps, options = drawn_options(data, rank)
    if "Transpose" in kind:
        options["output_padding"] = [
            data.draw(st.integers(0, step - 1)) for step in options["stride"]
        ]
    layer = getattr(nn, kind)(4, 8, taps, **options)
    x = torch.tensor(normal(images, 4, *(7, 6, 9)[:rank]))
    x = (x.movedim(1, -1).contiguous().movedim(-1, 1) if is_last else x).requires_grad_()

    def results(layer, x):
        y = layer(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, layer.weight, layer.bias])

    strides, wanted = layer(x).stride(), results(copy.deepcopy(layer).double(), x.double())
    found = results(accelerate(layer), x)
    last_step = found[0].grad_fn if rank == 3 else found[0].grad_fn.next_functions[0][0]
    assert "convolt" in last_step.name()
    assert found[0].stride() == strides
    for got, want in zip(found, wanted, strict=True):
        torch.testing.assert_close(got.double(), want, rtol=0, atol=3e-5 * want.abs().max().item())
