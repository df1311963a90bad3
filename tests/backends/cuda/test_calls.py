"""The public calls on a GPU's back ends. Without one, CPU tensors take the same path."""

import copy
import pickle
import re
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import convolt
import convolt.torch
from convolt.backends.cuda.launch import Launch
from tests.support import reference
from tests.support.gpu_devices import DEVICE, MARKS, on_device, on_host
from tests.support.reference import LAYOUTS, assert_close, normal

pytestmark = MARKS
X, WEIGHT, BIAS = normal(2, 6, 5, 7), normal(10, 6, 3, 3), normal(10)
# With the kernel that Triton's back end takes for them in float16 and NHWC.
GEOMETRIES = [
    ("product", (2, 6, 7, 8), (10, 6, 3, 2), {"stride": 2, "padding": "same"}),
    ("product", (1, 12, 9, 6), (10, 6, 1, 2), {"stride": (3, 1), "dilation": 2, "groups": 2}),
    ("depthwise", (1, 16, 6, 5), (16, 1, 2, 2), {"padding": ((0, 2), (1, 0)), "groups": 16}),
    ("row", (1, 1, 6, 9), (2, 1, 2, 3), {"stride": (1, 2), "padding": 3}),
    ("band", (1, 2, 4, 14), (2, 1, 1, 11), {"padding": (0, 5), "groups": 2}),
]


@pytest.fixture(params=["triton", "cudnn"])
def algorithm(request):
    """PyTorch's convolutions take CPU tensors too, once the check of the device lets them."""
    is_let_through = (request.param, DEVICE) == ("cudnn", "cpu")
    with mock.patch("convolt.conv.devices.check_device") if is_let_through else nullcontext():
        yield request.param


def launches():
    """Records the calls of Triton kernels."""
    return mock.patch.object(Launch, "__call__", autospec=True, side_effect=Launch.__call__)


class Elsewhere:
    """Says that it lives on a GPU."""

    def __init__(self, number):
        self.__dlpack_device__ = lambda: (2, number)


@pytest.mark.parametrize(("layout", "dtype"), [("NCHW", np.float32), ("NHWC", np.float16)])
@pytest.mark.parametrize(("kernel", "shape", "weight_shape", "options"), GEOMETRIES)
def test_the_forward_pass_and_both_gradients(
    algorithm, layout, dtype, kernel, shape, weight_shape, options
):
    x, weight, bias = (normal(*one, dtype=dtype) for one in (shape, weight_shape, weight_shape[:1]))
    settings = options | {"layout": layout, "algorithm": algorithm}
    layer, images = (
        convolt.Conv2d(on_device(weight), on_device(bias), **settings),
        on_device(x, layout),
    )
    want, y = reference.conv2d(x, weight, bias, **options), layer(images)
    assert_close(on_host(y, layout), want, dtype)
    if (algorithm, layout) == ("triton", "NHWC"):
        assert layer.explain(images.shape).kernel == kernel

    grad = normal(*want.shape, dtype=dtype)
    slopes = on_device(grad, layout)
    by_input = convolt.conv2d_grad_input(slopes, on_device(weight), images.shape, **settings)
    assert_close(
        on_host(by_input, layout),
        reference.conv2d_grad_input(grad, weight, shape, **options),
        dtype,
    )
    by_weight = convolt.conv2d_grad_weight(images, slopes, weight_shape, **settings)
    assert_close(
        on_host(by_weight), reference.conv2d_grad_weight(x, grad, weight_shape, **options), dtype
    )
    assert all(
        one.is_contiguous() and one.device == images.device for one in (y, by_input, by_weight)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [
        {"stride": 2, "padding": 1, "output_padding": 1},
        {"stride": (4, 1), "output_padding": (3, 0), "groups": 2},
        {"stride": 2, "padding": "same"},
        {"dilation": 3, "padding": 1, "output_padding": 2},
    ],
)
def test_the_transpose_is_the_cpus(algorithm, layout, options):
    x, weight = normal(1, 12, 3, 4), normal(12, 9, 3, 2)
    bias = normal(9 * options.get("groups", 1), 1)
    want = convolt.conv2d_transpose(np.float64(x), weight, bias, **options)
    arrays = on_device(x, layout), on_device(weight), on_device(bias)
    got = convolt.conv2d_transpose(*arrays, layout=layout, algorithm=algorithm, **options)
    assert_close(on_host(got, layout), want, np.float32)


