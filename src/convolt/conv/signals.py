"""1-D convolution, as the 2-D one of images with one row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt.arguments import one_of, whole_number, whole_numbers
from convolt.arrays import Array, Shape, check_out, float_dtype, real_array
from convolt.conv.explanation import Explanation
from convolt.conv.layer import Conv2d, conv2d
from convolt.conv.options import ActivationLike, PaddingLike, PairLike, parse_window
from convolt.ir.geometry import check_input, check_parameters

_LAYOUTS = {"NCL": "NCHW", "NLC": "NHWC", "NCW": "NCHW", "NWC": "NHWC"}


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCL",
    activation: ActivationLike = None,
    algorithm: str = "auto",
    padding_mode: str = "zeros",
    precision: str = "highest",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a batch of signals with a bank of filters, as PyTorch's `conv1d` does.

    Args:
        x: float16, float32 or float64 signals, with their axes as `layout` says.
        weight: (filters, channels / groups, taps) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number.
        padding: One number, (before, after) pairs in a sequence,
            "same" or "valid".
        dilation: The distance between taps: one number.
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCL" or "NLC" for `x` and the result, also spelled "NCW" and "NWC".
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
    weight = real_array("weight", weight)
    rows = _Rows(weight.shape, stride, padding, dilation, groups, layout)
    images, target = rows.images(np.asarray(x), out)
    options: dict[str, Any] = rows.options | {"activation": activation, "algorithm": algorithm}
    result = conv2d(
        images,
        weight[:, :, None],
        bias,
        padding_mode=padding_mode,
        precision=precision,
        out=target,
        **options,
    )
    return result.squeeze(rows.axis) if out is None else out


class Conv1d:
    """A 1-D convolution with fixed weights, which it copies and keeps packed, as `Conv2d` does.

    Args:
        weight: (filters, channels / groups, taps) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number.
        padding: One number, (before, after) pairs in a sequence,
            "same" or "valid".
        dilation: The distance between taps: one number.
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCL" or "NLC" for `x` and the result, also spelled "NCW" and "NWC".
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
        layout: str = "NCL",
        activation: ActivationLike = None,
        algorithm: str = "auto",
        padding_mode: str = "zeros",
        precision: str = "highest",
    ) -> None:
        weight = real_array("weight", weight)
        self._rows = _Rows(weight.shape, stride, padding, dilation, groups, layout)
        options: dict[str, Any] = self._rows.options | {
            "activation": activation,
            "algorithm": algorithm,
        }
        self._layer = Conv2d(
            weight[:, :, None], bias, padding_mode=padding_mode, precision=precision, **options
        )

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        """Convolve a batch of signals.

        Args:
            x: float16, float32 or float64 signals, in the layer's layout.
            out: Receives the result. It stays untouched if an argument is refused.

        Returns:
            `out`, or else a new C-contiguous array with the dtype and layout of `x`.

        Raises:
            ShapeError: `x` does not fit the weights, or `out` the result.
            TypeError: `x` or `out` has the wrong dtype.
            ValueError: The layer's algorithm cannot serve this input.
        """
        result = self._layer(*self._rows.images(np.asarray(x), out))
        return result.squeeze(self._rows.axis) if out is None else out

    def explain(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> Explanation:
        """Say how an input would be computed, as an image of one row.

        Args:
            shape: The input's shape, in the layer's layout.
            dtype: The input's dtype. The default is that of the weights.

        Returns:
            The chosen algorithm, with its reasons and its costs.

        Raises:
            ShapeError: The shape does not fit the weights.
        """
        sizes, axis = whole_numbers("shape", shape), self._rows.axis
        self._rows.output_shape(sizes)
        return self._layer.explain((*sizes[:axis], 1, *sizes[axis:]), dtype)


class _Rows:
    """Checks a signal's arguments in its own terms, and turns them into an image's."""

    def __init__(
        self,
        weight_shape: Shape,
        stride: PairLike,
        padding: PaddingLike,
        dilation: PairLike,
        groups: int,
        layout: str,
    ) -> None:
        self._window = window = parse_window(1, stride, padding, dilation)
        self._weight_shape, self._layout = weight_shape, one_of("layout", layout, _LAYOUTS)
        check_parameters(weight_shape, None, whole_number("groups", groups, minimum=1), rank=1)
        self.axis = 2 if layout.startswith("NC") else 1
        """Where the row is inserted, which is where the signal's own axis is."""
        self.options: dict[str, Any] = {
            "stride": (1, *window.stride),
            "padding": "same" if window.padding == "same" else (0, *window.padding),
            "dilation": (1, *window.dilation),
            "groups": groups,
            "layout": _LAYOUTS[layout],
        }

    def output_shape(self, shape: Shape) -> Shape:
        check_input(shape, self._weight_shape, self.options["groups"], self._layout)
        filters, _, taps = self._weight_shape
        length = self._window.outputs(0, shape[self.axis], taps) or 0
        return (shape[0], filters, length) if self.axis == 2 else (shape[0], length, filters)

    def images(self, x: Array, out: Array | None) -> tuple[Array, Array | None]:
        shape = self.output_shape(x.shape)
        if out is not None:
            check_out(out, shape, float_dtype("x", x.dtype))
        index = (slice(None),) * self.axis + (None,)
        return x[index], None if out is None else out[index]
