"""3-D convolution of whole arrays."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import one_of, whole_number
from convolt.arrays import Array, DType, Shape, check_out, float_dtype, real_array
from convolt.backends.cpu.buffers import BufferView, channels_last
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.memory import contiguous
from convolt.backends.cpu.packing import Packings
from convolt.backends.cpu.volumes import convolve_volumes
from convolt.conv.options import (
    ActivationLike,
    PaddingLike,
    PairLike,
    parse_activation,
    parse_window,
)
from convolt.conv.padding import padded, parse_padding_mode
from convolt.ir.geometry import CPU_ALGORITHMS, check_input, check_parameters
from convolt.ir.ops.convolution import Conv
from convolt.ir.ops.sources import placeholder
from convolt.ir.precision import request
from convolt.lru import MAX_SHAPES, LruCache

_LAYOUTS = "NCDHW", "NDHWC"
_PICKLE_VERSION = 1
# Each compiled graph may hold the weights packed in its own way.
_SHAPES_PER_LAYER = 8


def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCDHW",
    activation: ActivationLike = None,
    algorithm: str = "auto",
    padding_mode: str = "zeros",
    precision: str = "highest",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a batch of volumes with a bank of filters, as PyTorch's `conv3d` does.

    Args:
        x: float16, float32 or float64 volumes, with their axes as `layout` says.
        weight: (filters, channels / groups, depth, height, width) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number, or one for each of the three axes.
        padding: One number, or one for each of the three axes, (before, after) pairs in a sequence,
            "same" or "valid".
        dilation: The distance between taps: one number, or one for each of the three axes.
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCDHW" or "NDHWC", for `x` and the result.
        activation: A name, ("leaky_relu", slope) or ("elu", scale), as for `conv2d`.
        algorithm: "auto", "direct", "winograd" or "fft".
        padding_mode: "zeros", "reflect", "replicate" or "circular", as in PyTorch.
        precision: "highest", or "high" to allow 16-bit integers, as for `conv2d`.
        out: Receives the result. It stays untouched if an argument is refused.

    Returns:
        `out`, or else a new C-contiguous array with the dtype and layout of `x`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
    """
    settings = _Settings.of(
        stride, padding, dilation, groups, layout, activation, algorithm, padding_mode, precision
    )
    weight, bias = _checked_parameters(weight, bias, groups)
    x = settings.prepared(np.asarray(x), weight.shape)
    compiled = _compile_plain(settings, x.shape, x.dtype, weight.shape)
    return _delivered(
        compiled.run([x, contiguous(weight, x.dtype), contiguous(bias, x.dtype)])[0], out
    )


class Conv3d:
    """A 3-D convolution with fixed weights, which it copies and keeps packed, as `Conv2d` does.

    Args:
        weight: (filters, channels / groups, depth, height, width) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number, or one for each of the three axes.
        padding: One number, or one for each of the three axes, (before, after) pairs in a sequence,
            "same" or "valid".
        dilation: The distance between taps: one number, or one for each of the three axes.
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCDHW" or "NDHWC", for `x` and the result.
        activation: A name, ("leaky_relu", slope) or ("elu", scale), as for `conv2d`.
        algorithm: "auto", "direct", "winograd" or "fft".
        padding_mode: "zeros", "reflect", "replicate" or "circular", as in PyTorch.
        precision: "highest", or "high" to allow 16-bit integers, as for `conv2d`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
    """

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: PairLike = 1,
        padding: PaddingLike = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        layout: str = "NCDHW",
        activation: ActivationLike = None,
        algorithm: str = "auto",
        padding_mode: str = "zeros",
        precision: str = "highest",
    ) -> None:
        self._options = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "layout": layout,
            "activation": activation,
            "algorithm": algorithm,
            "padding_mode": padding_mode,
            "precision": precision,
        }
        self._settings = _Settings.of(
            stride,
            padding,
            dilation,
            groups,
            layout,
            activation,
            algorithm,
            padding_mode,
            precision,
        )
        self._weight, self._bias = (one.copy() for one in _checked_parameters(weight, bias, groups))
        self._compiled: LruCache[CompiledGraph] = LruCache(_SHAPES_PER_LAYER)
        self._packings = Packings()

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        """Convolve a batch of volumes.

        Args:
            x: float16, float32 or float64 volumes, in the layer's layout.
            out: Receives the result. It stays untouched if an argument is refused.

        Returns:
            `out`, or else a new C-contiguous array with the dtype and layout of `x`.

        Raises:
            ShapeError: `x` does not fit the weights, or `out` the result.
            TypeError: `x` or `out` has the wrong dtype.
            ValueError: The layer's algorithm cannot serve this input.
        """
        x = self._settings.prepared(np.asarray(x), self._weight.shape)
        compiled = self._compiled.get((x.shape, x.dtype))
        if compiled is None:
            emitter = Emitter(self._packings, algorithm=self._settings.algorithm)
            source = self._settings.input(emitter, x.shape, x.dtype)
            constants = (
                BufferView.of(contiguous(one, x.dtype)) for one in (self._weight, self._bias)
            )
            compiled = self._settings.compile(emitter, source, *constants)
            self._compiled.put((x.shape, x.dtype), compiled)
        return _delivered(compiled.run([x])[0], out)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "weight": self._weight,
            "bias": self._bias,
            "options": self._options,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ValueError(
                f"the layer was pickled in format version {state['version']}, expected at most "
                f"{_PICKLE_VERSION}"
            )
        Conv3d.__init__(self, state["weight"], state["bias"], **state["options"])


