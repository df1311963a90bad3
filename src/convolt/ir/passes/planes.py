"""The kernels slide windows over planes. This makes images of signals and of pooled volumes."""

from collections.abc import Container
from dataclasses import replace

from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.ir.ops.pooling import MaxPoolGradient, Pool
from convolt.ir.ops.resizing import over_volumes
from convolt.ir.ops.views import Squeeze, Unsqueeze
from convolt.ir.windows import Window, with_rows

_WINDOWED = Conv, ConvTranspose, WeightGradient, Pool, MaxPoolGradient


def has_other_rank(node: Node) -> bool:
    """Whether the node slides a window of a rank that has no lowering."""
    if not isinstance(node.op, _WINDOWED):
        return False
    return node.rank not in ((4,) if isinstance(node.op, Pool | MaxPoolGradient) else (4, 5))


def to_planar_window(node: Node, _shared: Container[Node]) -> Node | None:
    """A rule that gives each convolution and pooling a window of two axes."""
    op = node.op
    if not has_other_rank(node):
        return None
    if node.rank == 5 and isinstance(op, Pool):
        planes, depth = _part(op, slice(1, None)), _planar_pool(_part(op, slice(1)))
        return over_volumes(node.inputs[0], planes, depth)
    if node.rank != 3:
        raise ValueError(f"it is {node.rank - 2}-D, which {op.name} does not support")
    if isinstance(op, Pool):
        op = _planar_pool(op)
    elif isinstance(op, MaxPoolGradient):
        op = MaxPoolGradient(_planar_pool(op.pool))
    elif isinstance(op, Conv | ConvTranspose | WeightGradient):
        op = replace(op, window=with_rows(op.window))
    images = (Unsqueeze((2,))(x) if x.rank == 3 else x for x in node.inputs)
    return Squeeze((2,))(op(*images))


def _part(pool: Pool, axes: slice) -> Pool:
    """The pooling along some of the spatial axes."""
    stride, padding, dilation = pool.window
    window = Window(
        stride[axes], padding if isinstance(padding, str) else padding[axes], dilation[axes]
    )
    return replace(pool, size=pool.size[axes], window=window)


def _planar_pool(pool: Pool) -> Pool:
    return replace(pool, size=(1, *pool.size), window=with_rows(pool.window))
