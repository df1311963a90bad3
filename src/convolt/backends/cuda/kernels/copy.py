"""A copy between any two layouts, as a pointwise problem whose filters are the new channels."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.backends.cuda.kernels.access import (
    digit,
    index,
    input_pixel_offset,
    is_pixel,
    output_pixel_offset,
    rounded,
)


@triton.jit(do_not_specialize=["images"])
def copy(x: tensor, y: tensor, images: tensor, problem: constexpr, tile: constexpr) -> None:
    rest, channel = digit(index(tl.program_id(0), problem), problem.filters, tile.filters)
    pixel, channel = (rest * tile.pixels + tl.arange(0, tile.pixels))[:, None], channel[None, :]
    wanted = is_pixel(pixel, images, problem)
    source = x + input_pixel_offset(problem, pixel) + channel * problem.x.channel
    values = tl.load(source, wanted & (channel < problem.depth), 0).to(y.dtype.element_ty)
    target = y + output_pixel_offset(problem, pixel) + channel * problem.y.channel
    tl.store(target, rounded(values, problem), wanted & (channel < problem.filters))
