"""Direct sums for small groups. A tile is wide in filters for depthwise layers with the channels
last, and wide in columns for images and planes."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.gpu.kernels.access import (
    digit,
    index,
    input_column,
    input_row,
    load_input,
    output_offset,
    place,
    store_output,
    tap,
    weight_offset,
    zeros,
)

# Tap rows that are written out together. Each keeps its weights in registers.
_UNROLLED = constexpr(9)


@triton.jit
def _add_taps(
    sums: "tuple[tensor, ...]",  # quoted, since Triton evaluates annotations
    x: tensor,
    taps: tensor,
    problem: constexpr,
    image: tensor,
    channel: tensor,
    top: tensor,
    column: tensor,
    wanted: tensor,
    count: constexpr,
) -> tuple[tensor, ...]:
    """One column of taps. Rows of sums ask for the same input rows, which are loaded only once."""
    rows: constexpr = len(sums)
    for down in tl.static_range(count):
        factor = tl.load(taps + down * problem.weight.row, wanted, 0.0).to(tl.float32)
        added = ()
        for at in tl.static_range(rows):
            row = top + (at * problem.rows.stride + down * problem.rows.dilation)
            cells = load_input(x, problem, image, channel, row, column, wanted).to(tl.float32)
            added += (sums[at] + cells * factor,)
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
    rows: constexpr = tile.rows
    bands: constexpr = (problem.rows.outputs + tile.rows - 1) // tile.rows
    whole: constexpr = problem.rows.taps // _UNROLLED * _UNROLLED
    left_over: constexpr = problem.rows.taps - whole
    rest, filters = digit(index(tl.program_id(0), problem), problem.filters, tile.filters)
    rest, columns = digit(rest, problem.columns.outputs, tile.pixels)
    # Not a scalar, since the interpreter cannot join the masks of scalars and blocks.
    image, first_row = rest // bands, rest % bands * tile.rows + tl.zeros((1, 1), tl.int32)
    # Weights are loaded in the shape of the sums, so that both lie alike across the threads.
    filters, columns = tl.broadcast(filters[None, :], columns[:, None])
    wanted = filters < problem.filters
    sums = ()
    for _ in tl.static_range(rows):
        sums += (tl.zeros(filters.shape, tl.float32),)
    for step in range(problem.depth * problem.columns.taps):
        own, _row, across = tap(index(step, problem), problem)
        channel = filters // problem.width * problem.depth + own
        column = input_column(problem, columns, across)
        for first in range(0, whole, _UNROLLED):
            down = index(first, problem)
            taps = weight + weight_offset(problem, filters, own, down, across)
            top = input_row(problem, first_row, down)
            sums = _add_taps(sums, x, taps, problem, image, channel, top, column, wanted, _UNROLLED)
        last = weight + weight_offset(problem, filters, own, whole, across)
        bottom = input_row(problem, first_row, whole)
        sums = _add_taps(sums, x, last, problem, image, channel, bottom, column, wanted, left_over)
    wanted &= columns < problem.columns.outputs
    for at in tl.static_range(rows):
        row = first_row + at
        store_output(
            sums[at],
            y,
            bias,
            problem,
            image,
            filters,
            row,
            columns,
            wanted & (row < problem.rows.outputs),
        )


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
    """One term of some filters, over one part of the pixels."""
    rest, filters = digit(index(tl.program_id(0), problem), problem.filters, tile.filters)
    part = rest // problem.terms
    own, down, across = tap(rest % problem.terms, problem)
    channel = filters[None, :] // problem.width * problem.depth + own
    sums = zeros(tile.pixels, tile.filters)
    for step in range(steps):
        pixel = (part * steps + step) * tile.pixels + tl.arange(0, tile.pixels)
        image, row, column = place(pixel[:, None], problem)
        wanted = (image < images) & (filters[None, :] < problem.filters)
        slopes = tl.load(
            grad + output_offset(problem, image, filters[None, :], row, column), wanted, 0.0
        )
        row, column = input_row(problem, row, down), input_column(problem, column, across)
        cells = load_input(x, problem, image, channel, row, column, wanted)
        sums += cells.to(tl.float32) * slopes.to(tl.float32)
    taps = (
        parts
        + part * problem.filters * problem.terms
        + weight_offset(problem, filters, own, down, across)
    )
    tl.store(taps, tl.sum(sums, 0), filters < problem.filters)
