"""Implicit matrix products on the tensor cores. Patches are gathered as they are needed."""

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
    zeros,
)


@triton.jit
def _patches(
    x: tensor, problem: constexpr, images: tensor, group: tensor, pixel: tensor, term: tensor
) -> tensor:
    image, row, column = place(pixel, problem)
    channel, down, across = tap(term, problem)
    row, column = input_row(problem, row, down), input_column(problem, column, across)
    wanted = (image < images) & (term < problem.terms)
    return load_input(x, problem, image, group * problem.depth + channel, row, column, wanted)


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
    """(pixels, terms) times (terms, filters). Neighbouring programs share their patches."""
    groups: constexpr = problem.filters // problem.width
    rest, own = digit(index(tl.program_id(0), problem), problem.width, tile.filters)
    group, is_filter = rest % groups, own[None, :] < problem.width
    filters = group * problem.width + own[None, :]
    pixel = (rest // groups * tile.pixels + tl.arange(0, tile.pixels))[:, None]
    sums = zeros(tile.pixels, tile.filters)
    for first in range(0, problem.terms, tile.terms):
        term = index(first + tl.arange(0, tile.terms), problem)
        patches = _patches(x, problem, images, group, pixel, term[None, :])
        wanted = is_filter & (term[:, None] < problem.terms)
        taps = tl.load(weight + filters * problem.terms + term[:, None], wanted, 0.0)
        sums = tl.dot(patches, taps, sums, input_precision=problem.precision)
    image, row, column = place(pixel, problem)
    store_output(sums, y, bias, problem, image, filters, row, column, is_filter & (image < images))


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
    """(terms, pixels) times (pixels, filters), over one part of the pixels."""
    groups: constexpr = problem.filters // problem.width
    rest, own = digit(index(tl.program_id(0), problem), problem.width, tile.filters)
    rest, term = digit(rest, problem.terms, tile.terms)
    part, group, is_filter = rest // groups, rest % groups, own[None, :] < problem.width
    filters = group * problem.width + own[None, :]
    sums = zeros(tile.terms, tile.filters)
    for step in range(steps):
        pixel = (part * steps + step) * tile.pixels + tl.arange(0, tile.pixels)
        patches = _patches(x, problem, images, group, pixel[None, :], term[:, None])
        image, row, column = place(pixel[:, None], problem)
        cells = grad + output_offset(problem, image, filters, row, column)
        slopes = tl.load(cells, is_filter & (image < images), 0.0)
        sums = tl.dot(patches, slopes, sums, input_precision=problem.precision)
    cells = parts + (part * problem.filters + filters) * problem.terms + term[:, None]
    tl.store(cells, sums, is_filter & (term[:, None] < problem.terms))
