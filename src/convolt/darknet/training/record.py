"""What a run is made from. Its checkpoint keeps this record, so that it resumes as the same run."""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import NUMBER, Section
from convolt.darknet.network import Network
from convolt.darknet.training.datasets import DataSet

RECORD = "run"
"""The checkpoint's array that holds the record, as the bytes of a JSON object."""
_VERSION = 1
_MAX_BATCHES = "max_batches in [net]"

Facts = dict[str, str]
"""Each value under the words that a message calls it by. None depends on where a file lies."""


class Record(NamedTuple):
    cfg: Facts
    data: Facts

    def encoded(self) -> Array:
        text = json.dumps({"version": _VERSION, **self._asdict()}, sort_keys=True)
        return np.frombuffer(text.encode(), np.uint8)

    @classmethod
    def of(cls, checkpoint: Mapping[str, Array]) -> Self | None:
        """The record in a checkpoint, or None for one from before there were records.

        Raises:
            ValueError: The record is damaged, or of another version.
        """
        if RECORD not in checkpoint:
            return None
        try:
            stored = json.loads(checkpoint[RECORD].tobytes())
        except (ValueError, RecursionError):
            stored = None
        match stored:
            case {"version": version} if version != _VERSION:
                raise ValueError(f"its record of the run is version {version}, expected {_VERSION}")
            case {"version": _, "cfg": dict(cfg), "data": dict(data)}:
                if all(isinstance(value, str) for value in [*cfg.values(), *data.values()]):
                    return cls(cfg, data)
        raise ValueError("its record of the run is damaged")


def cfg_facts(network: Network) -> Facts:
    """The kind of each layer, and every option that the cfg sets."""
    facts = {f"layer {layer.index}": f"[{layer.type}]" for layer in network.layers}
    for place, section in _sections(network).items():
        facts |= {f"{key} in {place}": value for key, (value, _) in section.options.items()}
    return facts


def data_facts(data: DataSet, checksums: Array) -> Facts:
    """The classes' names, and a digest of the examples, given the checksum of each."""
    facts = {f"name {at} of the classes": repr(name) for at, name in enumerate(data.names or ())}
    if data.held_share is not None:
        facts["--held-out"] = str(data.held_share)
    for part, indices in (("training", data.learned), ("held-out", data.held_out)):
        content = np.array([checksums[indices], data.examples.labels[indices]], "<i8")
        digest = hashlib.sha256(content.tobytes()).hexdigest()[:16]
        facts[f"the {part} data"] = f"a set of {len(indices):,} with the digest {digest}"
    return facts


def cfg_changes(earlier: Record, network: Network) -> list[str]:
    """A phrase for each difference, but for a default that is spelled out, or a longer run."""
    before, now = dict(earlier.cfg), cfg_facts(network)
    for place, section in _sections(network).items():
        for key, default in section.defaults.items():
            if default is not None:
                before.setdefault(f"{key} in {place}", default)
                now.setdefault(f"{key} in {place}", default)
    # Zero is no end: such a run may be given one, and any run may lose its own.
    old_end = before[_MAX_BATCHES]
    if not network.max_batches or (old_end.isdecimal() and int(old_end) <= network.max_batches):
        before[_MAX_BATCHES] = now[_MAX_BATCHES]
    return _changes(before, now)


def data_changes(earlier: Record, now: Record) -> list[str]:
    """A phrase for each difference in the classes and the examples."""
    return _changes(earlier.data, now.data)


def _sections(network: Network) -> dict[str, Section]:
    return {"[net]": network.section} | {f"layer {x.index}": x.section for x in network.layers}


def _changes(before: Facts, now: Facts) -> list[str]:
    changes = []
    for name in now | before:
        old, new = before.get(name, "absent"), now.get(name, "absent")
        if _parsed(old) != _parsed(new):
            changes.append(f"{name} was {old:.60}, and is now {new:.60}")
    return changes


def _parsed(value: str) -> list[float | str]:
    """A value's items, so that .1 and 0.10 are the same."""
    return [float(item) if NUMBER.fullmatch(item) else item for item in value.split(",") if item]
