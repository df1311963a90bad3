"""One update of a network, with the batch shared among ranks."""

import itertools

import numpy as np

from convolt.arrays import Array
from convolt.darknet.layers.layer import FLOAT, UPDATES
from convolt.darknet.network import Network
from convolt.errors import error_context
from convolt.ir.node import check_size
from convolt.train.ranks import Ranks, joined


class SharedSteps:
    """Ranks take whole mini-batches, so that batch norm sees what the cfg says. Only with more
    ranks than subdivisions is each one cut into pieces."""

    def __init__(self, network: Network, ranks: Ranks) -> None:
        self._network, self._ranks = network, ranks
        parts = network.subdivisions * -(-ranks.size // network.subdivisions)
        cuts = (network.batch * at // parts for at in range(parts + 1))
        pieces = list(filter(None, itertools.starmap(range, itertools.pairwise(cuts))))
        self.fewest_images = min(map(len, pieces))
        """In any rank's pass."""
        self._pieces = pieces[ranks.share(len(pieces))]
        self.slots = [slot for piece in self._pieces for slot in piece]
        """This rank's places in a batch."""
        with error_context(network.section.about("batch")):
            check_size(FLOAT, (len(self.slots), network.inputs + network.outputs))
            check_size(FLOAT, (self.fewest_images, sum(x.outputs for x in network.layers)))

        # The layers work in the very array that the ranks sum.
        owners = [layer for layer in network.layers if layer.owner is layer and layer.train]
        held = [(x, UPDATES[n]) for x in owners for n in x.parameter_sizes if n in UPDATES]
        self._update_cells = sum(layer.buffer(name).size for layer, name in held)
        held += [(x, n) for x in owners for n in x.parameter_sizes if n not in UPDATES]
        self._whole, (*views, self._news) = joined(
            [*(x.buffer(n).shape for x, n in held), (2,)], FLOAT
        )
        for (layer, name), view in zip(held, views, strict=True):
            view[...] = layer.buffer(name)
            layer.adopt(name, view)

    def step(self, x: Array, truth: Array, wants_to_stop: bool) -> tuple[float, bool]:
        """Takes the images in `slots`. It gives the cost per image, and whether any rank wants to
        stop."""
        network, cost = self._network, 0.0
        seen, size = network.seen, network.batch // network.subdivisions
        updates, statistics = np.split(self._whole, [self._update_cells])
        if self._ranks.rank:
            updates.fill(0)  # the first rank brings the momentum
        for piece in self._pieces:
            network.seen = seen + piece.start // size * size
            own = slice(piece.start - self.slots[0], piece.stop - self.slots[0])
            cost += network.accumulate(x[own], truth[own], piece.start % size)
        statistics *= len(self.slots) / network.batch
        self._news[:] = cost / network.batch, wants_to_stop
        self._ranks.sum(self._whole)
        network.seen = seen + network.batch
        network.update()
        return float(self._news[0]), bool(self._news[1])
