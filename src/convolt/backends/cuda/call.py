"""One call, from the caller's arrays to an implementation and back.

An implementation is `cudnn.py` or `triton.py`. It takes tensors whose axes are in NCHW order, and
writes into `out` or makes a new one.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from convolt.arrays import Array, DType, Shape
from convolt.backends.cuda import exchange
from convolt.backends.cuda.choice import Pass, choose, implementation
from convolt.backends.cuda.problem import Layout
from convolt.backends.cuda.weights import Prepared, Weights
from convolt.ir.activation import Activation
from convolt.ir.geometry import Geometry
from convolt.lru import MAX_SHAPES


def describe(
    algorithm: str, geometry: Geometry, dtype: DType, weights: Weights
) -> tuple[str, str, str]:
    """Returns the algorithm, the kernel and the tiling that would serve a convolution."""
    kind = getattr(torch, dtype.name)
    chosen = choose(algorithm, "forward", geometry, kind, weights.weight.get_device())
    kernel, tiling = implementation(chosen).describe(geometry, kind)
    return chosen, kernel, tiling


@functools.lru_cache(MAX_SHAPES)
def _prepared(
    algorithm: str,
    geometry: Geometry,
    activation: Activation,
    strides: Shape,
    dtype: torch.dtype,
    device: int,
    tf32: bool,
) -> Prepared:
    """`strides` are in the caller's order. `tf32` is only a part of the cache's key."""
    order = (0, 3, 1, 2) if geometry.channels_last else (0, 1, 2, 3)
    shape = geometry.input_shape
    x = Layout(tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order))
    chosen = implementation(choose(algorithm, "forward", geometry, dtype, device))
    prepared: Prepared = chosen.prepare(geometry, x, dtype, activation)
    return prepared


class Call:
    """The first array decides the dtype, the stream, and the kind of the result."""

    def __init__(self, algorithm: str, arrays: dict[str, Any]) -> None:
        self._algorithm, self._arrays = algorithm, arrays
        self._first = next(iter(arrays.values()))
        self.stand_ins: list[Array | Any] = [
            None if array is None else exchange.stand_in(name, array)
            for name, array in arrays.items()
        ]
        """What the CPU's code checks in place of the arrays."""

    def keep_weights(self) -> Weights:
        with exchange.callers_stream(self._first):
            return self._weights(kept=True)

    def convolve(
        self, geometry: Geometry, activation: Activation, weights: Weights | None = None
    ) -> Array:
        """Without `weights`, it takes those among the call's arrays."""
        out: Array | None = self._arrays.get("out")
        with exchange.callers_stream(self._first):
            x, weights = exchange.tensor_of(self._first), weights or self._weights()
            if out is not None and _can_fill(out, x, weights):
                target = _planar(geometry, exchange.tensor_of(out))
                chosen = self._implementation("forward", geometry, x)
                found = chosen.convolve(geometry, _planar(geometry, x), weights, activation, target)
                if found is not target:
                    target.copy_(found)
                return out
            kind = x.stride(), x.dtype, x.get_device(), exchange.uses_tf32(x.dtype)
            prepared = _prepared(self._algorithm, geometry, activation, *kind)
            weights.remember(self._first, prepared)
            result = exchange.of_the_kind(self._first if out is None else out, prepared(x, weights))
            if out is None:
                return result
            with torch.no_grad():
                out[...] = result
            return out

    def transpose(self, forward: Geometry) -> Array:
        with exchange.callers_stream(self._first):
            x = _planar(forward, exchange.tensor_of(self._first))
            y = self._implementation("transpose", forward, x).transpose(forward, x, self._weights())
            result = y.permute(0, 2, 3, 1) if forward.channels_last else y
            return exchange.of_the_kind(self._first, result.contiguous())

    def weight_gradient(self, geometry: Geometry) -> Array:
        with exchange.callers_stream(self._first):
            tensors = (exchange.tensor_of(self._arrays[name]) for name in ("x", "grad"))
            x, grad = (_planar(geometry, one) for one in tensors)
            chosen = self._implementation("weight_gradient", geometry, x)
            result = chosen.weight_gradient(geometry, x, grad.to(x.dtype))
            return exchange.of_the_kind(self._first, result.contiguous())

    def _weights(self, *, kept: bool = False) -> Weights:
        weight, bias = self._arrays["weight"], self._arrays.get("bias")
        shifts = None if bias is None else exchange.tensor_of(bias)
        return Weights(exchange.tensor_of(weight), shifts, kept=kept)

    def _implementation(self, kind_of_pass: Pass, geometry: Geometry, x: Tensor) -> Any:
        return implementation(
            choose(self._algorithm, kind_of_pass, geometry, x.dtype, x.get_device())
        )


def _can_fill(out: Any, x: Tensor, weights: Weights) -> bool:
    """Whether a kernel may write straight to `out` while it reads the others."""
    if exchange.needs_copy(out):
        return False
    target, read = exchange.tensor_of(out), (x, weights.weight, weights.bias)
    return not any(one is not None and exchange.may_overlap(target, one) for one in read)


def _planar(geometry: Geometry, tensor: Tensor) -> Tensor:
    """With its axes in NCHW order. Nothing moves."""
    return tensor.permute(0, 3, 1, 2) if geometry.channels_last else tensor
