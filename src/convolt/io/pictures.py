"""A picture in memory, whatever file it came from."""

from typing import Any, NamedTuple

import numpy as np

from convolt.arrays import Array

# The weights of red, green and blue in gray, from ITU-R BT.601, as Pillow has them.
_LUMA = 0.299, 0.587, 0.114
# What makes a picture upright, by its orientation in EXIF and TIFF: whether to exchange the rows
# and the columns, and then which axes to reverse.
_TURNS = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


class Picture(NamedTuple):
    color: Array
    """(height, width, 1 or 3), upright, as uint8, uint16 or float32.

    A page of a TIFF file may have any dtype and any number of channels, until it is `narrowed`.
    """
    alpha: Array | None
    """(height, width), in the dtype of the color."""
    metadata: dict[str, Any]
    """The color profile, the resolution and so on, to be written back."""

    @property
    def white(self) -> float:
        return 1.0 if self.color.dtype.kind == "f" else float(np.iinfo(self.color.dtype).max)

    @property
    def is_transparent(self) -> bool:
        return self.alpha is not None and self.alpha.min() < self.white

    def planes(self, channels: int) -> Array:
        """The color as (1 or 3, height, width), in float32 from 0 to 1."""
        planes: Array = np.divide(
            np.moveaxis(self.color, 2, 0), self.white, dtype=np.float32, order="C"
        )
        if channels < len(planes):
            return np.einsum("c,chw->hw", np.array(_LUMA, np.float32), planes)[None]  # type: ignore[no-any-return]
        return planes if channels == len(planes) else planes.repeat(channels, 0)

    def narrowed(self) -> "Picture":
        """The picture with the channels and the dtypes that formats other than TIFF have."""
        color = self.color[..., : 3 if self.color.shape[2] >= 3 else 1]
        if color.dtype in (np.uint8, np.uint16, np.float32):
            return self._replace(color=color)
        fits = color.dtype.kind != "f" and color.min() >= 0 and color.max() <= 0xFFFF
        return Picture(color.astype(np.uint16 if fits else np.float32), None, self.metadata)

    def in_bytes(self) -> "Picture":
        """The picture with 8 bits for each channel."""

        def scaled(values: Array) -> Array:
            levels: Array = np.rint(values * np.float32(255 / self.white))
            return levels.clip(0, 255).astype(np.uint8)

        return Picture(
            scaled(self.color), None if self.alpha is None else scaled(self.alpha), self.metadata
        )

    def turned(self, orientation: object) -> "Picture":
        """The upright picture. An orientation that means nothing is ignored."""
        if not isinstance(orientation, int) or orientation not in _TURNS:
            return self
        exchanges, axes = _TURNS[orientation]
        color, alpha = (
            None if one is None else np.flip(one.swapaxes(0, 1) if exchanges else one, axes)
            for one in (self.color, self.alpha)
        )
        assert color is not None
        return Picture(color, alpha, self.metadata)
