"""The one place where a convolution is described to the core, which then chooses its kernel."""

from typing import TYPE_CHECKING

from convolt import _core
from convolt.arrays import DType, Shape
from convolt.backends.cpu.memory import native_dtype
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import Geometry, WeightView

if TYPE_CHECKING:  # a plain call loads no ops
    from convolt.ir.ops.quantization import Requantization

# The core refuses an array with larger strides for its size, and they would not fit its integers.
_MAX_STRIDE = 1 << 62


def convolution_problem(
    geometry: Geometry,
    dtype: DType,
    input_strides: Shape,
    output_strides: Shape,
    weights: WeightView,
    activation: Activation = NO_ACTIVATION,
    other_weight_bytes: int = 0,
    integers: "tuple[DType, Requantization] | None" = None,
) -> _core.ConvolutionProblem:
    """Returns the problem for a convolution, or for the gradient of its weights.

    Strides are in elements, and in NCHW order whatever the layout. `other_weight_bytes` is the
    size of the weights that other layers read between two runs of this one. A layer of integers
    also has its weights' dtype and its requantization.
    """
    function, parameter = activation
    weight_dtype, how = integers or (dtype, None)
    return _core.ConvolutionProblem(
        images=max(geometry.images, 1),  # an empty batch is checked like any other, and never run
        channels=geometry.channels,
        filters=geometry.filters,
        groups=geometry.groups,
        rows=geometry.rows,
        columns=geometry.columns,
        input_dtype=native_dtype(dtype),
        weight_dtype=native_dtype(weight_dtype),
        output_dtype=native_dtype(how.dtype if how else dtype),
        input_strides=[min(stride, _MAX_STRIDE) for stride in input_strides],
        output_strides=[min(stride, _MAX_STRIDE) for stride in output_strides],
        weight_strides=weights.strides,
        reverses_taps=weights.reverses_taps,
        activation=_core.Function[function],
        activation_parameter=parameter,
        other_weight_bytes=other_weight_bytes,
        quantization=_quantization(how) if how else None,
    )


def _quantization(how: "Requantization") -> _core.Quantization:
    own_zero, own_scale, other_zero, other_scale, rounding = how.sum or (0, 0, 0, 0, how.rounding)
    return _core.Quantization(
        zero_point=how.zero_point,
        largest_sum=how.largest_sum,
        rounding=how.rounding,
        table=list(how.table) if how.table else None,
        sum_scales=(own_scale, other_scale),
        sum_zero_points=(own_zero, other_zero),
        sum_rounding=rounding,
    )
