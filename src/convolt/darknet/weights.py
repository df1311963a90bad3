"""Weights files: a version, the number of images seen, and then each layer's floats."""

import itertools
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from convolt.darknet.layers.heads import Head
from convolt.darknet.layers.layer import Layer
from convolt.io.files import atomic_write
from convolt.io.mapping import mapped

_VERSION = 0, 2, 5
_STORED = np.dtype("<f4")


def _sizes(layer: Layer) -> dict[str, int]:
    return layer.parameter_sizes if layer.owner is layer else {}


def _header(path: Path) -> tuple[struct.Struct, bool]:
    """How to read `seen`, and whether the weights of connected layers are transposed."""
    major, minor = (
        np.fromfile(path, "<i4", 2).tolist() if path.stat().st_size >= 8 else _VERSION[:2]
    )
    return struct.Struct("<12xQ" if major * 10 + minor >= 2 else "<12xI"), max(major, minor) > 1000


def read_weights(path: Path, layers: Sequence[Layer], partial: bool, first: int | None) -> int:
    """Fills the layers, or only so many of the first, and gives the number of images seen.

    A partial file may end after any layer.
    """
    length, (header, is_transposed) = path.stat().st_size, _header(path)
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
            if name == "weights" and layer.type == "connected" and is_transposed:
                values = values.reshape(layer.inputs, layer.outputs).T
            layer.adopt(name, values.astype(np.float32, order="C").ravel())
            offset += size * _STORED.itemsize
    return 0 if first is not None else int(header.unpack_from(data)[0])


def read_for_other_classes(path: Path, layers: Sequence[Layer]) -> int | None:
    """Fills a detector from its weights for another number of classes, and gives that number.

    The filters of the classes stay fresh, and those of the boxes and the objectness are kept. It
    gives None, and changes nothing, unless the file has the size for that.
    """
    heads = {layers[one.index - 1]: one for one in layers[1:] if isinstance(one, Head)}
    if not heads or any(one.type != "convolutional" or one.owner is not one for one in heads):
        return None
    offset = _header(path)[0].size
    spare = (path.stat().st_size - offset) / _STORED.itemsize - sum(
        sum(_sizes(one).values()) for one in layers
    )
    per_class = sum(sum(_sizes(one).values()) // (5 + head.classes) for one, head in heads.items())
    more, classes = spare / per_class, {head.classes for head in heads.values()}
    if not more or not more.is_integer() or len(classes) > 1 or min(classes) + more < 1:
        return None
    values, stored_classes = (
        np.frombuffer(mapped(path), _STORED, offset=offset),
        min(classes) + int(more),
    )
    for layer in layers:
        for name, size in _sizes(layer).items():
            if head := heads.get(layer):
                own = layer.buffer(name).reshape(head.n, 5 + head.classes, -1)
                stored, values = np.split(values, [own[:, 0].size * (5 + stored_classes)])
                own[:, :5] = stored.reshape(head.n, 5 + stored_classes, -1)[:, :5]
            else:
                stored, values = np.split(values, [size])
                layer.adopt(name, stored.astype(np.float32))
    return stored_classes


def write_weights(path: Path, layers: Sequence[Layer], seen: int) -> None:
    with atomic_write(path) as file:
        file.write(struct.pack("<3iQ", *_VERSION, seen))
        for layer in layers:
            file.writelines(layer.buffer(name).astype(_STORED).data for name in _sizes(layer))
