"""How the ranks share a batch."""

import itertools
import math
from typing import NamedTuple

from convolt.train.ranks import Ranks


class BatchShare(NamedTuple):
    """One rank's part of each batch."""

    ranks: Ranks
    pieces: list[range]
    """For each of its passes, the positions of the images in the batch."""
    fewest_images: int
    """The number of images in the smallest pass of any rank."""

    @classmethod
    def of(cls, batch: int, subdivisions: int, ranks: Ranks) -> "BatchShare":
        """Ranks take whole mini-batches, so that batch norm sees what the cfg says.

        Only with more ranks than subdivisions is each mini-batch cut into pieces.
        """
        count = subdivisions * math.ceil(ranks.size / subdivisions)
        cuts = (batch * index // count for index in range(count + 1))
        pieces = [range(start, stop) for start, stop in itertools.pairwise(cuts) if stop > start]
        return cls(ranks, pieces[ranks.share(len(pieces))], min(map(len, pieces)))

    @property
    def positions(self) -> list[int]:
        """The positions of all its images in the batch."""
        return [position for piece in self.pieces for position in piece]
