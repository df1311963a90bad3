"""What a [yolo] layer learns from boxes. A *prediction* is one anchor at one place of the grid.

It is NumPy, since all but the objectness concerns only the few predictions that meet a box.
"""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np

from convolt.arrays import Array, Pair
from convolt.darknet.cfg import Section
from convolt.darknet.layers.overlaps import KINDS, overlaps
from convolt.ir.node import Node, Op, TensorType
from convolt.vision.detection import intersection_over_union

# A prediction that overlaps a box is spared its penalty only if it is this sure of some class.
_LEAST_CLASS_SCORE = 0.25


class Rules(NamedTuple):
    """A section's options, under their own names."""

    iou_loss: str
    ignore_thresh: float
    iou_thresh: float
    iou_normalizer: float
    obj_normalizer: float
    cls_normalizer: float
    delta_normalizer: float
    max_delta: float
    label_smooth_eps: float
    objectness_smooth: bool

    @classmethod
    def of(cls, section: Section) -> Self:
        section.lack_in_training("focal_loss counters_per_class map embedding_layer")
        section.lack_in_training("truth_thresh", off=1)
        if section.text("iou_thresh_kind", "iou") != "iou":
            section.lack_in_training("iou_thresh_kind")
        has_limit = "max_delta" in section.options
        return cls(
            section.choice("iou_loss", "mse", ("mse", *KINDS)),
            section.real("ignore_thresh", 0.5),
            section.real("iou_thresh", 1),
            section.real("iou_normalizer", 0.75),
            section.real("obj_normalizer", 1),
            section.real("cls_normalizer", 1),
            section.real("delta_normalizer", 1),
            section.real("max_delta", 0, above=0) if has_limit else math.inf,
            section.real("label_smooth_eps", 0),
            section.flag("objectness_smooth"),
        )


