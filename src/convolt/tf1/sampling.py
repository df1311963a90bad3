"""Random tensors. A run draws each once, and a session's draws follow from the seeds."""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arrays import Array, DType, Shape, accumulator_dtype
from convolt.ir.node import Node, constant
from convolt.ir.ops import distributions
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.indexing import INDEX, Gather
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.sources import Draw, Random, draw_count
from convolt.ir.shape_values import known_shape
from convolt.tf1.building import known_integers
from convolt.tf1.dtypes import float32, numpy_dtype
from convolt.tf1.graphs import get_default_graph, graph_of
from convolt.tf1.tensors import Tensor, add_op, convert, convert_integers, unnamed_tensor

__all__ = [
    "random_normal", "random_shuffle", "random_uniform", "set_random_seed", "truncated_normal"
]  # fmt: skip

_SEEDS = 2**63


def set_random_seed(seed: int | None) -> None:
    get_default_graph().seed = seed


def fresh_entropy() -> Array:
    return np.array([secrets.randbelow(_SEEDS)], INDEX)


def random_key(seed: int | None, *beside: Tensor) -> Tensor:
    """Whole numbers for `draws`, which are new on each run."""
    graph = graph_of(beside)
    if graph.seed is None and seed is None:
        base = graph.entropy
    else:
        base = constant([int(graph.seed or 0) % _SEEDS], INDEX)
    own = constant([int(len(graph.operations) if seed is None else seed) % _SEEDS], INDEX)
    key = Concat(0)(base, own, constant([seed is None], INDEX), draw_count())
    return unnamed_tensor(key)


def draws(draw: Draw, dtype: DType, shape: Shape, key: Node) -> Node:
    return Random(draw, dtype, shape, 0)(key)


def _sampled(
    name: str,
    draw: Draw,
    finish: Callable[[Node, Node, Node], Node],
    drawn: DType,
    shape: Any,
    bounds: list[Tensor],
    seed: int | None,
) -> Tensor:
    def build(first: Node, second: Node, sizes: Node, key: Node) -> Node:
        return finish(draws(draw, drawn, tuple(known_integers(sizes)), key), first, second)

    sizes = convert_integers("the shape", shape)
    inputs = [*bounds, sizes, random_key(seed, *bounds, sizes)]
    return add_op("Random", name, build, inputs, known_shape(sizes.node))


def _bell(
    name: str, limit: float, shape: Any, mean: Any, stddev: Any, dtype: DType, seed: int | None
) -> Tensor:
    def draw(generator: "np.random.Generator", sizes: Shape) -> Array:
        return distributions.truncated_normal(
            generator, sizes, -limit, limit, accumulator_dtype(dtype)
        )

    if dtype.kind != "f":
        raise TypeError(f"dtype is {dtype}, expected floats")
    bounds = [convert(mean, dtype), convert(stddev, dtype)]
    return _sampled(name, draw, lambda x, at, spread: x * spread + at, dtype, shape, bounds, seed)


def random_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: object = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return _bell(name or "random_normal", np.inf, shape, mean, stddev, numpy_dtype(dtype), seed)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: object = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """A value beyond two deviations is drawn again."""
    return _bell(name or "truncated_normal", 2, shape, mean, stddev, numpy_dtype(dtype), seed)


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: object = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """From `minval` up to `maxval`, which is left out."""
    kind = numpy_dtype(dtype)
    if kind.kind != "f" and maxval is None:
        raise ValueError(f"maxval is needed for {kind}")

    def fractions(generator: "np.random.Generator", sizes: Shape) -> Array:
        values = generator.random(sizes, accumulator_dtype(kind))
        return values.clip(0, np.nextafter(kind.type(1), 0))  # float16 would round up to 1

    def bits(generator: "np.random.Generator", sizes: Shape) -> Array:
        return generator.integers(_SEEDS, size=sizes)

    def finish(x: Node, low: Node, high: Node) -> Node:
        if kind.kind == "f":
            return x * (high - low) + low
        span = cast(high, INDEX) - cast(low, INDEX)
        if span.value is not None and (span.value <= 0).any():
            raise ValueError("minval is not below maxval")
        return cast(apply("remainder", x, span), kind) + low

    draw, drawn = (fractions, kind) if kind.kind == "f" else (bits, INDEX)
    bounds = [convert(minval, kind), convert(1 if maxval is None else maxval, kind)]
    return _sampled(name or "random_uniform", draw, finish, drawn, shape, bounds, seed)


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """Along the first axis."""

    def build(x: Node, key: Node) -> Node:
        if not x.rank:
            return x
        order = draws(
            lambda generator, sizes: generator.permutation(*sizes), INDEX, (x.size(0),), key
        )
        return StopGradient()(Gather(0)(x, order))

    x = convert(value)
    return add_op("RandomShuffle", name, build, [x, random_key(seed, x)], x.node.shape)