@pytest.mark.parametrize("activation", [*reference.ACTIVATIONS, ("elu", 2.0)])
def test_activations_with_weights_of_another_dtype(algorithm, activation):
    arrays = map(on_device, (X, np.float64(WEIGHT), np.int32(BIAS * 4)))
    got = convolt.conv2d(*arrays, activation=activation, algorithm=algorithm)
    want = reference.conv2d(X, WEIGHT, np.int32(BIAS * 4), activation=activation)
    assert_close(on_host(got), want, np.float32)


def test_out_may_have_any_strides_and_overlap_the_input(algorithm):
    x, weight = on_device(normal(3, 6, 9, 9)), on_device(WEIGHT[:6])
    want = convolt.conv2d(x, weight, padding=1, algorithm=algorithm)
    room = torch.zeros(3, 9, 9, 6, 2, device=DEVICE)
    for out in (room[..., 0].permute(0, 3, 1, 2), x):
        assert convolt.conv2d(x, weight, padding=1, algorithm=algorithm, out=out) is out
        assert torch.equal(out, want)
    assert not room[..., 1].any()


def test_a_layer_copies_its_weights_and_can_be_pickled(algorithm):
    weight = nn.Parameter(on_device(WEIGHT))
    layer = convolt.Conv2d(weight, algorithm=algorithm)
    weight.data.zero_()
    for one in (layer, pickle.loads(pickle.dumps(layer))):
        assert_close(on_host(one(on_device(X))), reference.conv2d(X, WEIGHT), np.float32)
    assert f"algorithm: {algorithm}" in str(layer.explain(X.shape))


def test_a_layer_repeats_a_call_only_for_an_input_that_looks_the_same(algorithm):
    layer = convolt.Conv2d(on_device(WEIGHT), on_device(BIAS), algorithm=algorithm)
    square = X[..., :5]
    x = on_device(square.copy())
    unaligned = torch.empty(x.numel() + 1, device=DEVICE)[1:].view_as(x).copy_(x)
    for given, values in [
        (x, square),
        (x * 2, square * 2),
        (x.transpose(2, 3), square.transpose(0, 1, 3, 2)),
        (unaligned, square),
        (x.clone().requires_grad_(), square),
        (torch._neg_view(x), -square),
        (x.half(), np.float16(square)),
    ]:
        y = layer(given)
        assert not y.requires_grad
        assert_close(on_host(y), reference.conv2d(values, WEIGHT, BIAS), values.dtype)
    with pytest.raises(convolt.ShapeError):
        layer(x[:, :5])


def test_an_empty_batch(algorithm):
    x, weight = on_device(X[:0]), on_device(WEIGHT)
    y = convolt.conv2d(x, weight, algorithm=algorithm)
    assert y.shape == (0, 10, 3, 5)
    assert convolt.conv2d_grad_input(y, weight, x.shape, algorithm=algorithm).shape == x.shape
    zeros = convolt.conv2d_grad_weight(x, y, weight.shape, algorithm=algorithm)
    assert torch.equal(zeros, torch.zeros_like(weight))


@pytest.mark.parametrize(
    "wrong",
    [
        {"x": X[0]},
        {"x": X[:, :5]},
        {"x": np.uint8(X > 0)},
        {"x": X[..., :2]},
        {"weight": np.complex64(WEIGHT)},
        {"bias": BIAS[:3]},
        {"out": X},
        {"out": np.zeros((2, 10, 3, 5))},
    ],
)
def test_errors_are_the_cpus(wrong):
    arrays = {"x": X, "weight": WEIGHT} | wrong
    with pytest.raises((ValueError, TypeError)) as expected:
        convolt.conv2d(**arrays)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        convolt.conv2d(**{name: on_device(one) for name, one in arrays.items()}, algorithm="triton")


