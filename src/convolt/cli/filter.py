"""`convolt filter`."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt import _core, conv2d
from convolt.arrays import Array
from convolt.cli.kernels import NAMED_KERNELS, find_kernels
from convolt.cli.models import AlgorithmOption
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import printable
from convolt.io.pictures import Picture, picture_format, read_picture, write_picture

# Floats take up to forty bytes for each pixel, so a large picture goes band by band.
_BAND_PIXELS = 1 << 20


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
    algorithm: AlgorithmOption = "auto",
) -> None:
    """Filter each color channel of a picture."""
    kernels = find_kernels(kernel)
    # The result may take the picture's own place, since that is what the user asked for.
    check_outputs([output], [] if kernel.lower() in NAMED_KERNELS else [Path(kernel)])
    original = read_picture(picture)
    picture_format(output, original)  # refuse before the work, not after
    start = time.perf_counter()
    filtered = apply_kernels(original, kernels, algorithm)
    taken = time.perf_counter() - start
    write_picture(output, filtered)
    height, width, _ = filtered.color.shape
    print(
        f"Wrote {printable(str(output))}: {width}x{height}, filtered in {taken * 1e3:.1f} ms "
        f"on {_core.instruction_set()}"
    )


def apply_kernels(picture: Picture, kernels: Array, algorithm: str = "auto") -> Picture:
    """Edge pixels are repeated, since zeros leave a dark rim."""
    (height, width, _), (rows, columns) = picture.color.shape, kernels.shape[1:]
    # Where a kernel averages, the hidden color of transparent pixels must not bleed into the rest.
    averages = kernels.min() >= 0 and kernels.sum() > 0
    alpha = (
        picture.alpha
        if averages and picture.alpha is not None and picture.alpha.min() < 255
        else None
    )

    def padded(pixels: Array, band: range) -> Array:
        chosen = np.arange(band.start, band.stop + rows - 1) - (rows - 1) // 2
        planes = np.moveaxis(np.atleast_3d(pixels).take(chosen, 0, mode="clip"), 2, 0)
        margins = (0, 0), (0, 0), ((columns - 1) // 2, columns // 2)
        return np.pad(planes, margins, "edge").astype(np.float32, order="C", copy=False)

    result, step = np.empty_like(picture.color), max(_BAND_PIXELS // width, rows)
    for top in range(0, height, step):
        band = range(top, min(top + step, height))
        opacity = None if alpha is None else padded(alpha, band) / np.float32(255)
        values = _filtered(padded(picture.color, band), opacity, kernels, algorithm)
        if result.dtype.kind != "f":
            np.rint(values.clip(0, picture.white, out=values), out=values)
        result[band.start : band.stop] = np.moveaxis(values, 0, 2)
    return picture._replace(color=result)


def _filtered(planes: Array, opacity: Array | None, kernels: Array, algorithm: str) -> Array:
    convolve = partial(conv2d, algorithm=algorithm)
    responses = convolve(planes[:, None], kernels[:, None])
    values: Array = responses[:, 0]
    if len(kernels) > 1:
        values = np.sqrt(np.einsum("pkhw,pkhw->phw", responses, responses))
    if opacity is not None:
        coverage = convolve(opacity[:, None], kernels[:, None] / kernels.sum())[:, 0]
        weighted = convolve((planes * opacity)[:, None], kernels[:, None])[:, 0]
        # Below this, too little is visible to tell its color from rounding.
        np.divide(weighted, coverage, out=values, where=coverage > 1e-4)
    return values
