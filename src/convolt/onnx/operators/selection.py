"""The operators that pick elements by their values, so that only a run knows how many."""

import numpy as np

from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops.dynamic import NonMaxSuppression, NonZero, Unique
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.views import Squeeze, ensure_shape, reshape
from convolt.onnx.operators.registry import translates

translates("NonZero")(lambda x: NonZero()(x))


@translates("Compress")
def _compress(x: Node, condition: Node, *, axis: int | None = None) -> Node:
    common_dtype("the condition", "b", condition)
    chosen = Squeeze((0,))(NonZero()(ensure_shape(condition, (None,))))
    return Gather(axis or 0)(reshape(x, (-1,)) if axis is None else x, chosen)


@translates("Unique")
def _unique(x: Node, *, axis: int | None = None, sorted: int = 1) -> list[Node]:
    return Unique(axis, bool(sorted)).of(x)


@translates("NonMaxSuppression")
def _suppress(
    boxes: Node,
    scores: Node,
    max_output_boxes_per_class: Node | None = None,
    iou_threshold: Node | None = None,
    score_threshold: Node | None = None,
    *,
    center_point_box: int = 0,
) -> Node:
    limits = [max_output_boxes_per_class or constant(0), iou_threshold or constant(0.0)]
    if score_threshold is not None:
        limits.append(cast(score_threshold, np.float64))
    return NonMaxSuppression(bool(center_point_box))(widened(boxes), widened(scores), *limits)
