"""[yolo] and [region], the layers in which a detector ends."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array, Pair, real_array
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.losses import Loss
from convolt.darknet.layers.types import FLOAT, Given, Sizes, State
from convolt.darknet.layers.yolo_loss import Rules, YoloLoss
from convolt.errors import ShapeError
from convolt.ir.node import Node, check_size, constant
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import softmax
from convolt.ir.ops.views import indexed, reshape, split, transpose
from convolt.vision.grids import Grid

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

    image_size: Pair
    """The width and height of the network's input."""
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

    @property
    def grid(self) -> Grid:
        """How to read its output."""
        kind = "new_coords" if getattr(self, "new_coords", False) else str(self.type)
        return Grid(kind, [self.biases[2 * at : 2 * at + 2].tolist() for at in self.mask])

    def decode(self, output: Array, threshold: float, size: Pair) -> tuple[Array, Array]:
        """Does what `Grid.decode` does."""
        return self.grid.decode(output, threshold, size)


class Yolo(Head, Loss):
    _rules: Rules | None = None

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

    def check_training(self) -> None:
        self._rules = Rules.of(self.section)
        if not (self.biases > 0).all():
            raise ValueError(f"{self.section.about('anchors')}, expected sizes above 0")

    def compares_in(self, state: State) -> bool:
        return state.train

    def truth_rows(self, truth: Array, images: int) -> Array:
        boxes = real_array("truth", truth)
        if boxes.ndim != 3 or (len(boxes), boxes.shape[2]) != (images, 5):
            raise ShapeError(
                f"{self.section.about()} takes ({images}, boxes, 5), with rows of centre, size and "
                f"class, but truth has shape {boxes.shape}"
            )
        return np.ascontiguousarray(boxes, FLOAT).reshape(images, 5 * boxes.shape[1])

    def compare(self, y: Node, truth: Node) -> tuple[Node, Node]:
        if self._rules is None:
            self.check_training()
        assert self._rules is not None
        pairs = self.biases[: len(self.biases) // 2 * 2].reshape(-1, 2) / self.image_size
        anchors = tuple((width, height) for width, height in pairs.tolist())
        both = YoloLoss(self._rules, anchors, tuple(self.mask), self.new_coords)(y, truth)
        return indexed(both, [0]), indexed(both, [1])

    def deltas(
        self, y: Node, delta: Node, xs: Sequence[Node], inputs: Sequence[Node]
    ) -> list[Node | None]:
        """The delta is that of the input already."""
        return [delta]


class Region(Head):
    """Its output has its input's shape, but lies in memory as (h, w, anchors, 5 + classes)."""

    can_train = False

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
