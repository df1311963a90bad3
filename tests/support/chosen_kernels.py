"""Convolution on a chosen kernel and instruction set, where public calls ask the cost model."""

import numpy as np

from convolt import _core
from convolt.backends.cpu.dense import DenseConvolution
from convolt.backends.cpu.memory import native_dtype
from convolt.conv.options import parse_options
from convolt.ir.geometry import resolve_geometry
from tests.support import reference

DIRECT = ["dense", "depthwise", "row"]
WINOGRAD = ["winograd4", "winograd6", "winograd8"]
KERNELS = [*DIRECT, *WINOGRAD, "fft"]
DEFAULTS = {
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "groups": 1,
    "layout": "NCHW",
    "activation": None,
}


def forced_options(kernel, **options):
    """Public calls refuse a kernel's name, so it goes in after the parsing."""
    return parse_options(**DEFAULTS | options, algorithm="auto")._replace(algorithm=kernel)


def dense_convolution(x, weight, options, *, packs_each_call, isa=""):
    geometry = resolve_geometry(x.shape, weight.shape, options)
    return DenseConvolution(
        geometry,
        x.dtype,
        options.activation,
        options.algorithm,
        packs_each_call=packs_each_call,
        instruction_set=isa,
    )


def convolve(kernel, isa, x, weight, bias=None, *, out=None, residual=None, **options):
    """`isa` names an instruction set of this process, or is a `other_builds.Runner`."""
    parsed = forced_options(kernel, **options)
    geometry = resolve_geometry(x.shape, weight.shape, parsed)
    if out is None:
        out = np.full(geometry.output_shape, 12345, x.dtype)  # so that a missed element shows
    if not isinstance(isa, str):
        assert isa.run(kernel, geometry, parsed.activation, x, weight, bias, out, residual) == ""
        return out
    convolution = dense_convolution(x, weight, parsed, packs_each_call=False, isa=isa)
    native = convolution.native
    assert native.instruction_set == isa
    assert kernel.removeprefix("auto:") in (*native.candidates[0][:2], "auto")
    if residual is None:
        return convolution.fill(convolution.pack(weight, bias), x, out)
    slots = [(slot, 0, native_dtype(x.dtype), ()) for slot in range(5)]
    instruction = _core.ConvolutionInstruction(
        convolution=native, x=slots[0], weights=tuple(slots[1:3]), residual=slots[3], out=slots[4]
    )
    _core.Program([instruction], isa).run([x, weight, bias, residual, out])
    return out


def check(kernel, isa, x, weight, bias=None, **options):
    """Compare with the reference in both layouts, given an NCHW input."""
    want = reference.conv2d(x, weight, bias, **options)
    for layout in reference.LAYOUTS:
        data = reference.in_layout(x, layout)
        got = convolve(kernel, isa, data, weight, bias, layout=layout, **options)
        try:
            reference.assert_close(got, reference.in_layout(want, layout), x.dtype)
        except AssertionError as error:
            error.add_note(f"{kernel}, {layout}, {x.dtype} {x.shape} * {weight.shape}, {options}")
            raise
