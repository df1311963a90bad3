"""The fused activations. Every comparison is written so that NaN passes through."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _clamped(x: tensor, low: constexpr, high: constexpr) -> tensor:
    return tl.where(x < low, low, tl.where(x > high, high, x))


@triton.jit
def _expm1(x: tensor) -> tensor:
    """Near zero, where the subtraction would cancel, four terms of the series are exact enough."""
    return tl.where(tl.abs(x) < 0.05, x + x * x * (1 / 2 + x * (1 / 6 + x / 24)), tl.exp(x) - 1)


@triton.jit
def _tanh(x: tensor) -> tensor:
    grown = _expm1(2 * _clamped(x, -10.0, 10.0))  # past that, float32 holds only 1
    return grown / (grown + 2)


@triton.jit
def _softplus(x: tensor) -> tensor:
    small = tl.exp(-tl.abs(x))
    series = small - small * small * (1 / 2 - small / 3)
    return tl.where(x < 0, 0.0, x) + tl.where(small < 0.01, series, tl.log(1 + small))


@triton.jit
def activated(x: tensor, problem: constexpr) -> tensor:
    name: constexpr = problem.activation
    parameter: constexpr = problem.parameter
    if name == "relu":
        x = tl.maximum(x, 0.0, tl.PropagateNan.ALL)
    elif name == "relu6":
        x = _clamped(x, 0.0, 6.0)
    elif name == "leaky_relu":
        x = tl.where(x < 0, x * parameter, x)
    elif name == "sigmoid":
        x = 1 / (1 + tl.exp(-x))
    elif name == "tanh":
        x = _tanh(x)
    elif name == "swish":
        x = x / (1 + tl.exp(-x))
    elif name == "hard_swish":
        x = x * _clamped(x / 6 + 0.5, 0.0, 1.0)
    elif name == "mish":
        x = x * _tanh(_softplus(x))
    elif name == "gelu":
        x = x * (0.5 + 0.5 * tl.erf(x * 0.5**0.5))
    elif name == "elu":
        x = tl.where(x < 0, _expm1(x) * parameter, x)
    elif name == "softplus":
        x = _softplus(x)
    else:
        tl.static_assert(name == "none")
    return x
