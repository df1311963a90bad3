"""IDX files for tests."""

import gzip
import struct

import numpy as np


def idx(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


def write_digits(folder, count=30, name="{}-idx{}-ubyte.gz", pack=gzip.compress):
    """Picture n is filled with n, and has the label n % 10."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = np.arange(count, dtype=np.uint8)
    arrays = {"images": np.tile(numbers[:, None, None], (1, 28, 28)), "labels": numbers % 10}
    for part in ("train", "t10k"):
        for kind, array in arrays.items():
            (folder / name.format(f"{part}-{kind}", array.ndim)).write_bytes(pack(idx(array)))
    return folder
