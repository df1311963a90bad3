"""What all kernels share: finding cells, and storing results. Indices broadcast together.

Triton 3.6 passes on a constant's field only if it is a number, and not inside a tuple. So these
take the whole problem.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from convolt.gpu.kernels.activations import activated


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
def weight_offset(
    problem: constexpr, filters: tensor, channel: tensor, row: tensor, column: tensor
) -> tensor:
    step: constexpr = problem.weight
    return filters * step.image + channel * step.channel + row * step.row + column * step.column


@triton.jit
def output_offset(
    problem: constexpr, image: tensor, filters: tensor, row: tensor, column: tensor
) -> tensor:
    step: constexpr = problem.y
    return image * step.image + filters * step.channel + row * step.row + column * step.column


@triton.jit
def place(pixel: tensor, problem: constexpr) -> tuple[tensor, tensor, tensor]:
    """The image, row and column of an output, when all are counted through."""
    line = pixel // problem.columns.outputs
    return (
        line // problem.rows.outputs,
        line % problem.rows.outputs,
        pixel % problem.columns.outputs,
    )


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
    inside = (
        (row >= 0) & (row < problem.rows.size) & (column >= 0) & (column < problem.columns.size)
    )
    step: constexpr = problem.x
    offset = image * step.image + channel * step.channel + row * step.row + column * step.column
    return tl.load(x + offset, wanted & inside, 0.0)


@triton.jit
def store_output(
    sums: tensor,
    y: tensor,
    bias: tensor | None,
    problem: constexpr,
    image: tensor,
    filters: tensor,
    row: tensor,
    column: tensor,
    wanted: tensor,
) -> None:
    if bias is not None:
        sums += tl.load(bias + filters, filters < problem.filters, 0.0).to(tl.float32)
    values = activated(sums, problem).to(y.dtype.element_ty)
    tl.store(y + output_offset(problem, image, filters, row, column), values, wanted)
