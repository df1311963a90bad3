"""The one place where a convolution is described to the core, which then chooses its kernel."""

from convolt import _core
from convolt.arrays import DType, Shape
from convolt.backends.cpu.memory import native_dtype
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import Geometry, WeightView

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
) -> _core.ConvolutionProblem:
    """Returns the problem for a convolution, or for the gradient of its weights.

    Strides are in elements, and in NCHW order whatever the layout. `other_weight_bytes` is the
    size of the weights that other layers read between two runs of this one.
    """
    function, parameter = activation
    return _core.ConvolutionProblem(
        images=max(geometry.images, 1),  # an empty batch is checked like any other, and never run
        channels=geometry.channels,
        filters=geometry.filters,
        groups=geometry.groups,
        rows=geometry.rows,
        columns=geometry.columns,
        input_dtype=native_dtype(dtype),
        weight_dtype=native_dtype(dtype),
        output_dtype=native_dtype(dtype),
        input_strides=[min(stride, _MAX_STRIDE) for stride in input_strides],
        output_strides=[min(stride, _MAX_STRIDE) for stride in output_strides],
        weight_strides=weights.strides,
        reverses_taps=weights.reverses_taps,
        activation=_core.Function[function],
        activation_parameter=parameter,
        other_weight_bytes=other_weight_bytes,
    )
