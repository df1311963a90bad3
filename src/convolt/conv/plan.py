"""A convolution of one input shape and dtype, bound to the native core."""

import functools

from convolt import _core
from convolt.arrays import Array, DType, Shape, check_out, float_dtype
from convolt.backends.cpu.memory import allocator, can_fill, contiguous
from convolt.conv.options import NO_ACTIVATION, Activation, Options
from convolt.ir.geometry import Geometry, WeightView, resolve_geometry

# A plan is a few KiB and takes microseconds to make again.
MAX_PLANS = 256


def native_problem(
    geometry: Geometry,
    dtype: DType,
    activation: Activation = NO_ACTIVATION,
    *,
    strides: Shape | None = None,
    weights: WeightView | None = None,
    other_weight_bytes: int = 0,
) -> _core.Problem:
    """`strides` are the input's and then the output's, in elements and in NCHW order."""
    return _core.Problem(
        max(geometry.images, 1),  # an empty batch is checked like any other, and never run
        geometry.channels,
        geometry.filters,
        geometry.groups,
        geometry.rows,
        geometry.columns,
        dtype.itemsize,
        geometry.channels_last,
        _core.Function[activation[0]],
        activation[1],
        strides,
        weights.strides if weights else None,
        bool(weights and weights.reverses_taps),
        other_weight_bytes,
    )


def has_channels_last(array: Array) -> bool:
    """Whether four axes in NCHW order lie densely in memory as NHWC, and only so."""
    return not array.flags.c_contiguous and array.transpose(0, 2, 3, 1).flags.c_contiguous


def stored(array: Array, dtype: DType, channels_last: bool) -> Array:
    """The same, as the core reads it."""
    return contiguous(array.transpose(0, 2, 3, 1) if channels_last else array, dtype)


class Plan:
    """Holds no weights, so any weights of the right shape can share it."""

    __slots__ = (
        "_allocate",
        "_run",
        "_weights_last",
        "dtype",
        "geometry",
        "native",
        "output_shape",
    )

    def __init__(
        self,
        input_shape: Shape,
        dtype: DType,
        weight_shape: Shape,
        options: Options,
        *,
        packs_each_call: bool,
        weights_last: bool = False,
        instruction_set: str = "",
    ) -> None:
        self.dtype = float_dtype("x", dtype)
        self.geometry = geometry = resolve_geometry(input_shape, weight_shape, options)
        self.output_shape = geometry.output_shape
        self._weights_last = weights_last
        weights = geometry.weight_view(geometry.weight_strides(weights_last))
        problem = native_problem(geometry, self.dtype, options.activation, weights=weights)
        self.native = _core.Plan(problem, options.algorithm, packs_each_call, instruction_set)
        # Chosen once, since a tiny convolution takes no longer than a few lines of Python.
        self._allocate = allocator(self.output_shape, self.dtype)
        self._run = self.native.run if geometry.images else lambda *_: None

    def pack(self, weight: Array, bias: Array | None) -> _core.Packed:
        shifts = None if bias is None else contiguous(bias, self.dtype)
        return self.native.pack(stored(weight, self.dtype, self._weights_last), shifts)

    def run(self, packed: _core.Packed, x: Array) -> Array:
        result = self._allocate()
        self._run(packed, contiguous(x, self.dtype), result)
        return result

    def fill(self, packed: _core.Packed, x: Array, out: Array, *read: Array | None) -> Array:
        """Convolve into `out`, which may overlap `x` or the other arrays that are `read`."""
        check_out(out, self.output_shape, self.dtype)
        if can_fill(out, x, *read):
            self._run(packed, contiguous(x, self.dtype), out)
        else:
            out[...] = self.run(packed, x)
        return out


shared_plan = functools.lru_cache(MAX_PLANS)(Plan)
