"""Large filters on planes, on the tensor cores.

A row of taps, shifted once per output column, is a band matrix. Input rows times that matrix are
the row's share of the outputs. It needs a stride and a dilation of 1 along the row.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.gpu.kernels.access import (
    index,
    input_column,
    input_row,
    load_input,
    store_output,
    tap,
    weight_offset,
    zeros,
)
from convolt.gpu.tiles import WIDEST_LOAD

_ALIGNMENT = constexpr(WIDEST_LOAD)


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
    strips: constexpr = (problem.columns.outputs + tile.pixels - 1) // tile.pixels
    # Rows are read from so many cells early, where their loads are aligned.
    early: constexpr = -problem.columns.before % _ALIGNMENT.value
    chunks: constexpr = (early + tile.pixels + problem.columns.taps - 2) // tile.terms + 1
    program = index(tl.program_id(0), problem)
    plane, rest = program % problem.filters, program // problem.filters
    left, first_channel = rest % strips * tile.pixels, plane // problem.width * problem.depth
    # The rows of all images are counted through, so that small maps fill a tile.
    line = (rest // strips * tile.rows + tl.arange(0, tile.rows))[:, None]
    image, rows = line // problem.rows.outputs, line % problem.rows.outputs
    shifts, is_row = tl.arange(0, tile.pixels)[None, :], image < images
    sums = zeros(tile.rows, tile.pixels)
    for step in range(problem.depth * problem.rows.taps * chunks):
        at = index(step, problem)
        own, down = at // chunks // problem.rows.taps, at // chunks % problem.rows.taps
        reach = at % chunks * tile.terms + tl.arange(0, tile.terms)
        column = left - (problem.columns.before + early) + reach[None, :]
        row = input_row(problem, rows, down)
        cells = load_input(x, problem, image, first_channel + own, row, column, is_row)
        across = reach[:, None] - early - shifts
        is_tap = (across >= 0) & (across < problem.columns.taps)
        taps = tl.load(weight + weight_offset(problem, plane, own, down, across), is_tap, 0.0)
        sums = tl.dot(cells, taps, sums, input_precision=problem.precision)
    columns = left + shifts
    # The band's zeros spread a NaN or an infinity along its row, so such a tile is summed again.
    if tl.min((tl.abs(sums) < float("inf")).to(tl.int32)) == 0:
        sums = _directly(x, weight, problem, image, plane, rows, columns, is_row)
    wanted = is_row & (columns < problem.columns.outputs)
    store_output(sums, y, bias, problem, image, plane, rows, columns, wanted)


@triton.jit
def _directly(
    x: tensor,
    weight: tensor,
    problem: constexpr,
    image: tensor,
    plane: tensor,
    rows: tensor,
    columns: tensor,
    wanted: tensor,
) -> tensor:
    sums = tl.zeros((rows + columns).shape, tl.float32)
    for term in range(problem.terms):
        own, down, across = tap(index(term, problem), problem)
        row, column = input_row(problem, rows, down), input_column(problem, columns, across)
        channel = plane // problem.width * problem.depth + own
        cells = load_input(x, problem, image, channel, row, column, wanted)
        factor = tl.load(weight + weight_offset(problem, plane, own, down, across))
        sums += cells.to(tl.float32) * factor.to(tl.float32)
    return sums
