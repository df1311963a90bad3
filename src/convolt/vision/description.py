"""What an exported Darknet network says of itself, in its metadata."""

import json
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from convolt.vision.grids import KINDS, Grid
from convolt.vision.images import FITTINGS

_KEY, _VERSION = "darknet", 1


class Description(NamedTuple):
    fitting: str
    grids: list[Grid]
    """One for each output. A classifier has none, and nor has a detector that decodes its boxes."""
    distance_power: float | None

    def metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps({"version": _VERSION, **self._asdict()})}

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> Self | None:
        """None for any other model.

        Raises:
            ValueError: It is damaged, or of another version.
        """
        if _KEY not in metadata:
            return None
        try:
            stored = json.loads(metadata[_KEY])
            version, power = stored["version"], stored["distance_power"]
            grids = [
                Grid(kind, np.array(anchors, float).reshape(-1, 2).tolist())
                for kind, anchors in stored["grids"]
            ]
            found = cls(stored["fitting"], grids, None if power is None else float(power))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise ValueError(f"its metadata {_KEY!r} is damaged") from None
        is_known = found.fitting in FITTINGS and all(
            one.kind in KINDS and one.anchors for one in grids
        )
        if version != _VERSION or not is_known:
            raise ValueError(f"its metadata {_KEY!r} is not of version {_VERSION}")
        return found
