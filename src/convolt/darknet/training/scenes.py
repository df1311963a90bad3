"""Darknet's random changes to a picture for a detector, which move its boxes too.

A *placement* is the left, top, right and bottom of a whole picture, in pixels of the network's
input. It may reach outside, and its right lies left of its left if it is mirrored.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from convolt.arrays import Array, Pair
from convolt.darknet.network import Network
from convolt.darknet.resizing import resized
from convolt.darknet.training.augmentation import Coloring, Generator, random_factor
from convolt.darknet.training.examples import BoxedPictures
from convolt.errors import error_context

PICTURES_PER_MOSAIC = 4
_GRAY = "#808080"  # as around a letterboxed picture
_UPDATES_PER_SIZE = 10
# So many at the end have the cfg's own size, which leaves batch norm its statistics for that.
_LAST_UPDATES = 100
_USUAL_RANGE = 1.4  # of random=1
_LEAST_PIECE = 0.2  # of a mosaic's side
# A smaller part of an object is no longer marked, since nothing could recognise it.
_LEAST_VISIBLE = 0.1


class Scenes:
    """Makes training images as a cfg asks. The options of its last [yolo] layer count."""

    def __init__(self, network: Network, pictures: BoxedPictures) -> None:
        net, head = network.section, network.heads[-1].section
        self._network, self._pictures, self._coloring = network, pictures, Coloring.of(net)
        self._flips, self._has_mosaics = net.flag("flip", default=True), net.flag("mosaic")
        self._jitter, self._resize = abs(head.real("jitter", 0.2)), head.real("resize", 1, above=0)
        if self._jitter >= 0.5:
            raise ValueError(f"{head.about('jitter')}, expected less than 0.5")
        spread = abs(head.real("random", 0))
        self._spread = _USUAL_RANGE if spread == 1 else spread
        self._size_step = net.whole("resize_step", 32, minimum=1)
        most = max(1, *map(len, pictures.boxes))
        self.max_boxes = most * (PICTURES_PER_MOSAIC if self._has_mosaics else 1)
        if self._spread:  # so that a size which the layers cannot take does not end the run later
            factors = np.geomspace(1 / self._spread, self._spread, 200)
            for size in {self._scaled_size(factor) for factor in factors}:
                with error_context(head.about("random")):
                    resized(network.layers, (network.c, *size), network.algorithm)

    def size_at(self, update: int) -> Pair:
        """The height and width of the images for an update."""
        network = self._network
        is_near_end = 0 < network.max_batches <= update + _LAST_UPDATES
        if not self._spread or is_near_end:
            return network.h, network.w
        random = np.random.default_rng([network.seed, update // _UPDATES_PER_SIZE, 3])
        return self._scaled_size(random_factor(self._spread, random))

    def _scaled_size(self, factor: float) -> Pair:
        network, step = self._network, self._size_step
        height, width = (round(side * factor / step + 1) * step for side in (network.h, network.w))
        return height, width

    def draw(self, indices: Sequence[int], random: Generator, image: Array) -> Array:
        """Fills the planes of `image` from the first picture, or from all as a mosaic.

        Returns:
            The rows of centre, size and class of the boxes in it.
        """
        channels, *sides = image.shape
        size = np.array(sides[::-1])
        is_mosaic = self._has_mosaics and random.integers(2)
        cut = np.rint(random.uniform(_LEAST_PIECE, 1 - _LEAST_PIECE, 2) * size).astype(int)
        canvas, boxes = Image.new("RGB" if channels == 3 else "L", tuple(size.tolist())), []
        for number, index in enumerate(indices if is_mosaic else indices[:1]):
            picture = self._pictures.in_bytes(index)
            placement, piece = self._placement(picture.size, size, random), np.array([(0, 0), size])
            if is_mosaic:
                is_after_cut = np.array(divmod(number, 2), bool)
                piece = np.where(is_after_cut, [cut, size], [(0, 0), cut])
                # The corner of what the input would have shown of it meets the cut.
                shown = np.sort(placement, 0).clip(0, size)
                placement += cut - np.where(is_after_cut, *shown)
            _paste(picture, placement, piece, canvas)
            boxes.append(_moved(self._pictures.boxes[index], placement, piece, size))
        pixels = np.moveaxis(np.atleast_3d(np.asarray(canvas)), 2, 0)
        planes = np.divide(pixels, 255, dtype=np.float32, order="C")
        self._coloring(planes, random).clip(0, 1, image)
        return np.concatenate(boxes)

    def _placement(self, picture_size: Pair, size: Array, random: Generator) -> Array:
        """Each edge of the input moves into the picture, or out of it, by a share of its side."""
        margins = random.uniform(-self._jitter, self._jitter, (2, 2))
        widest = max(self._resize, 1 / self._resize)
        narrowest = 1 / widest if self._resize >= 1 else 1
        margins += random.uniform((1 - widest) / 2, (1 - narrowest) / 2, (2, 1))
        if self._network.letter_box:
            shares = np.array(picture_size) / size
            margins -= (shares.max() / shares - 1) / 2
        shown = np.maximum(1 - margins.sum(0), _LEAST_VISIBLE)
        placement: Array = (np.array([[0], [1]]) - margins[0]) / shown * size
        if self._flips and random.integers(2):
            placement[:, 0] = size[0] - placement[:, 0]
        return placement


def _paste(picture: Image.Image, placement: Array, piece: Array, canvas: Image.Image) -> None:
    """Bilinear and without smoothing, as a picture is fitted for detection."""
    steps = picture.size / (placement[1] - placement[0])
    left, top = (piece[0] - placement[0]) * steps
    mapping = steps[0], 0, left, 0, steps[1], top
    size = tuple((piece[1] - piece[0]).tolist())
    warp = Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR
    canvas.paste(picture.transform(size, *warp, fillcolor=_GRAY), tuple(piece[0].tolist()))


def _moved(boxes: Array, placement: Array, piece: Array, size: Array) -> Array:
    """What the piece shows of a picture's boxes, as shares of the input."""
    corners = boxes[:, :2] + np.array([-0.5, 0.5])[:, None, None] * boxes[:, 2:4]
    whole = np.sort(placement[0] + corners.clip(0, 1) * (placement[1] - placement[0]), 0)
    low, high = whole.clip(*piece)
    sides = high - low
    is_visible = sides.prod(1) >= _LEAST_VISIBLE * (whole[1] - whole[0]).prod(1)
    rows = np.hstack([(low + high) / 2 / size, sides / size, boxes[:, 4:]])
    kept: Array = rows[is_visible & (sides >= 1).all(1)]
    return kept
