"""Implicit matrix products on the tensor cores. Patches are gathered as they are needed."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.backends.cuda.kernels.access import (
    digit,
    index,
    input_column,
    input_offset,
    input_pixel_offset,
    input_row,
    is_pixel,
    is_within,
    output_pixel_offset,
    position,
    rounded,
    store_output,
    tap,
    zeros,
)


@triton.jit
def _patches(
    x: tensor,
    problem: constexpr,
    pixel: tensor,
    channel: tensor,
    down: tensor,
    across: tensor,
    wanted: tensor,
) -> tensor:
    """An address is a pixel's part plus a term's part, so that one of them leaves the loop."""
    if problem.is_pointwise:
        elements = x + input_pixel_offset(problem, pixel) + channel * problem.x.channel
    else:
        image, row, column = position(pixel, problem)
        top, left = input_row(problem, row, 0), input_column(problem, column, 0)
        below, beside = down * problem.rows.dilation, across * problem.columns.dilation
        corner = x + input_offset(problem, image, 0, top, left)
        elements = corner + input_offset(problem, 0, channel, below, beside)
        if problem.rows.is_padded:
            wanted &= is_within(top + below, problem.rows.size)
        if problem.columns.is_padded:
            wanted &= is_within(left + beside, problem.columns.size)
    return rounded(tl.load(elements, wanted, 0.0), problem)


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
    """(pixels, terms) times (terms, filters). Neighbouring programs share their patches.

    The weights have been rounded already.
    """
    groups: constexpr = problem.filters // problem.width
    rest, own = digit(index(tl.program_id(0), problem), problem.width, tile.filters)
    group, is_filter = rest % groups, own[None, :] < problem.width
    filters = group * problem.width + own[None, :]
    pixel = (rest // groups * tile.pixels + tl.arange(0, tile.pixels))[:, None]
    is_output, lanes = is_pixel(pixel, images, problem), tl.arange(0, tile.terms)
    x += group * problem.depth * problem.x.channel
    sums = zeros(tile.pixels, tile.filters)
    for step in range((problem.terms + tile.terms - 1) // tile.terms):
        term, has_patch, has_weight = (
            index(step, problem) * tile.terms + lanes,
            is_output,
            is_filter,
        )
        if problem.depth % tile.terms == 0:  # the whole step lies under one tap
            at, channel = digit(index(step, problem), problem.depth, tile.terms)
            down, across = at // problem.columns.taps, at % problem.columns.taps
            channel = channel[None, :]
        else:
            channel, down, across = tap(term[None, :], problem)
            has_patch &= term[None, :] < problem.terms
            has_weight &= term[:, None] < problem.terms
        patches = _patches(x, problem, pixel, channel, down, across, has_patch)
        taps = tl.load(weight + filters * problem.terms + term[:, None], has_weight, 0.0)
        sums = tl.dot(patches, taps, sums, input_precision=problem.precision)
    target = y + output_pixel_offset(problem, pixel) + filters * problem.y.channel
    store_output(sums, target, bias, problem, filters, is_filter & is_output)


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
    filters, is_term = group * problem.width + own[None, :], term[:, None] < problem.terms
    channel, down, across = tap(term[:, None], problem)
    channel += group * problem.depth
    sums = zeros(tile.terms, tile.filters)
    for step in range(steps):
        pixel = (part * steps + step) * tile.pixels + tl.arange(0, tile.pixels)
        has_patch = is_term & is_pixel(pixel[None, :], images, problem)
        patches = _patches(x, problem, pixel[None, :], channel, down, across, has_patch)
        elements = grad + output_pixel_offset(problem, pixel[:, None]) + filters * problem.y.channel
        gradients = tl.load(elements, is_filter & is_pixel(pixel[:, None], images, problem), 0.0)
        sums = tl.dot(patches, rounded(gradients, problem), sums, input_precision=problem.precision)
    target = parts + (part * problem.filters + filters) * problem.terms + term[:, None]
    tl.store(target, sums, is_filter & is_term)
