"""[yolo] and [region], and the boxes that their outputs stand for."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.types import FLOAT, Given, Sizes
from convolt.ir.node import Node, check_size, constant
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import softmax
from convolt.ir.ops.views import reshape, split, transpose

_FOR_TRAINING = """absolute bias_match beta1 class_scale cls_normalizer coord_scale
counters_per_class delta_normalizer focal_loss ignore_thresh iou_loss iou_normalizer iou_thresh
iou_thresh_kind jitter label_smooth_eps mask_scale max max_delta noobject_scale obj_normalizer
object_scale objectness_smooth random rescore resize show_details thresh truth_thresh
uc_normalizer"""
# For following objects through a video.
_FOR_TRACKING = """dets_for_show dets_for_track embedding_layer sim_thresh track_ciou_norm
track_history_size"""


class Head(Layer):
    """Its `biases` are the anchors' widths and heights."""

    can_train = False
    distance_power: float | None = None
    """With which the distance of two boxes lessens their overlap, in non-maximum suppression."""

    def _read_anchors(self, section: Section, mask: list[int] | None) -> None:
        section.accept(f"{_FOR_TRAINING} {_FOR_TRACKING}")
        self.classes, total = section.whole("classes", 20), section.whole("num", 1, minimum=1)
        self.n = total if mask is None else len(mask)
        if self.c != self.n * (5 + self.classes):
            raise ValueError(
                f"{section.about()} gets {self.c} channels, but {self.n} anchors of {self.classes} "
                f"classes need filters={self.n * (5 + self.classes)} in the layer before"
            )
        self.mask = list(range(total)) if mask is None else mask
        needed = 2 * max(self.mask) + 2
        if min(self.mask) < 0 or needed > 2 * total:
            raise ValueError(f"{section.about('mask')}, expected numbers below num={total}")
        anchors = section.reals("anchors", "")[: 2 * total]
        if anchors and len(anchors) < needed:
            raise ValueError(
                f"{section.about('anchors')} has {len(anchors)} numbers, expected {needed}"
            )
        check_size(FLOAT, (needed,))
        self.adopt("biases", np.array(anchors, FLOAT) if anchors else np.full(needed, 0.5, FLOAT))

    def decode(self, output: Array, threshold: float, size: tuple[int, int]) -> tuple[Array, Array]:
        """Relative boxes and the classes' probabilities, where an object is likely enough.

        `output` is one image's, and `size` is the network's width and height.
        """
        cells = self._cells(output)
        anchor, row, column = np.nonzero(cells[..., 4] > threshold)
        found = cells[anchor, row, column].astype(float)
        anchors = np.stack([self.biases[2 * np.array(self.mask)[anchor] + at] for at in (0, 1)], 1)
        with np.errstate(over="ignore"):
            offsets, sides = self._geometry(found, size)
        centres = (np.stack([column, row], 1) + offsets) / (self.w, self.h)
        return np.hstack([centres, sides * anchors]), found[:, 5:] * found[:, 4:5]

    def _cells(self, output: Array) -> Array:
        """As (anchors, h, w, 5 + classes)."""
        raise NotImplementedError

    def _geometry(self, found: Array, size: tuple[int, int]) -> tuple[Array, Array]:
        """Offsets in a grid cell, and the sides for an anchor of 1."""
        raise NotImplementedError


class Yolo(Head):
    def configure(self, section: Section, context: Context) -> Sizes:
        section.accept("map")  # only training reads it here
        self._read_anchors(section, section.wholes("mask", "") or None)
        self.scale_x_y, self.new_coords = section.real("scale_x_y", 1), section.flag("new_coords")
        powers = {
            "default": None,
            "greedynms": 0.6,
            "diounms": section.real("beta_nms", 0.6, above=0),
        }
        self.distance_power = powers[section.choice("nms_kind", "default", powers)]
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        def by_channel(centre: float, side: float, rest: float) -> Node:
            one = [centre] * 2 + [side] * 2 + [rest] * (1 + self.classes)
            return constant(np.reshape(one * self.n, (-1, 1, 1)), FLOAT)

        (x,), shifts = inputs, by_channel((1 - self.scale_x_y) / 2, 0, 0)
        if self.new_coords:
            return x * by_channel(self.scale_x_y, 1, 1) + shifts
        squashed = apply("sigmoid", x) * by_channel(self.scale_x_y, 0, 1) + shifts
        return squashed + apply("gate", x, by_channel(0, 1, 0))

    def _cells(self, output: Array) -> Array:
        return np.moveaxis(output.reshape(self.n, -1, self.h, self.w), 1, 3)

    def _geometry(self, found: Array, size: tuple[int, int]) -> tuple[Array, Array]:
        sides = 4 * found[:, 2:4] ** 2 if self.new_coords else np.exp(found[:, 2:4])
        return found[:, :2], sides / size


class Region(Head):
    """Its output has its input's shape, but lies in memory as (h, w, anchors, 5 + classes)."""

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("tree map classfix background")
        section.refuse("coords", off=4)
        section.accept("log sqrt")
        self._read_anchors(section, None)
        self.softmax = section.flag("softmax") and self.classes > 0
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        cells = reshape(transpose(inputs[0], (0, 2, 3, 1)), (-1, 5 + self.classes))
        box, objectness, classes = split(cells, 1, [4, 1, self.classes])
        classes = softmax(classes, [1]) if self.softmax else classes
        return reshape(Concat(1)(box, apply("sigmoid", objectness), classes), (-1, *self.out_shape))

    def _cells(self, output: Array) -> Array:
        return np.moveaxis(output.reshape(self.h, self.w, self.n, -1), 2, 0)

    def _geometry(self, found: Array, size: tuple[int, int]) -> tuple[Array, Array]:
        return 1 / (1 + np.exp(-found[:, :2])), np.exp(found[:, 2:4]) / (self.w, self.h)
