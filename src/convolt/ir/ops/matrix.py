"""Matrix products. Those of floats are convolutions, so there is no second pool of threads."""

import math
from typing import ClassVar

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype
from convolt.ir.ops.convolution import Conv, Linear
from convolt.ir.ops.views import Broadcast, Squeeze, Unsqueeze, reshape, transpose


class MatMul(Op):
    """`np.matmul` for integers and for empty matrices. Both inputs have at least two axes."""

    broadcasts: ClassVar[bool] = True

    def infer(self, *inputs: Node) -> TensorType:
        a, b = (x.sizes for x in inputs)
        if a[-1] != b[-2]:
            raise ShapeError(f"shapes {a} and {b} cannot be multiplied as matrices")
        batch = shapes.broadcast(a[:-2], b[:-2]) or ()
        return common_dtype("matmul", "iuf", *inputs), (*batch, a[-2], b[-1])

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        a, b = inputs
        if index == 0:
            return matmul(grad, matrix_transpose(b))
        return matmul(matrix_transpose(a), grad)

    def compute(self, out: Array, a: Array, b: Array) -> None:
        np.matmul(a, b, out=out)


def matrix_transpose(x: Node) -> Node:
    """`x` with its last two axes exchanged."""
    return transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def matmul(a: Node, b: Node) -> Node:
    """As `np.matmul`. Unless `b` is one matrix of floats, it needs all sizes."""
    if b.rank == 2 and b.dtype.kind == "f":
        return Linear().of(a, transpose(b, (1, 0)))
    if a.rank == 0 or b.rank == 0:
        raise ShapeError("a scalar cannot be multiplied as a matrix")
    if b.rank == 1:
        return Squeeze((-1,))(matmul(a, Unsqueeze((1,))(b)))
    if a.rank == 1:
        return Squeeze((-2,))(matmul(Unsqueeze((0,))(a), b))
    plain = MatMul()(a, b)
    *batch, rows, columns = plain.sizes
    count, depth = math.prod(batch), a.size(-1)
    if a.dtype.kind != "f" or 0 in (*plain.sizes, depth) or plain.value is not None:
        return plain
    # Each pair of matrices is one group of a 1x1 convolution over a row of pixels.
    a, b = (_as_stack(x, batch) for x in (a, b))
    pixels = reshape(transpose(a, (1, 0, 2)), (1, 1, rows, count * depth))
    weight = reshape(transpose(b, (0, 2, 1)), (count * columns, depth, 1, 1))
    products = Conv(groups=count).of(transpose(pixels, (0, 3, 1, 2)), weight)
    return reshape(transpose(reshape(products, (count, columns, rows)), (0, 2, 1)), plain.sizes)


def _as_stack(x: Node, batch: list[int]) -> Node:
    """The matrices of `x`, broadcast to this batch, along one axis."""
    if list(x.sizes[:-2]) != batch:
        x = Broadcast((*batch, 1, 1))(x)
    return reshape(x, (math.prod(batch), *x.sizes[-2:]))
