"""Draws labelled boxes on a picture."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from convolt.cli.terminal import printable
from convolt.darknet import Detection
from convolt.io.pictures import Picture

# With this step in hue, classes with neighbouring numbers look least alike.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def corners(detection: Detection, picture: Picture) -> list[int]:
    """Left, top, right and bottom in pixels, inside the picture."""
    (x, y, w, h), (height, width, _) = detection.box, picture.color.shape
    shares = np.nan_to_num([x - w / 2, y - h / 2, x + w / 2, y + h / 2]).clip(0, 1)
    return [
        round(share * size)
        for share, size in zip(shares.tolist(), [width, height] * 2, strict=True)
    ]


def read_font(path: Path) -> ImageFont.FreeTypeFont:
    try:
        # Not `truetype`, which turns to a system font of the same name if this file is bad.
        return ImageFont.FreeTypeFont(path)
    except OSError as error:
        raise ValueError(f"--font {path} is not a TrueType or OpenType font: {error}") from error


def with_boxes(
    picture: Picture,
    detections: Sequence[Detection],
    names: Sequence[str],
    typeface: ImageFont.FreeTypeFont | None,
) -> Picture:
    pixels = np.rint(np.moveaxis(picture.planes(3), 0, 2).clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(pixels)
    pen, size = ImageDraw.Draw(image), max(max(image.size) // 45, 11)
    font = typeface.font_variant(size=size) if typeface else ImageFont.load_default(size)
    for one in reversed(detections):  # the likeliest on top
        color = tuple(
            round(255 * part)
            for part in colorsys.hsv_to_rgb(one.class_id * _GOLDEN_RATIO % 1, 0.7, 1)
        )
        left, top, right, bottom = corners(one, picture)
        pen.rectangle((left, top, right, bottom), outline=color, width=max(size // 6, 1))
        text = f" {printable(names[one.class_id])} {one.prob:.0%} "
        width, height = pen.textlength(text, font), size * 1.3
        left, top = max(min(left, int(image.width - width)), 0), max(int(top - height), 0)
        pen.rectangle((left, top, left + width, top + height), fill=color)
        pen.text((left, top), text, "black", font)
    # A gray picture's profile does not describe the colors.
    metadata = picture.metadata if picture.color.shape[2] == 3 else {}
    alpha = None if picture.alpha is None else picture.in_bytes().alpha
    return Picture(np.asarray(image), alpha, metadata)
