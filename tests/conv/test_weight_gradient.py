"""`conv2d_grad_weight`, and each of its kernels."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from convolt import ShapeError, conv2d, conv2d_grad_input, conv2d_grad_weight
from convolt.backends.cpu.buffers import CHANNELS_LAST
from convolt.backends.cpu.convolution import weight_gradient
from convolt.backends.cpu.emitter import Emitter
from convolt.ir.activation import NO_ACTIVATION
from convolt.ir.geometry import resolve_geometry
from tests.support import reference
from tests.support.chosen_kernels import WINOGRAD, forced_options
from tests.support.reference import DTYPES, LAYOUTS, assert_close, in_layout, normal
from tests.support.strategies import convolutions

KERNELS = ["dense", "depthwise", *WINOGRAD]


def geometry_of(x, shape, **options):
    return resolve_geometry(x.shape, shape, forced_options("auto", **options))


def compiled_with(kernel, isa, geometry, dtype, weights_last=False):
    """The compiled graph, and the core's object that has chosen its kernel."""
    emitter = Emitter(algorithm=kernel, instruction_set=isa)
    order = CHANNELS_LAST if geometry.channels_last else None
    x = emitter.input(geometry.planar.input_shape, dtype, order)
    grad = emitter.input(geometry.planar.output_shape, dtype, order)
    out = emitter.result(geometry.weight_shape, dtype, CHANNELS_LAST if weights_last else None)
    weight_gradient(emitter, geometry, out, x, grad)
    emitter.check_algorithm()
    compiled = emitter.finish()
    return compiled, compiled.instructions[-1].weight_gradient


def check(kernel, isa, x, shape, last=False, poison=None, **options):
    options.pop("activation", None)
    grad = normal(*geometry_of(x, shape, **options).output_shape, dtype=x.dtype, seed=7)
    if poison is not None:
        poison(x, grad)
    want = reference.conv2d_grad_weight(x, grad, shape, **options)
    for layout in LAYOUTS:
        arrays = in_layout(x, layout), in_layout(grad, layout)
        geometry = geometry_of(arrays[0], shape, layout=layout, **options)
        if isinstance(isa, str):
            compiled, native = compiled_with(kernel, isa, geometry, x.dtype, last)
            assert kernel in (native.candidates[0][0], "auto")
            (got,) = compiled.run([np.ascontiguousarray(array) for array in arrays])
            got = got.transpose(0, 3, 1, 2) if last else got
        else:
            got = np.full(shape, 12345, x.dtype)
            request = f"gradient:{kernel}", geometry, NO_ACTIVATION, *arrays, None, got
            assert isa.run(*request) == ""
        assert_close(got, want, x.dtype)


@pytest.mark.parametrize("kernel", [*KERNELS, "auto"])
@given(data=st.data(), last=st.booleans())
def test_random_geometry(kernel, any_build, data, last):
    x, weight, _, options = data.draw(convolutions(kernel))

    def poison(*arrays):
        for array in arrays:
            value = data.draw(st.sampled_from([1] * 9 + [np.nan, np.inf, -np.inf]))
            array.flat[data.draw(st.integers(0, array.size - 1))] = value

    check(kernel, any_build, x, weight.shape, last, poison, **options)


@pytest.mark.parametrize(
    ("kernels", "shape", "weight_shape", "options"),
    [
        (["dense", *WINOGRAD], (9, 70, 33, 35), (150, 70, 3, 3), {"padding": 1}),
        (["dense", *WINOGRAD], (3, 600, 6, 7), (300, 600, 3, 3), {"padding": 1}),
        (["dense", *WINOGRAD], (2, 200, 21, 20), (10, 40, 3, 3), {"groups": 5, "dilation": 2}),
        (["dense", *WINOGRAD], (5, 52, 29, 31), (52, 4, 3, 3), {"groups": 13}),
        (["dense", *WINOGRAD[1:]], (2, 3, 130, 140), (24, 3, 7, 7), {"stride": 2, "padding": 3}),
        (["dense", *WINOGRAD], (4, 50, 31, 30), (40, 50, 3, 3), {"stride": 2, "padding": 1}),
        (["dense"], (300, 1500, 1, 1), (70, 1500, 1, 1), {}),
        (["dense"], (1, 3, 64, 96), (48, 3, 16, 16), {"stride": 16}),
        (KERNELS, (1, 3, 70, 5000), (3, 1, 3, 3), {"padding": 1, "groups": 3}),
        (KERNELS, (6, 300, 30, 31), (300, 1, 3, 3), {"padding": 1, "groups": 300}),
        (KERNELS[:2], (1, 5, 60, 90), (5, 1, 31, 31), {"padding": 15, "groups": 5}),
        (KERNELS[:2], (2, 4, 3000, 1), (4, 1, 9, 1), {"groups": 4}),
        (
            KERNELS[:2],
            (1, 2, 9, 9),
            (2, 1, 3, 3),
            {"dilation": 10**6, "padding": 10**6, "groups": 2},
        ),
        (KERNELS[:2], (1, 2, 9, 9), (2, 1, 3, 3), {"stride": 2**31 - 1, "groups": 2}),
    ],
)
def test_problems_of_many_blocks(any_build, kernels, shape, weight_shape, options):
    for kernel in kernels:
        check(kernel, any_build, normal(*shape), weight_shape, **options)