class YoloLoss(Op):
    """Takes the layer's output and the truths, and gives each element's loss and then its delta.

    A truth is a row of centre, size and class. Rows without a size only fill the array.
    """

    rules: Rules
    anchors: tuple[tuple[float, float], ...]
    """Of all layers, as shares of the input's width and height."""
    mask: tuple[int, ...]
    new_coords: bool
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, (2, *(inputs[0].shape or ()))

    def differentiable(self, index: int) -> bool:
        return False

    @np.errstate(all="ignore")  # a diverged run shows in the cost
    def compute(self, out: Array, output: Array, truth: Array) -> None:
        def by_prediction(array: Array) -> Array:
            """A view as (images, anchors, rows, columns, values)."""
            split = array.reshape(len(array), len(self.mask), -1, *array.shape[2:])
            return np.moveaxis(split, 2, 4)

        out.fill(0)
        predictions, losses, deltas = map(by_prediction, (output, *out))
        truth = truth.reshape(len(truth), -1, 5)
        is_box = (truth[..., 2:4] != 0).any(2)
        _check_boxes(truth[is_box], predictions.shape[-1] - 5)

        objectness = self._background_deltas(predictions, truth, is_box)
        places, boxes = self._assigned(np.nonzero(is_box)[0], truth[is_box], output.shape[2:])
        if len(boxes):
            self._learn_boxes(predictions, places, boxes, losses, deltas, objectness)
        objectness *= self.rules.obj_normalizer
        losses[..., 4], deltas[..., 4] = objectness**2, objectness * self.rules.delta_normalizer

    def _boxes(self, values: Array, anchors: Array, corners: Array, grid: Pair) -> Array:
        """As shares of the input, given the column and the row of each in `corners`."""
        sides = 4 * values[..., 2:4] ** 2 if self.new_coords else np.exp(values[..., 2:4])
        centres = (corners + values[..., :2]) / np.array(grid[::-1], values.dtype)
        return np.concatenate([centres, sides * anchors], -1)

    def _background_deltas(self, predictions: Array, truth: Array, is_box: Array) -> Array:
        """Every objectness goes to zero, unless its prediction is close to a box anyway."""
        _, _, height, width, _ = predictions.shape
        anchors = np.array(self.anchors, np.float32)[list(self.mask), None, None]
        corners = np.moveaxis(np.indices((height, width), np.float32)[::-1], 0, 2)
        found = self._boxes(
            np.ascontiguousarray(predictions[..., :4]), anchors, corners, (height, width)
        )
        best = np.zeros(found.shape[:4], np.float32)
        for image in np.flatnonzero(is_box.any(1)):
            pairs = intersection_over_union(
                truth[image, is_box[image], :4], found[image].reshape(-1, 4)
            )
            best[image].flat = pairs.max(0)
        close = np.nonzero(best > self.rules.ignore_thresh)
        is_sure = (predictions[close][:, 5:] > _LEAST_CLASS_SCORE).any(1)
        spared = tuple(index[is_sure] for index in close)
        deltas = -predictions[..., 4]
        deltas[spared] = deltas[spared] + best[spared] if self.rules.objectness_smooth else 0
        return deltas

    def _assigned(
        self, images: Array, boxes: Array, grid: tuple[int, ...]
    ) -> tuple[tuple[Array, ...], Array]:
        """The indices of the predictions that must find a box, and that box for each.

        A box goes to the anchor of any layer whose shape fits best, and to all that fit well.
        """
        shapes = (
            np.pad(sides, ((0, 0), (2, 0))) for sides in (boxes[:, 2:4], np.array(self.anchors))
        )
        fits = intersection_over_union(*shapes)
        is_chosen = fits > self.rules.iou_thresh
        is_chosen[np.arange(len(boxes)), fits.argmax(1)] = True
        chosen, anchors = np.nonzero(is_chosen[:, list(self.mask)])
        sizes = np.array(grid[::-1], np.float32)
        columns, rows = np.minimum(boxes[chosen, :2] * sizes, sizes - 1).astype(int).T
        return (images[chosen], anchors, rows, columns), boxes[chosen].astype(float)

    def _learn_boxes(
        self,
        predictions: Array,
        places: tuple[Array, ...],
        boxes: Array,
        losses: Array,
        deltas: Array,
        objectness: Array,
    ) -> None:
        """Several boxes may share a prediction. It adds their deltas, and learns each class."""
        rules, shape = self.rules, predictions.shape
        box_losses, box_deltas = self._box_deltas(
            predictions[places].astype(float), places, boxes, shape[2:4]
        )
        flat, owners = np.unique(np.ravel_multi_index(places, shape[:4]), return_inverse=True)
        places = np.unravel_index(flat, shape[:4])
        values = predictions[places]
        own_losses, own = np.zeros((2, *values.shape))
        np.add.at(own[:, :4], owners, box_deltas)
        np.add.at(own_losses[:, :4], owners, box_losses)

        wanted = np.zeros_like(own[:, 5:])
        wanted[owners, boxes[:, 4].astype(int)] = 1
        wanted += rules.label_smooth_eps * (0.5 - wanted)
        own[:, 5:] = (wanted - values[:, 5:]) * rules.cls_normalizer
        own_losses[:, 5:] = own[:, 5:] ** 2
        if rules.iou_thresh < 1:
            own[:, :4] /= np.maximum((own[:, 5:] > 0).sum(1, keepdims=True), 1)
        losses[places], deltas[places] = own_losses, own * rules.delta_normalizer
        if not rules.objectness_smooth:
            objectness[places] = 1 - values[:, 4]

    def _box_deltas(
        self, values: Array, places: tuple[Array, ...], boxes: Array, grid: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """The losses and the deltas of centre and size."""
        rules, (_, own_anchors, rows, columns) = self.rules, places
        anchors = np.array(self.anchors)[np.array(self.mask)[own_anchors]]
        corners = np.stack([columns, rows], 1)
        if rules.iou_loss == "mse":
            ratios = boxes[:, 2:4] / anchors
            sides = np.sqrt(ratios / 4) if self.new_coords else np.log(ratios)
            wanted = np.hstack([boxes[:, :2] * grid[::-1] - corners, sides])
            small_first = 2 - boxes[:, 2:3] * boxes[:, 3:4]
            deltas = (wanted - values[:, :4]) * small_first * rules.iou_normalizer
            return deltas**2, deltas
        found = self._boxes(values, anchors, corners, (grid[0], grid[1]))
        overlap, slopes = overlaps(rules.iou_loss, found, boxes[:, :4])
        # These stand in for the chain rule in Darknet, and a cfg's rates are made for them.
        slopes[:, 2:] *= 2 if self.new_coords else 2 * np.exp(values[:, 2:4])
        deltas = np.nan_to_num(slopes * rules.iou_normalizer, posinf=0, neginf=0)
        losses = (1 - np.nan_to_num(overlap[:, None])) * rules.iou_normalizer / 4
        return losses, deltas.clip(-rules.max_delta, rules.max_delta)


def _check_boxes(boxes: Array, classes: int) -> None:
    is_inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] <= 1)).all(1)
    has_size = ((boxes[:, 2:4] > 0) & (boxes[:, 2:4] < np.inf)).all(1)
    if (wrong := boxes[~(is_inside & has_size & np.isin(boxes[:, 4], np.arange(classes)))]).size:
        raise ValueError(
            f"truth has the row {wrong[0].tolist()}, expected a centre from 0 to 1, a size, and a "
            f"class from 0 to {classes - 1}"
        )
