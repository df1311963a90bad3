"""A detector's mean average precision as it learns, and the weights that have scored best."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from convolt.darknet.network import Network
from convolt.darknet.training.datasets import DataSet
from convolt.darknet.training.examples import BoxedPictures
from convolt.io.picture_files import read_picture
from convolt.train.data import read_ahead
from convolt.train.ranks import Ranks
from convolt.vision.scores import LEAST_PROBABILITY, matched, scored

# As in Darknet. Scoring then takes about a hundredth of the time.
_EPOCHS_BETWEEN, _LEAST_STEPS_BETWEEN = 4, 100


class Score(NamedTuple):
    step: int
    map50: float
    map: float


def best_of(scores: Sequence[Score]) -> Score:
    """Of equal ones, the earliest. Both figures count, since the first may soon reach 1."""
    return max(scores, key=lambda one: one.map50 + one.map)


class Validation:
    """Scores the held-out pictures. All ranks must call it together.

    Args:
        scores: Those so far, to which it adds.
        every: The steps between two scores, or None for four epochs.
    """

    def __init__(
        self, network: Network, data: DataSet, ranks: Ranks, scores: list[Score], every: int | None
    ) -> None:
        self._network, self._data, self._ranks, self.scores = network, data, ranks, scores
        rounds = _EPOCHS_BETWEEN * len(data.learned) // network.batch // _LEAST_STEPS_BETWEEN
        self._every = every or max(rounds, 1) * _LEAST_STEPS_BETWEEN
        # Before that, nearly every prediction would be a detection.
        self._first_update = 0 if every else network.section.whole("burn_in", 0)

    def is_due(self, step: int) -> bool:
        return step % self._every == 0 and self._network.updates >= self._first_update

    def score(self, step: int, best_weights: Path) -> Score:
        """Also writes the weights, if they are the best so far."""
        network, pictures, held_out = self._network, self._data.examples, self._data.held_out
        assert isinstance(pictures, BoxedPictures)
        own = held_out[self._ranks.share(len(held_out))]
        read = read_ahead(read_picture, (pictures.paths[index] for index in own))
        found = network.detect_each(read, LEAST_PROBABILITY)
        matches = [matched(one, pictures.boxes[at]) for at, one in zip(own, found, strict=True)]
        everyone = (one for part in self._ranks.gathered(matches) for one in part)
        result = scored(everyone, network.heads[0].classes)
        self.scores.append(Score(step, result.map50, result.map))
        if self._ranks.rank == 0 and best_of(self.scores).step == step:
            network.save_weights(best_weights)
        return self.scores[-1]
