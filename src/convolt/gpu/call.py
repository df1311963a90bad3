"""One call, from the caller's arrays to a back end and back.

A back end takes tensors whose axes are in NCHW order, and writes into `out` or makes a new one.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from torch import Tensor

from convolt.arrays import Array, DType
from convolt.conv.explanation import Explanation
from convolt.conv.geometry import Geometry
from convolt.conv.options import Activation
from convolt.errors import needs_extra
from convolt.gpu import exchange
from convolt.gpu.weights import Weights


@functools.cache
def back_end(algorithm: str) -> Any:
    """No measurement says yet where Triton is the faster, so "auto" takes cuDNN."""
    with needs_extra("gpu"):
        return importlib.import_module(
            f"convolt.gpu.{'triton' if algorithm == 'triton' else 'cudnn'}"
        )


def explain(algorithm: str, geometry: Geometry, dtype: DType) -> Explanation:
    name, kernel, schedule = back_end(algorithm).describe(geometry, dtype.name)
    shape, flops = geometry.output_shape, geometry.flops
    return Explanation(name, kernel, "cuda", shape, flops, 0, 0, schedule, {})


class Call:
    """The first array decides the dtype, the stream, and the kind of the result."""

    def __init__(self, algorithm: str, arrays: dict[str, Any]) -> None:
        self._back_end, self._arrays = back_end(algorithm), arrays
        self._first = next(iter(arrays.values()))
        self.stand_ins: list[Array | Any] = [
            None if array is None else exchange.stand_in(name, array)
            for name, array in arrays.items()
        ]
        """What the CPU's code checks in place of the arrays."""

    def weights(self, *, kept: bool = False) -> Weights:
        weight, bias = self._arrays["weight"], self._arrays.get("bias")
        with exchange.callers_stream(self._first):
            shifts = None if bias is None else exchange.tensor_of(bias)
            return Weights(exchange.tensor_of(weight), shifts, kept=kept)

    def convolve(self, geometry: Geometry, activation: Activation, weights: Weights) -> Array:
        def run(x: Tensor, out: Tensor | None) -> Any:
            if out is not None:
                read = (one for one in (x, weights.weight, weights.bias) if one is not None)
                out = None if any(exchange.may_overlap(out, one) for one in read) else out
            return self._back_end.convolve(geometry, x, weights, activation, out)

        return self._run(geometry, run)

    def transpose(self, forward: Geometry) -> Array:
        weights = self.weights()
        return self._run(forward, lambda x, _: self._back_end.transpose(forward, x, weights))

    def weight_gradient(self, geometry: Geometry) -> Array:
        with exchange.callers_stream(self._first):
            x, grad = (_planar(geometry, self._arrays[name]) for name in ("x", "grad"))
            result = self._back_end.weight_gradient(geometry, x, grad.to(x.dtype))
            return exchange.of_the_kind(self._first, result.contiguous())

    def _run(self, geometry: Geometry, run: Callable[[Tensor, Tensor | None], Tensor]) -> Array:
        out: Array | None = self._arrays.get("out")
        with exchange.callers_stream(self._first):
            target = None if out is None or exchange.is_reversed(out) else _planar(geometry, out)
            found = run(_planar(geometry, self._first), target)
            result = found.permute(0, 2, 3, 1) if geometry.channels_last else found
            if out is None:
                return exchange.of_the_kind(self._first, result.contiguous())
            if target is None:
                out[...] = exchange.of_the_kind(out, result)
            elif found is not target:
                target.copy_(found)
            return out


def _planar(geometry: Geometry, array: Any) -> Tensor:
    """With its axes in NCHW order. Nothing moves."""
    tensor = exchange.tensor_of(array)
    return tensor.permute(0, 3, 1, 2) if geometry.channels_last else tensor
