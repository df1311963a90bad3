"""Tables of what each output reads along one axis. Pooling and resizing differ only in them."""

from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError

# A table is a list for a moment on its way to the native core, at about a hundred bytes a tap.
_MAX_TAPS = 1 << 22


def check_taps(outputs: int, taps: int) -> None:
    """Raises ShapeError if a table of so many outputs, with so many taps each, is too large."""
    if outputs * taps > _MAX_TAPS:
        raise ShapeError(
            f"one axis has {outputs:,} outputs of {taps:,} taps, expected at most {_MAX_TAPS:,} "
            "taps in all"
        )


class Taps(NamedTuple):
    """The inputs that each output reads along one axis. Both arrays are (outputs, taps)."""

    indices: Array
    weights: Array
    """A tap of weight zero is never read, so its index may lie outside the input."""

    @classmethod
    def identity(cls, size: int) -> "Taps":
        """The table that leaves an axis of this size as it is."""
        return cls(np.arange(size)[:, None], np.ones((size, 1)))

    def transposed(self, size: int) -> "Taps":
        """The table of the gradient: for each of `size` inputs, the outputs that read it."""
        outputs, taps = np.nonzero(self.weights)
        by_input = np.argsort(self.indices[outputs, taps], kind="stable")
        outputs, taps = outputs[by_input], taps[by_input]
        inputs = self.indices[outputs, taps]
        columns = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        shape = size, columns.max(initial=0) + 1
        indices, weights = np.zeros(shape, int), np.zeros(shape)
        indices[inputs, columns] = outputs
        weights[inputs, columns] = self.weights[outputs, taps]
        return Taps(indices, weights)
