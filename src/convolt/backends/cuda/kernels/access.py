"""What all kernels share: finding elements, and storing results. Indices broadcast together.

Triton 3.6 passes on a constant's field only if it is a number, and not inside a tuple. So these
take the whole problem.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.backends.cuda.kernels.activations import activated


@triton.jit
def index(value: tensor, problem: constexpr) -> tensor:
    """In a type that holds every offset. 64 bits take twice the registers and instructions."""
    return tl.cast(value, tl.int64 if problem.is_wide else tl.int32)


@triton.jit
def zeros(rows: constexpr, columns: constexpr) -> tensor:
    return tl.zeros((rows, columns), tl.float32)


@triton.jit
def digit(number: tensor, count: constexpr, size: constexpr) -> tuple[tensor, tensor]:
    """Splits a program's number into the rest, and its block of `size` among `count` items."""
    blocks: constexpr = (count + size - 1) // size
    return number // blocks, number % blocks * size + tl.arange(0, size)


@triton.jit
def rounded(values: tensor, problem: constexpr) -> tensor:
    """The nearest TF32 values, if the problem uses those.

    The tensor cores would drop the last 13 bits, which shrinks every layer's result by 0.07%.
    """
    if problem.precision == "tf32":
        bits = (values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000
        # A carry would turn some NaNs into zeros, and the largest numbers into infinity.
        values = tl.where(tl.abs(values) < 3.4e38, bits.to(tl.float32, bitcast=True), values)
    return values


@triton.jit
def weight_offset(
    problem: constexpr, filters: tensor, channel: tensor, row: tensor, column: tensor
) -> tensor:
    step: constexpr = problem.weight
    return filters * step.image + channel * step.channel + row * step.row + column * step.column


@triton.jit
def input_offset(
    problem: constexpr, image: tensor, channel: tensor, row: tensor, column: tensor
) -> tensor:
    step: constexpr = problem.x
    return image * step.image + channel * step.channel + row * step.row + column * step.column


@triton.jit
def output_offset(
    problem: constexpr, image: tensor, filters: tensor, row: tensor, column: tensor
) -> tensor:
    step: constexpr = problem.y
    return image * step.image + filters * step.channel + row * step.row + column * step.column


@triton.jit
def position(pixel: tensor, problem: constexpr) -> tuple[tensor, tensor, tensor]:
    """The image, row and column of an output pixel, when all are counted through."""
    line = pixel // problem.columns.outputs
    return (
        line // problem.rows.outputs,
        line % problem.rows.outputs,
        pixel % problem.columns.outputs,
    )


@triton.jit
def is_pixel(pixel: tensor, images: tensor, problem: constexpr) -> tensor:
    return pixel // (problem.rows.outputs * problem.columns.outputs) < images


@triton.jit
def _flat_position(
    pixel: tensor, problem: constexpr, has_flat_planes: constexpr
) -> tuple[tensor, tensor, tensor]:
    """Takes a flat plane as one long row, so that the compiler sees its pixels as adjacent."""
    if has_flat_planes:
        area: constexpr = problem.rows.outputs * problem.columns.outputs
        image, row, column = pixel // area, 0, pixel % area
    else:
        image, row, column = position(pixel, problem)
    return image, row, column


@triton.jit
def input_pixel_offset(problem: constexpr, pixel: tensor) -> tensor:
    """Of the input under an output pixel of a pointwise problem."""
    image, row, column = _flat_position(pixel, problem, problem.x.has_flat_planes)
    return input_offset(problem, image, 0, row, column)


@triton.jit
def output_pixel_offset(problem: constexpr, pixel: tensor) -> tensor:
    image, row, column = _flat_position(pixel, problem, problem.y.has_flat_planes)
    return output_offset(problem, image, 0, row, column)


@triton.jit
def tap(term: tensor, problem: constexpr) -> tuple[tensor, tensor, tensor]:
    """The channel, row and column of a weight. Channels count fastest."""
    at = term // problem.depth
    return term % problem.depth, at // problem.columns.taps, at % problem.columns.taps


@triton.jit
def input_row(problem: constexpr, row: tensor, down: tensor) -> tensor:
    """The one under a tap, for a row of the output."""
    return row * problem.rows.stride - problem.rows.before + down * problem.rows.dilation


@triton.jit
def input_column(problem: constexpr, column: tensor, across: tensor) -> tensor:
    axis: constexpr = problem.columns
    return column * axis.stride - axis.before + across * axis.dilation


@triton.jit
def is_within(at: tensor, size: constexpr) -> tensor:
    return (at >= 0) & (at < size)


@triton.jit
def load_input(
    x: tensor,
    problem: constexpr,
    image: tensor,
    channel: tensor,
    row: tensor,
    column: tensor,
    wanted: tensor,
) -> tensor:
    """Padding reads as zero."""
    inside = is_within(row, problem.rows.size) & is_within(column, problem.columns.size)
    return tl.load(x + input_offset(problem, image, channel, row, column), wanted & inside, 0.0)


@triton.jit
def store_output(
    sums: tensor,
    target: tensor,
    bias: tensor | None,
    problem: constexpr,
    filters: tensor,
    wanted: tensor,
) -> None:
    """The epilogue: adds the bias, applies the activation, and stores at the `target` pointers."""
    if bias is not None:
        sums += tl.load(bias + filters, filters < problem.filters, 0.0).to(tl.float32)
    tl.store(target, activated(sums, problem).to(target.dtype.element_ty), wanted)
