"""A convolution of one input shape and dtype, bound to the native core."""

from convolt import _core
from convolt.arrays import Array, DType, Shape, can_fill, dense, empty, float_dtype
from convolt.conv.geometry import resolve_geometry
from convolt.conv.options import Options


class Plan:
    """Holds no weights, so any weights of the right shape can share it."""

    __slots__ = ("dtype", "geometry", "native", "output_shape")

    def __init__(
        self,
        input_shape: Shape,
        dtype: DType,
        weight_shape: Shape,
        options: Options,
        *,
        packs_each_call: bool,
        instruction_set: str = "",
    ) -> None:
        self.dtype = float_dtype("x", dtype)
        self.geometry = geometry = resolve_geometry(input_shape, weight_shape, options)
        self.output_shape = geometry.output_shape
        activation, parameter = options.activation
        self.native = _core.Plan(
            max(geometry.images, 1),  # an empty batch is checked like any other, and never run
            geometry.channels,
            geometry.filters,
            geometry.groups,
            geometry.rows,
            geometry.columns,
            self.dtype.itemsize,
            geometry.channels_last,
            _core.Activation[activation],
            parameter,
            options.algorithm,
            packs_each_call,
            instruction_set,
        )

    def pack(self, weight: Array, bias: Array | None) -> _core.Packed:
        dtype = self.dtype
        return self.native.pack(dense(weight, dtype), None if bias is None else dense(bias, dtype))

    def run(self, packed: _core.Packed, x: Array, out: Array | None, *read: Array | None) -> Array:
        """Convolve `x`. A given `out` has passed `check_out`, and may overlap `x` or `read`."""
        if out is not None and not can_fill(out, x, *read):
            out[...] = self.run(packed, x, None)
            return out
        if out is None:
            out = empty(self.output_shape, self.dtype)
        if self.geometry.images:
            self.native.run(packed, dense(x, self.dtype), out)
        return out
