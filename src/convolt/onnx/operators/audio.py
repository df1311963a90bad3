"""Spectrograms, with which models of sound begin."""

import functools
from collections.abc import Sequence

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import DType
from convolt.errors import ShapeError
from convolt.ir.node import Node, check_size, constant
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.fourier import Fourier
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.views import Unsqueeze, ensure_shape
from convolt.ir.shapes import positive_axis
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import number, translates
from convolt.onnx.tensors import FLOAT, dtype_of

# The coefficients of cos(0), -cos(x) and cos(2x).
_WINDOWS = {"Hann": (0.5, 0.5, 0), "Blackman": (0.42, 0.5, 0.08)}
# Room for the float64 arrays from which a table is made.
_TABLE = np.dtype("V64")


def _count(name: str, value: Node) -> int:
    return whole_number(name, number(name, value), minimum=1)


def _output_dtype(*_: Node, output_datatype: int = FLOAT, **__: object) -> DType:
    return dtype_of(output_datatype)


@translates("DFT")
def _transform(
    x: Node,
    dft_length: Node | None = None,
    axis: Node | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Node:
    if axis is None:
        axis = 1 if opset < 20 else -2
    along = positive_axis(number("axis", axis) if isinstance(axis, Node) else axis, x.rank)
    usual = 2 * (x.size(along) - 1) if inverse and onesided else x.size(along)
    length = _count("dft_length", dft_length or constant(usual))
    return cast(Fourier(along, length, bool(inverse), bool(onesided))(widened(x)), x.dtype)


@translates("STFT")
def _short_time_transform(
    signal: Node,
    frame_step: Node,
    window: Node | None = None,
    frame_length: Node | None = None,
    *,
    onesided: int = 1,
) -> Node:
    x = widened(Unsqueeze((2,))(signal) if signal.rank == 2 else signal)
    _, samples, _ = ensure_shape(x, (None,) * 3).sizes
    step = _count("frame_step", frame_step)
    length = _count("frame_length", frame_length or constant(window.size(0) if window else samples))
    if length > samples:
        raise ShapeError(f"a frame has {length} samples, but the signal only {samples}")
    starts = positions((samples - length) // step + 1, 0, 2) * step
    frames = Gather(1)(x, starts + positions(length, 1, 2))
    if window is not None:
        frames *= Unsqueeze((1,))(ensure_shape(widened(window), (length,)))
    return cast(Fourier(2, length, False, bool(onesided))(frames), signal.dtype)


def _window(
    terms: Sequence[float], size: Node, *, output_datatype: int = FLOAT, periodic: int = 1
) -> Node:
    count = _count("size", size)
    check_size(_TABLE, (count,))
    angles = np.arange(count) * (2 * np.pi / max(count - (not periodic), 1))
    values = terms[0] - terms[1] * np.cos(angles) + terms[2] * np.cos(2 * angles)
    return cast(constant(values), dtype_of(output_datatype))


for _name, _terms in _WINDOWS.items():
    translates(f"{_name}Window", dtypes=[_output_dtype])(functools.partial(_window, _terms))


@translates("HammingWindow", dtypes=[_output_dtype])
def _hamming_window(
    size: Node,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = FLOAT,
    periodic: int = 1,
    opset: int,
) -> Node:
    terms = (25 / 46, 21 / 46, 0) if opset < 29 else (alpha, beta, 0)
    return _window(terms, size, output_datatype=output_datatype, periodic=periodic)


@translates("MelWeightMatrix", dtypes=[_output_dtype])
def _mel_weights(
    num_mel_bins: Node,
    dft_length: Node,
    sample_rate: Node,
    lower_edge_hertz: Node,
    upper_edge_hertz: Node,
    *,
    output_datatype: int = FLOAT,
) -> Node:
    bands, length = _count("num_mel_bins", num_mel_bins), _count("dft_length", dft_length)
    edges = [number("an edge", edge) for edge in (lower_edge_hertz, upper_edge_hertz)]
    rate = _count("sample_rate", sample_rate)
    if not 0 <= edges[0] < edges[1] <= rate:
        raise ValueError(f"the edges are {edges} Hz, expected rising ones from 0 to {rate}")
    check_size(_TABLE, (length // 2 + 1, bands))
    low, high = np.log1p(np.divide(edges, 700))  # the mel scale, but for a factor
    hertz = 700 * np.expm1(np.linspace(low, high, bands + 2, endpoint=False))
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    side = np.where(bins < centre, centre - left, right - centre)
    weights = np.maximum(1 - np.abs(bins - centre) / np.maximum(side, 1), 0)
    return cast(constant(weights), dtype_of(output_datatype))
