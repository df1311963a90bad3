"""Weights files: a version, the number of images seen, and then each layer's floats."""

import itertools
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from convolt.darknet.layers.layer import Layer
from convolt.io.files import atomic_write
from convolt.io.mapping import mapped

_VERSION = 0, 2, 5
_STORED = np.dtype("<f4")


def _sizes(layer: Layer) -> dict[str, int]:
    return layer.parameter_sizes if layer.owner is layer else {}


def read_weights(path: Path, layers: Sequence[Layer], partial: bool, first: int | None) -> int:
    """Fills the layers, or only so many of the first, and gives the number of images seen.

    A partial file may end after any layer.
    """
    length = path.stat().st_size
    major, minor = np.fromfile(path, "<i4", 2).tolist() if length >= 8 else _VERSION[:2]
    header = struct.Struct("<12xQ" if major * 10 + minor >= 2 else "<12xI")
    layers = layers[:first]
    lengths = (sum(_sizes(layer).values()) * _STORED.itemsize for layer in layers)
    ends = list(itertools.accumulate(lengths, initial=header.size))
    fits = length == ends[-1] or (partial and length in ends)
    if not (fits or (first is not None and length > ends[-1])):
        needs = "the cfg needs" if first is None else f"the first {first} layers need"
        hint = ""
        if length in ends[1:]:
            hint = f"; it ends after layer {ends.index(length) - 1}, so load it as partial"
        elif partial and length < ends[-1]:
            hint = ", and it does not end with a layer"
        raise ValueError(f"{path} has {length:,} bytes, but {needs} {ends[-1]:,}{hint}")
    data = mapped(path)
    for layer, offset in zip(layers, ends, strict=False):
        for name, size in _sizes(layer).items() if offset < length else ():
            values = np.frombuffer(data, _STORED, size, offset)
            if name == "weights" and layer.type == "connected" and max(major, minor) > 1000:
                values = values.reshape(layer.inputs, layer.outputs).T
            layer.adopt(name, values.astype(np.float32, order="C").ravel())
            offset += size * _STORED.itemsize
    return 0 if first is not None else int(header.unpack_from(data)[0])


def write_weights(path: Path, layers: Sequence[Layer], seen: int) -> None:
    with atomic_write(path) as file:
        file.write(struct.pack("<3iQ", *_VERSION, seen))
        for layer in layers:
            file.writelines(layer.buffer(name).astype(_STORED).data for name in _sizes(layer))
