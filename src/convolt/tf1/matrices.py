"""The builder of TensorFlow's matrix product, and its static shape."""

from dataclasses import dataclass

from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import matrix
from convolt.tf1.tensor_shapes import TensorShape


@dataclass(frozen=True)
class MatrixProduct:
    """Multiplies the last two axes, and broadcasts the others."""

    transpose_a: bool = False
    transpose_b: bool = False

    def build(self, a: Node, b: Node) -> Node:
        return matrix.matmul(_factor(a, self.transpose_a), _factor(b, self.transpose_b))

    def shape(self, a: TensorShape, b: TensorShape) -> shapes.PartialShape:
        batch = shapes.broadcast(a[:-2].sizes, b[:-2].sizes)
        rows = a[-1] if self.transpose_a else a[-2]
        columns = b[-2] if self.transpose_b else b[-1]
        if batch is None and 2 in (a.ndims, b.ndims):
            batch = ()  # as in TensorFlow, which then takes both for matrices
        return None if batch is None else (*batch, rows.value, columns.value)


def _factor(x: Node, transposed: bool) -> Node:
    if x.rank < 2:
        raise ShapeError(f"an input has shape {shapes.describe(x.shape)}, expected a matrix")
    return matrix.matrix_transpose(x) if transposed else x
