"""Convolution on a chosen kernel and instruction set, which public calls leave to the planner."""

import numpy as np

from convolt import _core
from convolt.conv.options import parse_options
from convolt.conv.plan import Plan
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


def convolve(kernel, isa, x, weight, bias=None, *, out=None, residual=None, **options):
    """`isa` names an instruction set of this process, or is a `foreign.Runner`."""
    parsed = forced_options(kernel, **options)
    geometry = resolve_geometry(x.shape, weight.shape, parsed)
    if out is None:
        out = np.full(geometry.output_shape, 12345, x.dtype)  # so that a missed cell shows
    if not isinstance(isa, str):
        assert isa.run(kernel, geometry, parsed.activation, x, weight, bias, out, residual) == ""
        return out
    plan = Plan(x.shape, x.dtype, weight.shape, parsed, packs_each_call=False, instruction_set=isa)
    assert plan.native.instruction_set == isa
    assert kernel.removeprefix("auto:") in (*plan.native.candidates[0][:2], "auto")
    if residual is None:
        return plan.fill(plan.pack(weight, bias), x, out)
    program, operands = _core.Program(isa), [(slot, 0, x.itemsize, ()) for slot in range(5)]
    program.add_convolution(plan.native, None, *operands)
    program.run([x, weight, bias, residual, out])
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
