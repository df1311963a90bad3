"""Moving blocks of pixels into the channels or the batch, and back."""

import math
from collections.abc import Sequence
from typing import Any

from convolt.errors import ShapeError
from convolt.ir.node import Node, constant
from convolt.ir.ops import views
from convolt.ir.ops.joining import Pad
from convolt.tf1.building import known_integers
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import Tensor, add_op, convert, convert_integers

__all__ = ["batch_to_space_nd", "depth_to_space", "space_to_batch_nd", "space_to_depth"]


def _check_block_arguments(op_type: str, block_size: int, data_format: str) -> None:
    if data_format != "NHWC" or block_size < 2:
        raise ValueError(f"{op_type} takes only NHWC, and a block of at least 2")


def _exchange_blocks(x: Node, split: Sequence[int], joined: Sequence[int]) -> Node:
    """Splits an image into six axes, exchanges the middle two, and joins them again."""
    return views.reshape(views.transpose(views.reshape(x, split), (0, 1, 3, 2, 4, 5)), joined)


def depth_to_space(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    _check_block_arguments("DepthToSpace", block_size, data_format)
    x, block = convert(input), block_size
    images, height, width, channels = x.shape.with_rank(4)
    if channels % block**2:
        raise ShapeError(f"shape {x.shape} does not divide into blocks of {block}")

    def build(node: Node) -> Node:
        n, h, w, c = node.sizes
        split = n, h, w, block, block, c // block**2
        return _exchange_blocks(node, split, (n, h * block, w * block, -1))

    result = TensorShape([images, height * block, width * block, channels // block**2])
    return add_op("DepthToSpace", name, build, [x], result.sizes)


def space_to_depth(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    _check_block_arguments("SpaceToDepth", block_size, data_format)
    x, block = convert(input), block_size
    images, height, width, channels = x.shape.with_rank(4)
    if height % block or width % block:
        raise ShapeError(f"shape {x.shape} does not divide into blocks of {block}")

    def build(node: Node) -> Node:
        n, h, w, c = node.sizes
        split = n, h // block, block, w // block, block, c
        return _exchange_blocks(node, split, (n, h // block, w // block, -1))

    result = TensorShape([images, height // block, width // block, channels * block**2])
    return add_op("SpaceToDepth", name, build, [x], result.sizes)


def _add_batch_op(op_type: str, name: str | None, move: Any, x: Any, *settings: Any) -> Tensor:
    """`move` takes a node, the block's sizes, and a pair of widths for each of them."""

    def build(x: Node, block_shape: Node, widths: Node) -> Node:
        block = known_integers(block_shape)
        pairs = views.ensure_shape(widths, (len(block), 2)).known().tolist()
        if min(block, default=1) < 1 or len(block) >= x.rank:
            raise ShapeError(f"blocks of {block} do not fit shape {x.shape}")
        moved: Node = move(x, block, pairs)
        return moved

    x, (block, widths) = convert(x), (convert_integers("a size", one) for one in settings)
    shape, count = x.node.shape, block.shape.num_elements()
    if shape is not None:
        moved = len(shape) if count is None else 1 + count
        shape = (None,) * len(shape[:moved]) + shape[moved:]
    return add_op(op_type, name, build, [x, block, widths], shape)


def _to_batch(x: Node, block: list[int], paddings: list[list[int]]) -> Node:
    count = len(block)
    widths = (0, 0), *((a, b) for a, b in paddings), *[(0, 0)] * (x.rank - 1 - count)
    x = Pad(widths)(x, constant(0, x.dtype))
    images, sizes, rest = x.size(0), x.sizes[1 : 1 + count], x.sizes[1 + count :]
    pairs = [(size // step, step) for size, step in zip(sizes, block, strict=True)]
    split = views.reshape(x, [images, *(n for pair in pairs for n in pair), *rest])
    end = 1 + 2 * count
    order = *range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)
    joined = images * math.prod(block), *(size for size, _ in pairs), *rest
    return views.reshape(views.transpose(split, order), joined)


def _from_batch(x: Node, block: list[int], crops: list[list[int]]) -> Node:
    count = len(block)
    images, sizes, rest = x.size(0) // math.prod(block), x.sizes[1:][:count], x.sizes[1 + count :]
    split = views.reshape(x, [*block, images, *sizes, *rest])
    pairs = (axis for at in range(count) for axis in (count + 1 + at, at))
    order = count, *pairs, *range(1 + 2 * count, split.rank)
    grown = [size * step for size, step in zip(sizes, block, strict=True)]
    x = views.reshape(views.transpose(split, order), [images, *grown, *rest])
    return views.indexed(x, [slice(None), *(slice(a, -b or None) for a, b in crops)])


def space_to_batch_nd(
    input: Any, block_shape: Any, paddings: Any, name: str | None = None
) -> Tensor:
    return _add_batch_op("SpaceToBatchND", name, _to_batch, input, block_shape, paddings)


def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    return _add_batch_op("BatchToSpaceND", name, _from_batch, input, block_shape, crops)
