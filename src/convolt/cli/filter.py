"""`convolt filter`."""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt import _core, conv2d
from convolt.arrays import Array
from convolt.cli.kernels import NAMED_KERNELS, find_kernels
from convolt.cli.terminal import printable
from convolt.pictures import Picture, picture_format, read_picture, write_picture


def filter_picture(
    picture: Annotated[Path, typer.Argument(help="A picture in any format that Pillow reads.")],
    kernel: Annotated[
        str,
        typer.Option(
            "--kernel",
            "-k",
            metavar="NAME|FILE",
            help=f"One of {', '.join(NAMED_KERNELS)}; or a .npy or text file.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to write. Its suffix sets the format.")
    ],
) -> None:
    """Filter each color channel of a picture."""
    kernels = find_kernels(kernel)
    original = read_picture(picture)
    picture_format(output, original)  # refuse before the work, not after
    start = time.perf_counter()
    filtered = apply_kernels(original, kernels)
    taken = time.perf_counter() - start
    write_picture(output, filtered)
    height, width, _ = filtered.color.shape
    print(
        f"Wrote {printable(str(output))}: {width}x{height}, filtered in {taken * 1e3:.1f} ms "
        f"on {_core.instruction_set()}"
    )


def apply_kernels(picture: Picture, kernels: Array) -> Picture:
    planes = np.ascontiguousarray(np.moveaxis(picture.color, 2, 0))
    responses = _correlate(planes, kernels)
    values = responses[:, 0]
    if len(kernels) > 1:
        values = np.sqrt(np.einsum("pkhw,pkhw->phw", responses, responses))

    # Where a kernel averages, the hidden color of transparent pixels must not bleed into the rest.
    total = kernels.sum()
    if picture.alpha is not None and picture.alpha.min() < 255 and kernels.min() >= 0 and total > 0:
        opacity = picture.alpha[None] / np.float32(255)
        coverage = _correlate(opacity, kernels / total)[:, 0]
        weighted = _correlate(planes * opacity, kernels)[:, 0]
        # Below this, too little is visible to tell its color from rounding.
        np.divide(weighted, coverage, out=values, where=coverage > 1e-4)

    if picture.color.dtype.kind != "f":
        np.rint(values.clip(0, picture.white, out=values), out=values)
    return picture._replace(color=np.moveaxis(values.astype(picture.color.dtype), 0, 2))


def _correlate(planes: Array, kernels: Array) -> Array:
    """(planes, kernels, height, width). Edge pixels are repeated, since zeros leave a dark rim."""
    margins = [((taps - 1) // 2, taps // 2) for taps in kernels.shape[1:]]
    padded = np.pad(planes, [(0, 0), *margins], mode="edge").astype(np.float32, copy=False)
    return conv2d(padded[:, None], kernels[:, None])
