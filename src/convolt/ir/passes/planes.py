"""The kernels slide windows over planes. This turns a signal into an image of one row."""

from collections.abc import Container
from dataclasses import replace

from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.ir.ops.pooling import MaxPoolGradient, Pool
from convolt.ir.ops.views import Squeeze, Unsqueeze
from convolt.ir.windows import Window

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
    if node.rank != 3:
        raise ValueError(
            f"it is {node.rank - 2}-D, but a convolution has up to three axes, and pooling two"
        )
    if isinstance(op, Pool):
        op = _planar_pool(op)
    elif isinstance(op, MaxPoolGradient):
        op = MaxPoolGradient(_planar_pool(op.pool))
    elif isinstance(op, Conv | ConvTranspose | WeightGradient):
        op = replace(op, window=_with_rows(op.window))
    images = (Unsqueeze((2,))(x) if x.rank == 3 else x for x in node.inputs)
    return Squeeze((2,))(op(*images))


def _planar_pool(pool: Pool) -> Pool:
    return replace(pool, size=(1, *pool.size), window=_with_rows(pool.window))


def _with_rows(window: Window) -> Window:
    stride, padding, dilation = window
    if not isinstance(padding, str):
        padding = (0, 0), *padding
    return Window((1, *stride), padding, (1, *dilation))
