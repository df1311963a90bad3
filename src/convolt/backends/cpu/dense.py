"""A convolution of whole NumPy arrays. It skips the compiler, since a microsecond shows here."""

from convolt import _core
from convolt.arrays import Array, DType, check_out
from convolt.backends.cpu.memory import allocator, can_fill, contiguous, in_memory_order
from convolt.backends.cpu.problems import convolution_problem
from convolt.ir.activation import Activation
from convolt.ir.geometry import Geometry


class DenseConvolution:
    """A convolution of one input shape and dtype. It holds no weights, so many layers share it.

    Args:
        packs_each_call: Whether the weights are packed for one run alone, which then counts in
            the choice of kernel.
        weights_last: Whether the weights lie in memory with their channels last.

    Raises:
        ValueError: The algorithm cannot serve this geometry.
    """

    __slots__ = (
        "_allocate", "_run", "_weights_last", "dtype", "geometry", "native", "output_shape",
    )  # fmt: skip

    def __init__(
        self,
        geometry: Geometry,
        dtype: DType,
        activation: Activation,
        algorithm: str,
        *,
        packs_each_call: bool,
        weights_last: bool = False,
        instruction_set: str = "",
    ) -> None:
        self.geometry, self.dtype, self.output_shape = geometry, dtype, geometry.output_shape
        self._weights_last = weights_last
        weights = geometry.weight_view(geometry.weight_strides(weights_last))
        problem = convolution_problem(
            geometry, dtype, geometry.input_strides, geometry.output_strides, weights, activation
        )
        self.native = _core.Convolution(problem, algorithm, packs_each_call, instruction_set)
        self._allocate = allocator(self.output_shape, dtype)
        self._run = self.native.run if geometry.images else lambda *_: None

    def pack(self, weight: Array, bias: Array | None) -> _core.PackedWeights:
        """Returns the weights in the layout that the chosen kernel reads."""
        bias = None if bias is None else contiguous(bias, self.dtype)
        return self.native.pack(in_memory_order(weight, self.dtype, self._weights_last), bias)

    def run(self, packed: _core.PackedWeights, x: Array) -> Array:
        """Returns the result in a new array."""
        result = self._allocate()
        self._run(packed, contiguous(x, self.dtype), result)
        return result

    def fill(self, packed: _core.PackedWeights, x: Array, out: Array, *read: Array | None) -> Array:
        """Convolves into `out`, which may overlap `x` or the other arrays that are `read`."""
        check_out(out, self.output_shape, self.dtype)
        if can_fill(out, x, *read):
            self._run(packed, contiguous(x, self.dtype), out)
        else:
            out[...] = self.run(packed, x)
        return out
