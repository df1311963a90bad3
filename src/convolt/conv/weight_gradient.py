"""The gradient of a convolution's weights."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt import _core
from convolt.arguments import whole_numbers
from convolt.arrays import Array, DType, float_dtype, real_array
from convolt.backends.cpu.memory import allocator, contiguous
from convolt.conv.devices import gpu_call
from convolt.conv.options import PaddingLike, PairLike, parse_options
from convolt.conv.plan import MAX_PLANS, native_problem
from convolt.ir.geometry import Geometry, check_gradient, check_parameters, resolve_geometry


def conv2d_grad_weight(
    x: ArrayLike,
    grad: ArrayLike,
    weight_shape: Sequence[int],
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    algorithm: str = "auto",
) -> Array:
    """The gradient of `conv2d`'s weight, given its input and the gradient of its result.

    `weight_shape` is (filters, channels / groups, height, width) in both layouts. `algorithm` is
    any but "fft". The other arguments are `conv2d`'s.
    """
    options = parse_options(stride, padding, dilation, groups, layout, None, algorithm)
    if gpu := gpu_call(algorithm, x=x, grad=grad):
        x, grad = gpu.stand_ins
    x, grad = np.asarray(x), real_array("grad", grad)
    dtype, shape = float_dtype("x", x.dtype), whole_numbers("weight_shape", weight_shape)
    check_parameters(shape, None, options.groups)
    geometry = resolve_geometry(x.shape, shape, options)
    check_gradient(grad.shape, geometry)
    if gpu:
        return gpu.weight_gradient(geometry)
    return gradient_plan(geometry, dtype, algorithm).run(x, grad)


class GradientPlan:
    def __init__(
        self,
        geometry: Geometry,
        dtype: DType,
        algorithm: str,
        weights_last: bool = False,
        instruction_set: str = "",
    ) -> None:
        view = geometry.weight_view(geometry.weight_strides(weights_last))
        problem = native_problem(geometry, dtype, weights=view)
        self.native = _core.GradientPlan(problem, algorithm, instruction_set)
        filters, channels, *taps = geometry.weight_shape
        shape = (filters, *taps, channels) if weights_last else geometry.weight_shape
        self._allocate, self._weights_last = allocator(shape, dtype), weights_last
        self._program = _core.Program(instruction_set)
        operands = ((slot, 0, dtype.itemsize, ()) for slot in range(3))
        self._program.add_weight_gradient(self.native, *operands)

    def run(self, x: Array, grad: Array) -> Array:
        result = self._allocate()
        if x.size:
            self._program.run([contiguous(x, result.dtype), contiguous(grad, result.dtype), result])
        else:
            result.fill(0)
        return result.transpose(0, 3, 1, 2) if self._weights_last else result


gradient_plan = functools.lru_cache(MAX_PLANS)(GradientPlan)
