"""Large filters on planes, on the tensor cores.

A row of taps, shifted once per output column, is a band matrix. Input rows times that matrix are
the row's share of the outputs. It needs a stride and a dilation of 1 along the row.
`convolt.gpu.bands` says how the matrices are stored.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.backends.cuda.bands import SHIFTS
from convolt.backends.cuda.kernels.access import (
    index,
    input_column,
    input_row,
    load_input,
    output_offset,
    rounded,
    store_output,
    tap,
    weight_offset,
    zeros,
)

_SHIFTS = constexpr(SHIFTS)
# Rows that are summed directly at once: few, so that they take no registers from the main loop.
_FALLBACK_ROWS = constexpr(16)


@triton.jit(do_not_specialize=["images"])
def convolve(
    x: tensor,
    bands: tensor,
    y: tensor,
    bias: tensor | None,
    images: tensor,
    band: constexpr,
    problem: constexpr,
    tile: constexpr,
) -> None:
    strips: constexpr = (problem.columns.outputs + tile.pixels - 1) // tile.pixels
    program = index(tl.program_id(0), problem)
    # Neighbouring programs share a plane, and so its matrices.
    per_plane = tl.num_programs(0) // problem.filters
    plane, rest = program // per_plane, program % per_plane
    left, first_channel = rest % strips * tile.pixels, plane // problem.width * problem.depth
    # The rows of all images are counted through, so that small maps fill a tile.
    line = (rest // strips * tile.rows + tl.arange(0, tile.rows))[:, None]
    image, rows = line // problem.rows.outputs, line % problem.rows.outputs
    shift, is_row = tl.arange(0, tile.pixels)[None, :], image < images
    copy = _SHIFTS - 1 - shift % _SHIFTS
    matrix = bands + copy * band.length + (tile.pixels - shift // _SHIFTS * _SHIFTS)
    sums = zeros(tile.rows, tile.pixels)
    for step in range(problem.depth * problem.rows.taps * band.chunks):
        at, chunk = index(step, problem) // band.chunks, index(step, problem) % band.chunks
        own, down = at // problem.rows.taps, at % problem.rows.taps
        reach = chunk * tile.terms + tl.arange(0, tile.terms)
        row, column = input_row(problem, rows, down), left + band.start + reach[None, :]
        inputs = load_input(x, problem, image, first_channel + own, row, column, is_row)
        taps = tl.load(matrix + weight_offset(problem, plane, own, down, 0) + reach[:, None])
        inputs, taps = rounded(inputs, problem), rounded(taps, problem)
        sums = tl.dot(inputs, taps, sums, input_precision=problem.precision)
    columns = left + shift
    target = y + output_offset(problem, image, plane, rows, columns)
    wanted = is_row & (columns < problem.columns.outputs)
    # The band's zeros spread a NaN or an infinity along its row, so such a tile is summed again.
    if tl.min((tl.abs(sums) < float("inf")).to(tl.int32)) == 0:
        unshifted = bands + (_SHIFTS - 1) * band.length + band.lead
        for first in range(0, tile.rows, _FALLBACK_ROWS):
            lines = rest // strips * tile.rows + first + tl.arange(0, _FALLBACK_ROWS)[:, None]
            _sum_directly(x, unshifted, y, bias, images, problem, plane, lines, columns)
    else:
        store_output(sums, target, bias, problem, plane, wanted)


@triton.jit
def _sum_directly(
    x: tensor,
    weight: tensor,
    y: tensor,
    bias: tensor | None,
    images: tensor,
    problem: constexpr,
    plane: tensor,
    lines: tensor,
    columns: tensor,
) -> None:
    image, rows = lines // problem.rows.outputs, lines % problem.rows.outputs
    wanted = (image < images) & (columns < problem.columns.outputs)
    sums = tl.zeros(wanted.shape, tl.float32)
    for term in range(problem.terms):
        own, down, across = tap(index(term, problem), problem)
        row, column = input_row(problem, rows, down), input_column(problem, columns, across)
        channel = plane // problem.width * problem.depth + own
        inputs = load_input(x, problem, image, channel, row, column, wanted)
        factor = tl.load(weight + weight_offset(problem, plane, own, down, 0) + across)
        sums += inputs.to(tl.float32) * factor.to(tl.float32)
    target = y + output_offset(problem, image, plane, rows, columns)
    store_output(sums, target, bias, problem, plane, wanted)
