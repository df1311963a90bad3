"""The implementation that launches our own kernels."""

import functools

import torch
from torch import Tensor

from convolt.arrays import Shape
from convolt.backends.cuda import tiles
from convolt.backends.cuda.copies import Copy
from convolt.backends.cuda.exchange import dtype_name, uses_tf32
from convolt.backends.cuda.forward import Forward, best_input
from convolt.backends.cuda.kernels import direct, product
from convolt.backends.cuda.launch import Launch
from convolt.backends.cuda.problem import CHANNELS_LAST, FILTERS_LAST, PLAIN, Layout, Problem
from convolt.backends.cuda.tiles import Tile, blocks
from convolt.backends.cuda.weights import Prepared, Weights
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import Geometry
from convolt.ir.phases import phases
from convolt.lru import MAX_SHAPES

# Each with the order in which it writes the gradient.
_GRADIENT_KERNELS = {
    "product_gradient": (product.weight_gradient, CHANNELS_LAST),
    "direct_gradient": (direct.weight_gradient, FILTERS_LAST),
}
# A part of a weight gradient's sum is long enough to fill the pipeline, and short enough for
# float32 to keep the promised accuracy.
_MIN_PIXELS, _MAX_PIXELS = 256, 1 << 17

# A layer has a forward pass and up to four phases, and networks are deep.
_shared = functools.lru_cache(4 * MAX_SHAPES)
_forward_tile, _forward, _copy = _shared(tiles.forward_tile), _shared(Forward), _shared(Copy)


def _checked(dtype: torch.dtype) -> str:
    if (name := dtype_name(dtype)) not in tiles.TILES:
        raise ValueError(f"algorithm 'triton' serves float16 and float32, but the dtype is {name}")
    return name


def _choose(geometry: Geometry, dtype: torch.dtype) -> Tile:
    return _forward_tile(geometry, _checked(dtype), dtype == torch.float16 or uses_tf32(dtype))


def describe(geometry: Geometry, dtype: torch.dtype) -> tuple[str, str]:
    tile = _choose(geometry, dtype)
    return tile.kernel, f"{tiles.programs(geometry, tile):,} programs of {tile}"


def _dense(geometry: Geometry, shape: Shape) -> Layout:
    return Layout.dense(shape, CHANNELS_LAST if geometry.channels_last else PLAIN)


def _result(geometry: Geometry) -> Layout:
    sizes = geometry.rows.outputs, geometry.columns.outputs
    return _dense(geometry, (geometry.images, geometry.filters, *sizes))


def _arranged(geometry: Geometry, tile: Tile, x: Tensor) -> Tensor:
    """Copied if the tile's kernel should read it in another order. No channels are added."""
    given = Layout.of(x)
    best = best_input(geometry, tile, given)
    return x if best == given or best.shape != given.shape else _copy(given, best, x.dtype)(x)


def prepare(geometry: Geometry, x: Layout, dtype: torch.dtype, activation: Activation) -> Prepared:
    tile, shape = _choose(geometry, dtype), geometry.output_shape
    if not geometry.images:
        return lambda images, _: images.new_empty(shape)
    forward = _forward(geometry, dtype, activation, tile, x, _result(geometry), uses_tf32(dtype))

    def run(images: Tensor, weights: Weights) -> Tensor:
        y = images.new_empty(shape)
        forward(images, weights, y)
        return y

    return run


def convolve(
    geometry: Geometry,
    x: Tensor,
    weights: Weights,
    activation: Activation,
    out: Tensor | None,
    tile: Tile | None = None,
) -> Tensor:
    tile = tile or _choose(geometry, x.dtype)
    y = x.new_empty_strided(*_result(geometry)) if out is None else out
    if geometry.images:
        layouts = Layout.of(x), Layout.of(y)
        _forward(geometry, x.dtype, activation, tile, *layouts, uses_tf32(x.dtype))(x, weights, y)
    return y


def transpose(forward: Geometry, x: Tensor, weights: Weights) -> Tensor:
    _checked(x.dtype)
    shape = forward.images, forward.channels, forward.rows.size, forward.columns.size
    y = x.new_empty_strided(*_dense(forward, shape))
    if not forward.images:
        return y
    found, reaches_all = phases(forward)
    if not reaches_all:
        y[...] = 0 if weights.bias is None else weights.bias.reshape(-1, 1, 1)
    exchanged = (
        torch.unflatten(weights.weight, 0, (forward.groups, -1)).transpose(1, 2).flatten(0, 1)
    )
    for geometry, down, across in found:
        rows, columns = (slice(one.taps.start, None, one.taps.step) for one in (down, across))
        taps = Weights(exchanged[..., rows, columns].flip(2, 3), weights.bias)
        tile = _choose(geometry, x.dtype)
        x = _arranged(geometry, tile, x)  # once for all phases
        convolve(geometry, x, taps, NO_ACTIVATION, y[..., down.outputs, across.outputs], tile)
    return y


@_shared
def _gradient(
    geometry: Geometry, tile: Tile, x: Layout, grad: Layout, tf32: bool
) -> tuple[Launch, Layout]:
    """The launch, and its partial sums. Each part has its own, so no atomic decides their order."""
    pixels, per_part = tiles.stacks(geometry, tile), tiles.programs(geometry, tile)
    wanted_parts = blocks(tiles.GRADIENT_PROGRAMS, per_part)
    length = min(max(blocks(pixels, wanted_parts), _MIN_PIXELS), _MAX_PIXELS, pixels)
    steps = blocks(length, tile.pixels)
    parts = blocks(pixels, steps * tile.pixels)
    kernel, order = _GRADIENT_KERNELS[tile.kernel]
    part = Layout.dense(geometry.weight_shape, order)
    problem = Problem.of(geometry, x, part, grad, tf32, parts=parts)
    sums = Layout((parts, *part.shape), (part.span, *part.strides))
    return Launch(kernel, parts * per_part, problem, tile, steps, geometry.images), sums


def weight_gradient(
    geometry: Geometry, x: Tensor, grad: Tensor, tile: Tile | None = None
) -> Tensor:
    _checked(x.dtype)
    if not geometry.images:
        return x.new_zeros(geometry.weight_shape)
    tile = tile or tiles.gradient_tile(geometry)
    x, grad = _arranged(geometry, tile, x), _arranged(geometry, tile, grad)
    launch, layout = _gradient(geometry, tile, Layout.of(x), Layout.of(grad), uses_tf32(x.dtype))
    sums = x.new_empty_strided(*layout, dtype=torch.float32)
    launch(x, sums, grad)
    return sums.sum(0).to(x.dtype)
