"""How the band kernel's matrices are stored.

Each column of a band matrix is the same row of taps between zeros, one element further down. So
eight shifted copies of that row hold every column at an address that wide loads can read.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from convolt.arrays import Shape
from convolt.backends.cuda.problem import PLAIN, Layout
from convolt.backends.cuda.tiles import WIDEST_LOAD, Tile, blocks
from convolt.ir.geometry import Dimension

SHIFTS = WIDEST_LOAD


@dataclass(frozen=True)
class Band:
    start: int
    """The first input column that a tile reads, from its first output column."""
    chunks: int
    """The steps that a tile takes along an input row."""
    lead: int
    """The zeros before the taps, in the last copy. Each earlier copy has one more."""
    length: int
    """Of each copy."""

    @classmethod
    def of(cls, columns: Dimension, tile: Tile) -> "Band":
        start = -columns.before // WIDEST_LOAD * WIDEST_LOAD
        chunks = blocks(tile.pixels + columns.taps - 1 - columns.before - start, tile.terms)
        # A tile that spans the image can skip the padding, if every tap stays in the matrix:
        # an infinite one must still be noticed.
        image_chunks = blocks(columns.size, tile.terms)
        spans_image = columns.outputs <= tile.pixels
        keeps_first_tap = 0 <= columns.before < tile.pixels
        keeps_last_tap = columns.taps - columns.before <= image_chunks * tile.terms
        if spans_image and keeps_first_tap and keeps_last_tap:
            start, chunks = 0, image_chunks
        lead = tile.pixels - start - columns.before
        return cls(start, chunks, lead, tile.pixels + chunks * tile.terms)

    def layout(self, weight_shape: Shape) -> Layout:
        """Of what `pack` gives, with the copies of a row of taps joined."""
        return Layout.dense((*weight_shape[:3], SHIFTS * self.length), PLAIN)

    def pack(self, weight: Tensor) -> Tensor:
        trailing = self.length - self.lead - weight.size(3)
        padded = functional.pad(weight, (self.lead + SHIFTS - 1, trailing))
        return padded.unfold(3, self.length, 1).contiguous()
