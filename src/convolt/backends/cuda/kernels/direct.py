"""Direct sums for small groups. A tile is wide in filters for depthwise layers with the channels
last, and wide in columns for images and planes."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.backends.cuda.kernels.access import (
    digit,
    index,
    input_column,
    input_offset,
    input_row,
    is_within,
    output_offset,
    store_output,
    tap,
    weight_offset,
)

# Tap rows that are written out together. Each keeps its weights in registers.
_UNROLLED = constexpr(9)


@triton.jit
def _stack_position(
    pixel: tensor, problem: constexpr, rows: constexpr
) -> tuple[tensor, tensor, tensor]:
    """The image, first row and column of a stack of `rows` outputs.

    The stacks of all images are counted through, so that small maps fill a tile.
    """
    per_column: constexpr = (problem.rows.outputs + rows - 1) // rows
    line = pixel // problem.columns.outputs
    return line // per_column, line % per_column * rows, pixel % problem.columns.outputs


@triton.jit
def _load_row(
    inputs: tensor, problem: constexpr, top: tensor, at: constexpr, down: constexpr, wanted: tensor
) -> tensor:
    """The input under tap `down` of a stack's output `at`. The compiler merges equal loads."""
    below: constexpr = at * problem.rows.stride + down * problem.rows.dilation
    inside = wanted & is_within(top + below, problem.rows.size)
    return tl.load(inputs + index(below, problem) * problem.x.row, inside, 0.0).to(tl.float32)


@triton.jit
def _add_taps(
    sums: "tuple[tensor, ...]",  # quoted, since Triton evaluates annotations
    inputs: tensor,
    taps: tensor,
    problem: constexpr,
    top: tensor,
    has_input: tensor,
    has_weight: tensor,
    count: constexpr,
) -> tuple[tensor, ...]:
    """Adds `count` taps of one column to a stack of sums."""
    rows: constexpr = len(sums)
    for down in tl.static_range(count):
        factor = tl.load(taps + down * problem.weight.row, has_weight).to(tl.float32)
        added = ()
        for at in tl.static_range(rows):
            added += (sums[at] + _load_row(inputs, problem, top, at, down, has_input) * factor,)
        sums = added
    return sums


@triton.jit(do_not_specialize=["images"])
def convolve(
    x: tensor,
    weight: tensor,
    y: tensor,
    bias: tensor | None,
    images: tensor,
    problem: constexpr,
    tile: constexpr,
) -> None:
    """A lane sums `tile.rows` outputs below each other, for one filter."""
    rows: constexpr = tile.rows
    whole: constexpr = problem.rows.taps // _UNROLLED * _UNROLLED
    left_over: constexpr = problem.rows.taps - whole
    rest, filters = digit(index(tl.program_id(0), problem), problem.filters, tile.filters)
    pixel = rest * tile.pixels + tl.arange(0, tile.pixels)
    # Weights are loaded in the shape of the sums, so that both lie alike across the threads.
    filters, pixel = tl.broadcast(filters[None, :], pixel[:, None])
    image, first_row, columns = _stack_position(pixel, problem, rows)
    is_filter = filters < problem.filters
    wanted = is_filter & (image < images)
    sums = ()
    for _ in tl.static_range(rows):
        sums += (tl.zeros(filters.shape, tl.float32),)
    for step in range(problem.depth * problem.columns.taps):
        own, _row, across = tap(index(step, problem), problem)
        channel = filters // problem.width * problem.depth + own
        top, column = input_row(problem, first_row, 0), input_column(problem, columns, across)
        has_input = wanted & is_within(column, problem.columns.size)
        inputs = x + input_offset(problem, image, channel, top, column)
        taps = weight + weight_offset(problem, filters, own, 0, across)
        for _first in range(0, whole, _UNROLLED):
            sums = _add_taps(sums, inputs, taps, problem, top, has_input, is_filter, _UNROLLED)
            top += _UNROLLED * problem.rows.dilation
            inputs += index(_UNROLLED * problem.rows.dilation, problem) * problem.x.row
            taps += _UNROLLED * problem.weight.row
        sums = _add_taps(sums, inputs, taps, problem, top, has_input, is_filter, left_over)
    target = y + output_offset(problem, image, filters, first_row, columns)
    for at in tl.static_range(rows):
        is_output = wanted & (first_row + at < problem.rows.outputs)
        below = index(at, problem) * problem.y.row
        store_output(sums[at], target + below, bias, problem, filters, is_output)


@triton.jit(do_not_specialize=["steps", "images"])
def weight_gradient(
    x: tensor,
    parts: tensor,
    grad: tensor,
    steps: tensor,
    images: tensor,
    problem: constexpr,
    tile: constexpr,
) -> None:
    """Part of one column of taps, for some filters, over one part of the pixels.

    A lane takes `tile.rows` outputs below each other, and has a sum for each of `tile.terms` taps.
    """
    rows: constexpr = tile.rows
    count: constexpr = min(tile.terms, problem.rows.taps)
    tap_blocks: constexpr = (problem.rows.taps + count - 1) // count
    # Neighbouring programs differ in their taps, and read the same memory.
    program = index(tl.program_id(0), problem)
    rest, across = program // problem.columns.taps, program % problem.columns.taps
    rest, first_tap = rest // tap_blocks, rest % tap_blocks * count
    rest, own = rest // problem.depth, rest % problem.depth
    part, filters = digit(rest, problem.filters, tile.filters)
    lane_filters, lanes = tl.broadcast(filters[None, :], tl.arange(0, tile.pixels)[:, None])
    channel = lane_filters // problem.width * problem.depth + own
    sums = ()
    for _ in tl.static_range(count):
        sums += (tl.zeros(lanes.shape, tl.float32),)
    for step in range(steps):
        pixel = (part * steps + step) * tile.pixels + lanes
        image, first_row, columns = _stack_position(pixel, problem, rows)
        wanted = (image < images) & (lane_filters < problem.filters)
        top = input_row(problem, first_row, first_tap)
        column = input_column(problem, columns, across)
        has_input = wanted & is_within(column, problem.columns.size)
        inputs = x + input_offset(problem, image, channel, top, column)
        gradients = grad + output_offset(problem, image, lane_filters, first_row, columns)
        for at in tl.static_range(rows):
            is_output = wanted & (first_row + at < problem.rows.outputs)
            address = gradients + index(at, problem) * problem.y.row
            factor = tl.load(address, is_output, 0.0).to(tl.float32)
            added = ()
            for down in tl.static_range(count):
                total = sums[down] + _load_row(inputs, problem, top, at, down, has_input) * factor
                if problem.rows.outputs % rows:  # zero times an infinite input would be NaN
                    total = tl.where(is_output, total, sums[down])
                added += (total,)
            sums = added
    parts += part * problem.filters * problem.terms
    for down in tl.static_range(count):
        # Not a scalar, since the interpreter cannot join the masks of scalars and blocks.
        row = first_tap + tl.full(filters.shape, down, tl.int32)
        target = parts + weight_offset(problem, filters, own, row, across)
        is_weight = (filters < problem.filters) & (row < problem.rows.taps)
        tl.store(target, tl.sum(sums[down], 0), is_weight)