def test_dtypes_that_the_kernels_lack():
    x, weight = on_device(X), on_device(WEIGHT)
    with pytest.raises(TypeError, match=r"x has dtype bfloat16, expected float16"):
        convolt.conv2d(x.bfloat16(), weight, algorithm="triton")
    with pytest.raises(ValueError, match="serves float16 and float32, but the dtype is float64"):
        convolt.conv2d(x.double(), weight, algorithm="triton")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: convolt.conv2d(Elsewhere(0), WEIGHT), "x is on cuda:0 and weight on cpu"),
        (lambda: convolt.conv2d(X, WEIGHT, Elsewhere(0)), "x is on cpu and bias on cuda:0"),
        (lambda: convolt.Conv2d(WEIGHT)(Elsewhere(1)), "x is on cuda:1 and weight on cpu"),
        (
            lambda: convolt.conv2d_grad_weight(Elsewhere(0), Elsewhere(1), WEIGHT.shape),
            "x is on cuda:0 and grad on cuda:1",
        ),
        (lambda: convolt.conv2d(Elsewhere(0), Elsewhere(0), algorithm="fft"), "expected 'auto',"),
        (lambda: convolt.conv2d(X, WEIGHT, algorithm="cudnn"), "on cpu, expected CUDA arrays"),
        (lambda: convolt.Conv2d(WEIGHT, algorithm="triton"), "on cpu, expected CUDA arrays"),
    ],
)
def test_devices_that_do_not_fit(monkeypatch, call, message):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("allowed", [False, True])
def test_tf32_follows_pytorchs_switch_and_is_rounded(allowed):
    """TF32 has steps of 2^-10 above 1. The one nearest to this value lies above it."""
    value, nearest = 1 + 3 * 2**-12, 1 + 2**-10

    def full(*shape):
        return torch.full(shape, value, device=DEVICE)

    x, settings = full(1, 8, 4, 4), {"algorithm": "triton"}
    with torch.backends.cudnn.flags(allow_tf32=allowed):
        product = convolt.conv2d(x, full(16, 8, 1, 1), **settings)
        band = convolt.conv2d(full(1, 1, 16, 31), full(1, 1, 16, 16), **settings)
        gradient = convolt.conv2d_grad_weight(x, full(1, 16, 4, 4), (16, 8, 1, 1), **settings)
    for got, terms in ((product, 8), (band, 256), (gradient, 16)):
        want = np.full(got.shape, terms * (nearest if allowed else value) ** 2)
        assert_close(on_host(got), want, np.float32)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("chosen", ["auto", "triton"])
def test_an_accelerated_model_trains_as_pytorchs(chosen, memory_format):
    torch.manual_seed(0)
    layers = nn.Conv2d(6, 10, 3, 2), nn.Tanh(), nn.ConvTranspose2d(10, 9, 2, 2, bias=False)
    plain = nn.Sequential(*layers).to(DEVICE, memory_format=memory_format)
    results = []
    with launches() as launch:
        for model in (convolt.torch.accelerate(copy.deepcopy(plain), chosen), plain.double()):
            x = on_device(X).to(model[0].weight.dtype, memory_format=memory_format).requires_grad_()
            y = model(x)
            results.append([y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])])
    assert launch.called == (chosen == "triton")
    assert results[0][0].is_contiguous(memory_format=memory_format)
    for got, want in zip(*results, strict=True):
        assert_close(on_host(got), on_host(want), np.float32)


@pytest.mark.cuda
def test_auto_gives_a_cuda_tensor_on_the_callers_stream():
    x, weight = on_device(X), on_device(WEIGHT)
    for chosen in ("auto", "triton"):
        convolt.conv2d(x, weight, algorithm=chosen)  # so that no compiling outlasts the delay
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            got = on_host(convolt.conv2d(x * 2, weight, algorithm=chosen))
        assert_close(got, reference.conv2d(X * 2, WEIGHT), np.float32)


def check_other_library(library, algorithm, to_host):
    x, weight = library.asarray(X), library.asarray(WEIGHT)
    y = convolt.conv2d(x[..., ::-1], weight, algorithm=algorithm)
    assert isinstance(y, library.ndarray)
    assert_close(to_host(y), reference.conv2d(X[..., ::-1], WEIGHT), np.float32)
    for step in (-1, 1):
        convolt.conv2d(x, weight, algorithm=algorithm, out=y[::step])
        assert_close(to_host(y)[::step], reference.conv2d(X, WEIGHT), np.float32)


@pytest.mark.skipif(DEVICE != "cpu", reason="only the interpreter takes NumPy's arrays")
def test_numpy_arrays_take_cupys_way():
    check_other_library(np, "triton", np.asarray)


@pytest.mark.cuda
@pytest.mark.parametrize("own_stream", [False, True])
def test_cupy_arrays_give_cupy_arrays(algorithm, own_stream):
    import cupy

    with cupy.cuda.Stream(non_blocking=True) if own_stream else nullcontext():
        check_other_library(cupy, algorithm, cupy.asnumpy)


@pytest.mark.cuda
def test_cupy_arrays_in_managed_memory(algorithm):
    import cupy

    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        check_other_library(cupy, algorithm, cupy.asnumpy)
