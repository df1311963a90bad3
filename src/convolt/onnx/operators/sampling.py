"""The operators that read an image at computed places."""

import math
from collections.abc import Sequence

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.errors import ShapeError
from convolt.ir.node import Node, check_size, constant
from convolt.ir.ops.convolution import Conv
from convolt.ir.ops.elementwise import apply, cast, clip
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.matrix import matmul, matrix_transpose
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.sampling import RegionOp, RoiAlign, RoiAlignMax, RoiPool, Sample
from convolt.ir.ops.views import Slice, Squeeze, ensure_shape, reshape, transpose
from convolt.ir.windows import Window
from convolt.onnx.operators.registry import integers, translates
from convolt.onnx.operators.windows import Sizes, kernel_axes, parse_window, per_axis

_MODES = "nearest", "linear", "cubic", "bilinear", "bicubic"
_BORDERS = {"zeros": "constant", "border": "nearest", "reflection": "reflect"}
# Exporters ask for up to four.
_MOST_SAMPLES = 256


def _channels_last(x: Node, rank: int) -> Node:
    return transpose(x, (0, *range(2, rank), 1))


@translates("GridSample", "com.microsoft.GridSample")
def _grid_sample(
    x: Node,
    grid: Node,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Node:
    interpolation = one_of("mode", mode, _MODES).removeprefix("bi")
    border = _BORDERS[one_of("padding_mode", padding_mode, _BORDERS)]
    if border == "reflect" and align_corners:
        border = "mirror"
    if x.rank < 3:
        raise ShapeError(f"x has {x.rank} axes, expected at least 3")
    (images, channels, *sizes), axes = x.sizes, x.rank - 2
    _, *outputs, _ = ensure_shape(grid, (images, *[None] * axes, axes)).sizes
    wide = cast(x, np.result_type(x.dtype, np.float32))
    points = cast(reshape(grid, (images, math.prod(outputs), axes)), wide.dtype)

    def coordinates(axis: int) -> Node:
        """The grid has the last axis first, and goes from -1 to 1."""
        shifted = matrix_transpose(Slice(2, axes - 1 - axis, axes - axis)(points)) + 1
        return shifted / 2 * (sizes[axis] - 1) if align_corners else (shifted * sizes[axis] - 1) / 2

    where = Concat(1)(*map(coordinates, range(axes)))
    samples = Sample(interpolation, border)(_channels_last(wide, x.rank), where)
    result = reshape(samples, (images, *outputs, channels))
    return cast(transpose(result, (0, axes + 1, *range(1, axes + 1))), x.dtype)


@translates("AffineGrid")
def _affine_grid(theta: Node, size: Node, *, align_corners: int = 0) -> Node:
    shape = integers("size", size)
    if len(shape) not in (4, 5):
        raise ShapeError(f"size is {shape}, expected 4 or 5 numbers")
    images, _, *sizes = shape
    axes, wide = len(sizes), widened(theta)
    check_size(np.dtype(np.float64), (*sizes, 4 * axes))  # with the arrays on the way
    ends = (1 if align_corners else 1 - 1 / max(count, 1) for count in sizes)
    lines = [np.linspace(-end, end, count) for end, count in zip(ends, sizes, strict=True)]
    places = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
    matrices = matrix_transpose(ensure_shape(wide, (images, axes, axes + 1)))
    grid = matmul(constant(places.reshape(-1, axes + 1), wide.dtype), matrices)
    return cast(reshape(grid, (images, *sizes, axes)), theta.dtype)


@translates("DeformConv", is_layer=True)
def _deformable_convolution(
    x: Node,
    weight: Node,
    offset: Node,
    bias: Node | None = None,
    mask: Node | None = None,
    *,
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    offset_group: int = 1,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    """Samples the input under each tap. A convolution then takes each output's samples as a row."""
    axes = kernel_axes(weight, kernel_shape)
    window = parse_window(axes, "NOTSET", pads, strides, dilations)
    parts = whole_number("offset_group", offset_group, minimum=1)
    groups = whole_number("group", group, minimum=1)
    images, filters, *outputs = Conv(window, groups).of(x, weight).sizes
    (_, channels, *sizes), kernel = x.sizes, weight.sizes[2:]
    if channels % parts:
        raise ShapeError(f"offset_group is {parts}, expected a divisor of the {channels} channels")
    taps, pixels, planes = math.prod(kernel), math.prod(outputs), images * parts

    def by_point(values: Node, count: int) -> Node:
        """From (images, parts * taps * count, outputs...) to (planes, count, pixels, taps)."""
        values = ensure_shape(widened(values), (images, parts * taps * count, *outputs))
        return transpose(reshape(values, (planes, taps, count, pixels)), (0, 2, 3, 1))

    offsets, wide = by_point(offset, axes), widened(x)
    before = pads[:axes] if pads else 0
    origins = np.indices(outputs).reshape(axes, -1).T * window.stride - before
    steps = np.indices(kernel).reshape(axes, -1).T * window.dilation
    places = offsets + constant(origins.T[:, :, None] + steps.T[:, None], wide.dtype)
    split = reshape(wide, (planes, channels // parts, *sizes))
    samples = Sample("linear", "constant")(
        _channels_last(split, x.rank),
        reshape(places, (planes, axes, pixels * taps)),
        *([reshape(by_point(mask, 1), (planes, pixels * taps))] if mask else []),
    )
    joined = transpose(
        reshape(samples, (images, parts, pixels * taps, channels // parts)), (0, 2, 1, 3)
    )
    rows = transpose(reshape(joined, (images, 1, pixels * taps, channels)), (0, 3, 1, 2))
    row_weight = reshape(widened(weight), (filters, weight.size(1), 1, taps))
    sums = Conv(Window((1, taps)), groups).of(rows, row_weight, bias and widened(bias))
    return cast(reshape(sums, (images, filters, *outputs)), x.dtype)


def _regions(op: RegionOp, x: Node, start: Node, size: Node, indices: Node) -> Node:
    return cast(op(_channels_last(widened(x), 4), Concat(1)(start, size), indices), x.dtype)


def _corners(boxes: Node) -> tuple[Node, Node]:
    return Slice(1, -4, -2)(boxes), Slice(1, -2, None)(boxes)


@translates("RoiAlign")
def _roi_align(
    x: Node,
    rois: Node,
    batch_indices: Node,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Node:
    kind = RoiAlignMax if one_of("mode", mode, ("avg", "max")) == "max" else RoiAlign
    bins = per_axis("the output's size", (output_height, output_width), 2, 1)
    samples = whole_number("sampling_ratio", sampling_ratio, minimum=0, maximum=_MOST_SAMPLES)
    modes = "half_pixel", "output_half_pixel"
    given_mode = coordinate_transformation_mode or modes[opset < 16]
    is_centred = one_of("coordinate_transformation_mode", given_mode, modes) == "half_pixel"
    scaled = ensure_shape(widened(rois), (None, 4)) * spatial_scale
    start, end = _corners(scaled - 0.5 if is_centred else scaled)
    size = end - start if is_centred else clip(end - start, 1, None)
    return _regions(kind(bins[0], bins[1], samples), x, start, size, batch_indices)


@translates("MaxRoiPool")
def _roi_pool(
    x: Node, rois: Node, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Node:
    rows, columns = per_axis("pooled_shape", pooled_shape, 2, 1)
    rois = ensure_shape(widened(rois), (None, 5))
    scaled = rois * spatial_scale
    start, end = _corners(apply("sign", scaled) * apply("floor", apply("absolute", scaled) + 0.5))
    indices = cast(Squeeze((1,))(Slice(1, 0, 1)(rois)), INDEX)
    return _regions(RoiPool(rows, columns), x, start, clip(end - start + 1, 1, None), indices)
