"""The discrete Fourier transform."""

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype


class Fourier(Op):
    """Along one axis. The last axis holds real parts, and then imaginary ones if there are any."""

    axis: int
    length: int
    """Of the signal, which is cut or padded with zeros to fit."""
    is_inverse: bool
    is_one_sided: bool
    """Whether the signal is real, and the spectrum has only its first half."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.size(-1) not in (1, 2) or not 0 <= self.axis < x.rank - 1:
            raise ShapeError(
                f"shape {x.shape} has no real or complex signal along axis {self.axis}"
            )
        outputs, parts = self.length, 2
        if self.is_one_sided:
            outputs, parts = (self.length, 1) if self.is_inverse else (self.length // 2 + 1, 2)
        shape = shapes.replaced(x.sizes[:-1], self.axis, outputs)
        return common_dtype("a Fourier transform", "f", x), (*shape, parts)

    def compute(self, out: Array, x: Array) -> None:
        is_real = x.shape[-1] == 1
        signal = x[..., 0] if is_real else x[..., 0] + 1j * x[..., 1]
        forward = np.fft.rfft if self.is_one_sided and is_real else np.fft.fft
        inverse = np.fft.irfft if self.is_one_sided else np.fft.ifft
        result = (inverse if self.is_inverse else forward)(signal, self.length, self.axis)
        result = result[tuple(map(slice, out.shape[:-1]))]
        out[..., 0] = result.real
        if out.shape[-1] == 2:
            out[..., 1] = result.imag
