"""Darknet's random changes to a picture for a classifier."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from convolt.arrays import Array
from convolt.darknet.cfg import Section
from convolt.darknet.network import Network
from convolt.vision.colors import recolored
from convolt.vision.images import stretched

Generator = np.random.Generator


@dataclass(frozen=True)
class Coloring:
    hue: float
    saturation: float
    exposure: float

    @classmethod
    def of(cls, net: Section) -> "Coloring":
        factors = (net.real(key, 1, above=0) for key in ("saturation", "exposure"))
        return cls(abs(net.real("hue", 0)), *factors)

    def __call__(self, planes: Array, random: Generator) -> Array:
        turn = random.uniform(-self.hue, self.hue)
        factors = (random_factor(limit, random) for limit in (self.saturation, self.exposure))
        return recolored(planes, turn, *factors)


@dataclass(frozen=True)
class Augmentation:
    height: int
    width: int
    crops: tuple[int, int]
    flip: bool
    angle: float
    aspect: float
    coloring: Coloring

    @classmethod
    def of(cls, network: Network) -> "Augmentation":
        net = network.section
        least = net.whole("min_crop", network.w, minimum=1)
        crops = least, net.whole("max_crop", 2 * network.w, minimum=1)
        angle, aspect = abs(net.real("angle", 0)), net.real("aspect", 1, above=0)
        flip = net.flag("flip", default=True)
        return cls(
            network.h, network.w, (min(crops), max(crops)), flip, angle, aspect, Coloring.of(net)
        )

    def __call__(self, planes: Array, random: Generator) -> Array:
        square = self._square(planes, random)
        square = square[..., ::-1] if self.flip and random.integers(2) else square
        return stretched(self.coloring(square, random).clip(0, 1), self.height, self.width)

    def _square(self, planes: Array, random: Generator) -> Array:
        """From a random place of the picture, which is zoomed and turned about its centre."""
        side, sizes = max(self.height, self.width), np.array(planes.shape[:0:-1])
        if (self.angle, self.aspect) == (0, 1) and {*sizes, *self.crops} == {side}:
            return planes
        aspect = random_factor(self.aspect, random)
        zoom = random.integers(*self.crops, endpoint=True) / min(sizes[1], sizes[0] * aspect)
        zooms = np.array([zoom / aspect, zoom])
        shift = random.uniform(-1, 1, 2) * ((sizes * zooms - side) / 2).clip(0)
        angle = math.radians(random.uniform(-self.angle, self.angle))
        cosine, sine = math.cos(angle), math.sin(angle)
        matrix = np.array([[cosine, -sine], [sine, cosine]]) / zooms
        mapping = (
            np.column_stack([matrix, matrix @ (shift - side / 2) + sizes / 2]).ravel().tolist()
        )
        warp = (side, side), Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR
        return np.stack([np.asarray(Image.fromarray(plane).transform(*warp)) for plane in planes])


def random_factor(limit: float, random: Generator) -> float:
    """Between 1 and the limit, and inverted half the time."""
    share = random.uniform(-1, 1)
    return math.pow(1 + (limit - 1) * abs(share), math.copysign(1, share))
