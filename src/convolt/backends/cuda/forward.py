"""A convolution on the Triton kernels, prepared for one geometry, dtype and pair of layouts."""

import torch
from torch import Tensor

from convolt.backends.cuda import tiles
from convolt.backends.cuda.bands import Band
from convolt.backends.cuda.copies import Copy
from convolt.backends.cuda.kernels import band, direct, product
from convolt.backends.cuda.launch import Launch
from convolt.backends.cuda.problem import (
    CHANNELS_LAST,
    FILTERS_LAST,
    PLAIN,
    Layout,
    Problem,
    is_pointwise,
)
from convolt.backends.cuda.tiles import Tile
from convolt.backends.cuda.weights import Weights, in_order
from convolt.ir.activation import Activation
from convolt.ir.geometry import Geometry

_KERNELS = {
    "product": product.convolve,
    "depthwise": direct.convolve,
    "row": direct.convolve,
    "band": band.convolve,
}


def best_input(geometry: Geometry, tile: Tile, x: Layout) -> Layout:
    """The layout in which the tile's kernel should read the input: `x`, or that of a copy.

    The tensor cores are fed by wide loads, and read an element many times. So one copy soon pays.
    """
    if tile.kernel == "band":
        return x if x.is_adjacent(3) else Layout.dense(x.shape, PLAIN)
    if not tile.kernel.startswith("product"):
        return x
    images, channels, height, width = x.shape
    if tile.kernel == "product" and (padded := tiles.padded_channels(geometry)) != channels:
        return Layout.dense((images, padded, height, width), CHANNELS_LAST)
    has_wide_planes = x.has_flat_planes and x.is_adjacent(3) and height * width % 4 == 0
    if x.is_adjacent(1) or (is_pointwise(geometry) and has_wide_planes):
        return x
    has_wide_groups = channels // geometry.groups % tiles.WIDEST_LOAD == 0
    return Layout.dense(x.shape, CHANNELS_LAST) if has_wide_groups else x


class Forward:
    """Holds no weights, so any weights of the right shape can share it."""

    def __init__(
        self,
        geometry: Geometry,
        dtype: torch.dtype,
        activation: Activation,
        tile: Tile,
        x: Layout,
        y: Layout,
        tf32: bool,
    ) -> None:
        self._dtype, self._tile = dtype, tile
        read = best_input(geometry, tile, x)
        self._copy_in = None if read == x else Copy(x, read, dtype)
        geometry = geometry._replace(channels=read.shape[1])

        # The band kernel has one plane at hand, whose stores would each touch another cache line.
        scatters_stores = tile.kernel == "band" and geometry.channels_last and y.shape[1] > 4
        self._written = Layout.dense(y.shape, PLAIN) if scatters_stores else y
        self._copy_out = Copy(self._written, y, dtype) if scatters_stores else None

        self._band = Band.of(geometry.columns, tile) if tile.kernel == "band" else None
        self._order = {"product": CHANNELS_LAST, "depthwise": FILTERS_LAST}.get(tile.kernel, PLAIN)
        self._weight = Layout.dense(geometry.weight_shape, self._order)
        self._rounds_weights = tf32 and tile.kernel == "product"
        self._weight_copies: dict[Layout, Copy] = {}
        self._form = repr((self._weight, self._band, self._rounds_weights))

        settings: list[object] = [geometry.images]
        if self._band:
            self._weight = self._band.layout(geometry.weight_shape)
            settings.append(self._band)
        problem = Problem.of(geometry, read, self._weight, self._written, tf32, activation)
        programs = tiles.programs(geometry, tile)
        self._launch = Launch(_KERNELS[tile.kernel], programs, problem, tile, *settings)

    def __call__(self, x: Tensor, weights: Weights, y: Tensor) -> None:
        """Only the addresses of `x` and `y` count, so their axes may be in any order."""
        weight, bias = weights.packed(self._dtype, self._form, self._pack)
        if self._copy_in:
            x = self._copy_in(x)
        if self._copy_out:
            planes = y.new_empty_strided(*self._written)
            self._launch(x, weight, planes, bias)
            self._copy_out(planes, y)
        else:
            self._launch(x, weight, y, bias)

    def _pack(self, weight: Tensor) -> Tensor:
        if self._band:
            return self._band.pack(weight)
        if weight.shape == self._weight.shape and not self._rounds_weights:
            return in_order(weight, self._order)
        source = Layout.of(weight)
        if source not in self._weight_copies:
            copy = Copy(source, self._weight, self._dtype, to_tf32=self._rounds_weights)
            self._weight_copies[source] = copy
        return self._weight_copies[source](weight)
