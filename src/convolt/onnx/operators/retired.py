"""Experimental operators of early opsets, which ONNX dropped and ONNX Runtime still runs."""

from collections.abc import Sequence

from convolt.errors import ShapeError
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.views import Slice, along_axis, ensure_shape
from convolt.onnx.operators.registry import translates

translates("Affine")(lambda x, *, alpha=1.0, beta=0.0: x * alpha + beta)
translates("Scale")(lambda x, *, scale=1.0: x * scale)
translates("ScaledTanh")(lambda x, *, alpha=1.0, beta=1.0: apply("tanh", x * beta) * alpha)
translates("ParametricSoftplus")(
    lambda x, *, alpha=1.0, beta=1.0: apply("softplus", x * beta) * alpha
)


@translates("ImageScaler")
def _scale_image(x: Node, *, bias: Sequence[float] = (), scale: float = 1.0) -> Node:
    x = ensure_shape(x, (None, len(bias) or None, None, None))
    return x * scale + along_axis(constant(bias or [0], x.dtype), 1, 4)


@translates("Crop")
def _crop(x: Node, *, border: Sequence[int], scale: Sequence[int] = ()) -> Node:
    """The border is left, top, right and bottom. The scale is the result's height and width."""
    if len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise ValueError(f"border is {border} and scale is {scale}, expected 4 and 2 sizes")
    x = ensure_shape(x, (None,) * 4)
    for axis, start, margin in (2, border[1], border[3]), (3, border[0], border[2]):
        stop = start + scale[axis - 2] if scale else x.size(axis) - margin
        if not start <= stop <= x.size(axis):
            raise ShapeError(f"{start} to {stop} does not lie within axis {axis} of {x.shape}")
        x = Slice(axis, start, stop)(x)
    return x