class _Settings(NamedTuple):
    op: Conv
    layout: str
    algorithm: str
    padding_mode: str

    @classmethod
    def of(
        cls,
        stride: PairLike,
        padding: PaddingLike,
        dilation: PairLike,
        groups: int,
        layout: str,
        activation: ActivationLike,
        algorithm: str,
        padding_mode: str,
        precision: str,
    ) -> "_Settings":
        window, groups = (
            parse_window(3, stride, padding, dilation),
            whole_number("groups", groups, minimum=1),
        )
        return cls(
            Conv(window, groups, activation=parse_activation(activation)),
            one_of("layout", layout, _LAYOUTS),
            request(one_of("algorithm", algorithm, CPU_ALGORITHMS), precision),
            parse_padding_mode(padding_mode),
        )

    @property
    def order(self) -> tuple[int, ...]:
        return channels_last(5) if self.layout == "NDHWC" else tuple(range(5))

    def prepared(self, x: Array, weight_shape: Shape) -> Array:
        """The input as the compiled graph takes it, which pads only with zeros."""
        dtype = float_dtype("x", x.dtype)
        check_input(x.shape, weight_shape, self.op.groups, self.layout)
        if self.padding_mode == "zeros":
            return contiguous(x, dtype)
        sizes = [x.shape[self.layout.index(axis)] for axis in "DHW"]
        dimensions = list(map(self.op.window.dimension, range(3), sizes, weight_shape[2:]))
        return padded(x, dimensions, self.layout == "NDHWC", self.padding_mode)

    def input(self, emitter: Emitter, shape: Shape, dtype: DType) -> BufferView:
        return emitter.input(
            tuple(shape[self.layout.index(axis)] for axis in "NCDHW"), dtype, self.order
        )

    def compile(
        self, emitter: Emitter, x: BufferView, weight: BufferView, bias: BufferView
    ) -> CompiledGraph:
        op = self.op
        if self.padding_mode != "zeros":
            op = replace(op, window=op.window._replace(padding=((0, 0),) * 3))
        shape = op(*(placeholder(x.dtype, one.shape) for one in (x, weight, bias))).sizes
        convolve_volumes(op, emitter, emitter.result(shape, x.dtype, self.order), x, weight, bias)
        emitter.check_algorithm()
        return emitter.finish()


@functools.lru_cache(MAX_SHAPES)
def _compile_plain(
    settings: _Settings, shape: Shape, dtype: DType, weight_shape: Shape
) -> CompiledGraph:
    emitter = Emitter(algorithm=settings.algorithm)
    x = settings.input(emitter, shape, dtype)
    return settings.compile(
        emitter, x, emitter.input(weight_shape, dtype), emitter.input(weight_shape[:1], dtype)
    )


def _checked_parameters(
    weight: ArrayLike, bias: ArrayLike | None, groups: int
) -> tuple[Array, Array]:
    weight = real_array("weight", weight)
    bias = np.zeros(weight.shape[:1]) if bias is None else real_array("bias", bias)
    check_parameters(weight.shape, bias.shape, groups, rank=3)
    return weight, bias.ravel()


def _delivered(result: Array, out: Array | None) -> Array:
    if out is None:
        return result
    check_out(out, result.shape, result.dtype)
    out[...] = result
    return out
