"""The back end that launches our own kernels."""

import functools
from typing import Any

import torch
from torch import Tensor

from convolt.conv.geometry import Geometry
from convolt.conv.options import NO_ACTIVATION, Activation
from convolt.conv.phases import phases
from convolt.conv.plan import MOST_PLANS
from convolt.gpu import tiles
from convolt.gpu.exchange import span
from convolt.gpu.kernels import band, direct, product
from convolt.gpu.problem import Axis, Problem, Strides
from convolt.gpu.tiles import Tile, blocks
from convolt.gpu.weights import CHANNELS_LAST, FILTERS_LAST, PLAIN, Order, Weights

# Each with the order in which it reads the weights, or writes their gradient.
_KERNELS: dict[str, tuple[Any, Order]] = {
    "product": (product.convolve, CHANNELS_LAST),
    "depthwise": (direct.convolve, FILTERS_LAST),
    "row": (direct.convolve, PLAIN),
    "band": (band.convolve, PLAIN),
    "product_gradient": (product.weight_gradient, CHANNELS_LAST),
    "direct_gradient": (direct.weight_gradient, FILTERS_LAST),
}
# Half of what 32 bits hold, which leaves room for a tile's overhang.
_MOST_NARROW_OFFSET = 1 << 30
# A part of a weight gradient's sum is long enough to fill the pipeline, and short enough for
# float32 to keep the promised accuracy.
_FEWEST_PIXELS, _MOST_PIXELS = 256, 1 << 17

_forward_tile = functools.lru_cache(MOST_PLANS)(tiles.forward_tile)


def _allows_tf32() -> bool:
    """The switch of PyTorch's own convolutions, which `cudnn.allow_tf32` sets too."""
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


def _choose(geometry: Geometry, dtype: str) -> Tile:
    return _forward_tile(geometry, _checked(dtype), dtype == "float16" or _allows_tf32())


def _checked(dtype: object) -> str:
    if (name := str(dtype).removeprefix("torch.")) not in tiles.TILES:
        raise ValueError(f"algorithm 'triton' serves float16 and float32, but the dtype is {name}")
    return name


def describe(geometry: Geometry, dtype: str) -> tuple[str, str, str]:
    tile = _choose(geometry, dtype)
    return "triton", tile.kernel, f"{tiles.programs(geometry, tile):,} programs of {tile}"


def _launch(
    geometry: Geometry, tile: Tile, parts: int, activation: Activation, *arguments: Any
) -> None:
    """The first arguments are the input, the weights and the output, or their gradients."""
    x, weight, y = tensors = arguments[:3]
    _, depth, *taps = geometry.weight_shape
    axes = geometry.rows, geometry.columns
    extents = [*map(span, tensors), y.numel(), parts * weight.numel()]
    extents += [abs(one.before) + one.padded + one.stride * tile.pixels for one in axes]
    problem = Problem(
        geometry.filters,
        geometry.filters // geometry.groups,
        depth,
        depth * taps[0] * taps[1],
        *(Axis.of(axes[0]), Axis.of(axes[1])),
        *(_strides(x), _strides(weight), _strides(y)),
        max(extents) > _MOST_NARROW_OFFSET,
        "tf32" if x.dtype == torch.float32 and _allows_tf32() else "ieee",
        *activation,
    )
    kernel = _KERNELS[tile.kernel][0][(parts * tiles.programs(geometry, tile),)]
    settings = {"num_warps": tile.warps, "num_stages": tile.stages, "enable_fp_fusion": True}
    kernel(*arguments, geometry.images, problem, tile, **settings)


def _arranged(x: Tensor, groups: int, tile: Tile) -> Tensor:
    """The tensor cores are fed by wide loads, and read a cell many times. So one copy soon pays."""
    if tile.kernel == "band" and x.stride(3) != 1:
        return x.contiguous()
    is_wide = tile.kernel.startswith("product") and x.size(1) // groups % tiles.WIDEST_LOAD == 0
    return x.contiguous(memory_format=torch.channels_last) if is_wide and x.stride(1) != 1 else x


def _strides(tensor: Tensor) -> Strides:
    """That of an axis with one cell means nothing, and may be anything."""
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return Strides(*(step * (size > 1) for size, step in pairs))


def _empty(like: Tensor, geometry: Geometry, shape: tuple[int, ...]) -> Tensor:
    result = like.new_empty(shape)
    return result.permute(0, 3, 1, 2) if geometry.channels_last else result


def convolve(
    geometry: Geometry,
    x: Tensor,
    weights: Weights,
    activation: Activation,
    out: Tensor | None,
    tile: Tile | None = None,
) -> Tensor:
    tile = tile or _choose(geometry, _checked(x.dtype))
    y = _empty(x, geometry, geometry.output_shape) if out is None else out
    if geometry.images:
        weight, bias = weights.packed(x.dtype, _KERNELS[tile.kernel][1])
        x = _arranged(x, geometry.groups, tile)
        _launch(geometry, tile, 1, activation, x, weight, y, bias)
    return y


def transpose(forward: Geometry, x: Tensor, weights: Weights) -> Tensor:
    _checked(x.dtype)
    y, (found, reaches_all) = _empty(x, forward, forward.input_shape), phases(forward)
    if not reaches_all:
        y[...] = 0 if weights.bias is None else weights.bias.reshape(-1, 1, 1)
    exchanged = (
        torch.unflatten(weights.weight, 0, (forward.groups, -1)).transpose(1, 2).flatten(0, 1)
    )
    for geometry, down, across in found:
        rows, columns = (slice(one.taps.start, None, one.taps.step) for one in (down, across))
        taps = Weights(exchanged[..., rows, columns].flip(2, 3), weights.bias)
        tile = _choose(geometry, _checked(x.dtype))
        x = _arranged(x, geometry.groups, tile)  # once for all phases
        convolve(geometry, x, taps, NO_ACTIVATION, y[..., down.outputs, across.outputs], tile)
    return y


def weight_gradient(
    geometry: Geometry, x: Tensor, grad: Tensor, tile: Tile | None = None
) -> Tensor:
    """Each part of the pixels has its own sums, so no atomic addition decides their order."""
    _checked(x.dtype)
    tile, shape = tile or tiles.gradient_tile(geometry), geometry.weight_shape
    if not (pixels := grad.numel() // geometry.filters):
        return x.new_zeros(shape)
    wanted = blocks(2 * tiles.MULTIPROCESSORS, tiles.programs(geometry, tile))
    steps = blocks(
        min(max(blocks(pixels, wanted), _FEWEST_PIXELS), _MOST_PIXELS, pixels), tile.pixels
    )
    parts = blocks(pixels, steps * tile.pixels)
    x, grad = (_arranged(one, geometry.groups, tile) for one in (x, grad))
    order = 0, *(1 + axis for axis in _KERNELS[tile.kernel][1])
    sums = torch.empty_permuted((parts, *shape), order, dtype=torch.float32, device=x.device)
    _launch(geometry, tile, parts, NO_ACTIVATION, x, sums[0], grad, steps)
    return sums.sum(0).to(x.dtype)
