"""Small geometries that reach every edge of the Triton kernels, and running them with any tile."""

import torch

from convolt.backends.cuda import Weights, triton
from convolt.backends.cuda.tiles import TILES
from convolt.conv.options import parse_activation, parse_options
from convolt.ir.geometry import resolve_geometry

EVERY_TILE = [(dtype, tile) for dtype, tiles in TILES.items() for tile in tiles]
_UNEVEN = {"stride": (2, 1), "dilation": (1, 2), "padding": ((2, 0), (1, 3))}
# The input's shape, the weight's, and the options. Nothing fills its last tile.
AWKWARD = {
    "product": ((2, 22, 15, 9), (70, 11, 3, 2), _UNEVEN | {"groups": 2}),
    "depthwise": ((1, 18, 15, 9), (18, 1, 3, 2), _UNEVEN | {"groups": 18}),
    "row": ((1, 2, 15, 11), (2, 2, 2, 1), _UNEVEN),
    "band": ((2, 4, 9, 60), (2, 2, 2, 35), _UNEVEN | {"dilation": (2, 1), "groups": 2}),
    "product_gradient": ((3, 44, 19, 9), (36, 22, 3, 2), _UNEVEN | {"groups": 2}),
    "direct_gradient": ((3, 34, 19, 9), (68, 2, 1, 2), _UNEVEN | {"groups": 17}),
}


def tile_name(value):
    return value if isinstance(value, str) else "-".join(map(str, vars(value).values()))


def geometry_of(x, weight_shape, stride=1, padding=0, dilation=1, groups=1):
    options = parse_options(stride, padding, dilation, groups, "NCHW", None, "triton")
    geometry = resolve_geometry(tuple(x.shape), tuple(weight_shape), options)
    return geometry._replace(channels_last=x.is_contiguous(memory_format=torch.channels_last))


def convolve(tile, x, weight, bias=None, activation=None, out=None, **options):
    """Tensors are in NCHW order, with any strides."""
    geometry = geometry_of(x, weight.shape, **options)
    return triton.convolve(
        geometry, x, Weights(weight, bias), parse_activation(activation), out, tile
    )


def weight_gradient(tile, x, grad, shape, **options):
    return triton.weight_gradient(geometry_of(x, shape, **options), x, grad, tile)
