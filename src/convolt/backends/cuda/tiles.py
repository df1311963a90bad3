"""Which kernel serves a geometry, and with what tile. It never depends on a clock or the device."""

from dataclasses import dataclass

from convolt.ir.geometry import Geometry

# Those of an H100. With fewer programs than this, some stand idle.
MULTIPROCESSORS = 132
# A weight gradient is split into about so many, so that others run while one waits for memory.
GRADIENT_PROGRAMS = 4 * MULTIPROCESSORS
# The elements of float16 in one load of 16 bytes.
WIDEST_LOAD = 8
# Seven rows of sums share their loads, still fit the registers, and divide ImageNet's maps.
_ROWS = 7
# From this many taps in a row, a band matrix is full enough to pay for its zeros.
_MIN_BAND_TAPS = 11


@dataclass(frozen=True)
class Tile:
    """One program's share of the work."""

    kernel: str
    pixels: int
    filters: int = 1
    terms: int = 1
    rows: int = 1
    warps: int = 4
    stages: int = 1


# Every GPU since Ampere has 99 KB of shared memory, which all stages of a tile must fit.
_HALVES = [
    Tile("product", 128, 128, 64, warps=8, stages=3),
    Tile("product", 128, 64, 64, stages=4),
    Tile("product", 64, 64, 64, stages=4),
    Tile("product", 128, 32, 32, stages=4),
    Tile("product", 128, 16, 32, stages=4),
]
_SINGLES = [Tile("product", 128, 64, 16, warps=8, stages=3), Tile("product", 128, 16, 16, stages=3)]
# Where a load is one element, each has its own address, and a larger tile spills its registers.
_GATHERED = Tile("product", 64, 64, 16, stages=2)
_DEPTHWISE = [Tile("depthwise", pixels, 512 // pixels, rows=_ROWS) for pixels in (8, 16, 32)]
_ROW = Tile("row", 128, rows=_ROWS)
# A band is as wide as a small map, or else 32, where half of its matrix is taps at 31 of them.
_BANDS = [Tile("band", side, terms=min(side, 32), rows=128, stages=3) for side in (16, 32, 64)]
_PRODUCT_GRADIENTS = [
    Tile("product_gradient", 32, 64, 128, warps=8, stages=3),
    Tile("product_gradient", 32, 16, 128, stages=3),
]
_DIRECT_GRADIENT = Tile("direct_gradient", 16, 32, terms=8, rows=_ROWS)
_ROW_GRADIENT = Tile("direct_gradient", 128, 1, terms=8, rows=_ROWS)

_SHARED = [
    _GATHERED,
    *_DEPTHWISE,
    _ROW,
    *_BANDS,
    *_PRODUCT_GRADIENTS,
    _DIRECT_GRADIENT,
    _ROW_GRADIENT,
]
TILES = {"float16": _HALVES + _SHARED, "float32": _SINGLES + _SHARED}


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def stacks(geometry: Geometry, tile: Tile) -> int:
    """The output pixels, when `tile.rows` of them below each other count as one."""
    return geometry.images * blocks(geometry.rows.outputs, tile.rows) * geometry.columns.outputs


def programs(geometry: Geometry, tile: Tile) -> int:
    """For a weight gradient, those of one part of the pixels."""
    images, channels, filters, groups, rows, columns, _ = geometry
    terms = channels // groups * rows.taps * columns.taps
    by_group = groups * blocks(filters // groups, tile.filters)
    match tile.kernel:
        case "product":
            return by_group * blocks(images * rows.outputs * columns.outputs, tile.pixels)
        case "product_gradient":
            return by_group * blocks(terms, tile.terms)
        case "direct_gradient":
            tap_columns = channels // groups * columns.taps
            return blocks(filters, tile.filters) * tap_columns * blocks(rows.taps, tile.terms)
        case "band":
            down = blocks(images * rows.outputs, tile.rows)
            return down * blocks(columns.outputs, tile.pixels) * filters
        case _:
            return blocks(stacks(geometry, tile), tile.pixels) * blocks(filters, tile.filters)


def padded_channels(geometry: Geometry) -> int:
    """The channels that the product reads. Zeros fill them up to whole loads."""
    if geometry.groups > 1:
        return geometry.channels
    load = WIDEST_LOAD // 2 if geometry.channels <= WIDEST_LOAD // 2 else WIDEST_LOAD
    return blocks(geometry.channels, load) * load


def copy_tile(geometry: Geometry) -> Tile:
    """A power of two of channels, by as many pixels as give each thread a few wide loads."""
    channels = min(1 << (geometry.filters - 1).bit_length(), 64)
    return Tile("copy", min(4096 // channels, 512), channels)


def _has_small_groups(geometry: Geometry) -> bool:
    """These would leave most of a tensor core's 16 x 16 tile empty."""
    depth, width = geometry.channels // geometry.groups, geometry.filters // geometry.groups
    return depth == 1 or (depth <= 4 and width <= 8)


def _has_adjacent_filters(geometry: Geometry) -> bool:
    """Whether lanes should lie along the filters, and not along a row."""
    return geometry.channels_last and geometry.filters >= WIDEST_LOAD


def forward_tile(geometry: Geometry, dtype: str, tensor_cores: bool) -> Tile:
    columns = geometry.columns
    if not _has_small_groups(geometry):
        if geometry.groups > 1 and geometry.channels // geometry.groups % WIDEST_LOAD:
            return _GATHERED
        tiles = _HALVES if dtype == "float16" else _SINGLES
        width = geometry.filters // geometry.groups
        # The tiles that the filters fill by more than half, the largest first.
        fitting = [one for one in tiles if min(width, 64) <= one.filters < 2 * max(width, 16)]
        fitting = fitting or tiles[:1]
        filling = (one for one in fitting if programs(geometry, one) >= MULTIPROCESSORS)
        return next(filling, fitting[-1])
    has_band = columns.taps >= _MIN_BAND_TAPS and columns.stride == columns.dilation == 1
    if tensor_cores and has_band:
        return next((one for one in _BANDS if columns.outputs <= one.pixels), _BANDS[1])
    if not _has_adjacent_filters(geometry):
        return _ROW
    # The tile with the most filters, of those that leave few lanes idle.
    fewest = min(programs(geometry, one) for one in _DEPTHWISE)
    return next(one for one in _DEPTHWISE if programs(geometry, one) <= 1.2 * fewest)


def gradient_tile(geometry: Geometry) -> Tile:
    if _has_small_groups(geometry):
        return _DIRECT_GRADIENT if _has_adjacent_filters(geometry) else _ROW_GRADIENT
    return _PRODUCT_GRADIENTS[geometry.filters // geometry.groups <= 32]
