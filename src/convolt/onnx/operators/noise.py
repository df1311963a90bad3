"""The random operators. Their numbers are NumPy's, and new in each run."""

from collections.abc import Iterator, Sequence

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import DType
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import ArgExtreme
from convolt.ir.ops.sources import Noise
from convolt.ir.ops.views import Squeeze, Unsqueeze, ensure_shape
from convolt.onnx.operators.registry import translates
from convolt.onnx.tensors import dtype_of

_INT32 = 6  # ONNX's number for it


def _noise(is_normal: bool, shape: Sequence[int], seed: float | None, draws: Iterator[int]) -> Node:
    bits = None if seed is None else int(np.float32(seed).view(np.uint32))
    return Noise(is_normal, tuple(shape), bits, draws)()


def _dtype(like: Node | None = None, *, dtype: int | None = None, **_: object) -> DType:
    if dtype is not None:
        return dtype_of(dtype)
    return like.dtype if like else np.dtype(np.float32)


def _shape(like: Node | None, shape: Sequence[int] | None) -> Sequence[int]:
    if (like is None) == (shape is None):
        raise ValueError("expected either an input or a shape")
    return like.sizes if like else shape or ()


@translates("RandomNormal", "RandomNormalLike", dtypes=[_dtype])
def _normal(
    like: Node | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    shape: Sequence[int] | None = None,
    draws: Iterator[int],
) -> Node:
    return cast(
        _noise(True, _shape(like, shape), seed, draws) * scale + mean, _dtype(like, dtype=dtype)
    )


@translates("RandomUniform", "RandomUniformLike", dtypes=[_dtype])
def _uniform(
    like: Node | None = None,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    shape: Sequence[int] | None = None,
    draws: Iterator[int],
) -> Node:
    values = _noise(False, _shape(like, shape), seed, draws) * (high - low) + low
    return cast(values, _dtype(like, dtype=dtype))


@translates("Bernoulli", dtypes=[_dtype])
def _bernoulli(
    x: Node, *, dtype: int | None = None, seed: float | None = None, draws: Iterator[int]
) -> Node:
    happens = apply("less", _noise(False, x.sizes, seed, draws), cast(x, np.float32))
    return cast(happens, _dtype(x, dtype=dtype))


@translates("Multinomial", dtypes=[lambda _, dtype=_INT32, **__: dtype_of(dtype)])
def _multinomial(
    x: Node,
    *,
    dtype: int = _INT32,
    sample_size: int = 1,
    seed: float | None = None,
    draws: Iterator[int],
) -> Node:
    """The largest of the logits plus Gumbel noise has their softmax as its distribution."""
    count = whole_number("sample_size", sample_size, minimum=1)
    batch, classes = ensure_shape(x, (None, None)).sizes
    gumbel = -apply("log", -apply("log", _noise(False, (batch, count, classes), seed, draws)))
    best = ArgExtreme(2, True)(Unsqueeze((1,))(cast(x, np.float32)) + gumbel)
    return cast(Squeeze((2,))(best), dtype_of(dtype))