@pytest.mark.extended
@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (3, 2), (5, 1)])
@pytest.mark.parametrize("kernel", ["dense", *WINOGRAD[1:]])
def test_a_million_terms_keep_the_promised_accuracy(isa, kernel, taps, stride):
    check(kernel, isa, normal(4, 2, 500 * stride, 500 * stride), (8, 2, taps, taps), stride=stride)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
@pytest.mark.parametrize("groups", [1, 48])
def test_the_thread_count_never_changes_the_bits(algorithm, groups, set_threads):
    x, grad, results = normal(16, 48, 40, 40), normal(16, 48, 38, 38), set()
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        shape = 48, 48 // groups, 3, 3
        got = conv2d_grad_weight(x, grad, shape, groups=groups, algorithm=algorithm)
        results.add(got.tobytes())
    assert len(results) == 1


def test_the_workspace_does_not_grow_with_the_batch_or_the_image(isa):
    for shape in [(64, 64, 200, 200), (4000, 64, 8, 8), (1, 64, 3, 10**6), (1, 64, 8000, 8000)]:
        x = np.broadcast_to(np.float32(0), shape)
        for kernel in ("direct", "winograd"):
            _, native = compiled_with(kernel, isa, geometry_of(x, (64, 64, 3, 3)), x.dtype)
            assert native.workspace_bytes < 8 << 20


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_gradients_match_pytorch(dtype):
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
    x, weight = normal(3, 24, 19, 17, dtype=dtype), normal(40, 12, 3, 4, dtype=dtype)
    grad = normal(*conv2d(x, weight, **options).shape, dtype=dtype)
    tensors = [torch.tensor(np.float64(array), requires_grad=True) for array in (x, weight)]
    torch.conv2d(*tensors, **options).backward(torch.tensor(np.float64(grad)))
    back, change = (tensor.grad.numpy() for tensor in tensors)
    assert_close(conv2d_grad_weight(x, grad, weight.shape, **options), change, dtype)
    assert_close(conv2d_grad_input(grad, weight, x.shape, **options), back, dtype)
    assert_close(reference.conv2d_grad_weight(x, grad, weight.shape, **options), change, np.float64)


def test_odd_arrays_whole_numbers_and_an_empty_batch():
    x, grad = np.rint(normal(2, 6, 9, 8) * 9), np.rint(normal(2, 4, 7, 6) * 9)
    got = conv2d_grad_weight(np.asfortranarray(x, ">f4"), grad.astype(int), [4, 6, 3, 3])
    np.testing.assert_array_equal(got, reference.conv2d_grad_weight(x, grad, got.shape))
    np.testing.assert_array_equal(conv2d_grad_weight(x[:0], grad[:0], got.shape), 0 * got)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"stride": 2}, ShapeError, r"grad has shape \(1, 4, 3, 3\), expected \(1, 4, 2, 2\)"),
        ({"weight_shape": (4, 5, 3, 3)}, ShapeError, "6 channels"),
        ({"weight_shape": (4, 6, 3)}, ShapeError, "four positive sizes"),
        ({"weight_shape": 4}, TypeError, "weight_shape is 4"),
        ({"x": np.ones((1, 6, 5, 5), int)}, TypeError, "astype"),
        ({"grad": np.ones((1, 4, 3, 3), complex)}, TypeError, "grad has dtype complex128"),
        ({"algorithm": "fft"}, ValueError, "only direct and Winograd"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    arguments = {"x": normal(1, 6, 5, 5), "grad": normal(1, 4, 3, 3), "weight_shape": (4, 6, 3, 3)}
    with pytest.raises(error, match=message):
        conv2d_grad_weight(**arguments | changes)
