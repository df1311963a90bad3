"""`convolt filter`."""

import enum
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.filtering import Filter
from convolt.cli.folders import Pictures
from convolt.cli.kernels import NAMED_KERNELS, find_kernels
from convolt.cli.models import AlgorithmOption
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import printable
from convolt.filters.apply import apply_filter
from convolt.filters.gaussian import gaussian_weights
from convolt.io.picture_files import fitted_pages, read_pages, write_pages
from convolt.io.pictures import Picture

# Floats take up to forty bytes for each pixel, so a large picture goes band by band.
_BAND_PIXELS = 1 << 20
_MAX_SIGMA = 250
# The Gaussian ends at so many sigmas, as SciPy's does.
_TRUNCATE = 4


class Border(enum.StrEnum):
    nearest = "nearest"
    reflect = "reflect"
    mirror = "mirror"
    wrap = "wrap"
    constant = "constant"


def filter_picture(
    picture: Annotated[Path, typer.Argument(help="A picture, or a folder of them.")],
    kernel: Annotated[
        str,
        typer.Option(
            "--kernel",
            "-k",
            metavar="NAME|FILE",
            help=f"One of gaussian, {', '.join(NAMED_KERNELS)}; or a .npy or text file.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A file, whose suffix sets the format, or a folder."),
    ],
    algorithm: AlgorithmOption = "auto",
    sigma: Annotated[
        float | None,
        typer.Option(help="The Gaussian's standard deviation in pixels, by default 1."),
    ] = None,
    border: Annotated[
        Border, typer.Option(help="What lies beyond the edges, as in SciPy. constant is black.")
    ] = Border.nearest,
) -> None:
    """Filter each color channel of a picture."""
    filters, pictures = _filters(kernel, sigma, border.value, algorithm), Pictures(picture)
    paths, is_folder = pictures.paths, pictures.is_folder
    if is_folder and output.suffix.lower() in {path.suffix.lower() for path in paths} | {".png"}:
        raise ValueError(f"{picture} is a directory, so {output} must name one too")
    targets = [output / path.name for path in paths] if is_folder else [output]
    # One result may take its picture's own place. A whole folder is too easily lost that way.
    inputs = [Path(kernel) if Path(kernel).is_file() else None, *(paths if is_folder else [])]
    check_outputs(targets, inputs, output if is_folder else None)
    run = partial(_filter_file, partial(_filtered, filters=filters, algorithm=algorithm))
    if not is_folder:
        print(run(picture, output))
        return
    console, pairs = Console(stderr=True), list(zip(paths, targets, strict=True))
    for path, target in track(pairs, "Filtering", console=console, disable=not console.is_terminal):
        with pictures.attempt():
            run(path, target)
    print(f"Wrote {len(paths) - pictures.failures} pictures to {printable(str(output))}")
    pictures.check()


def _filters(kernel: str, sigma: float | None, border: str, algorithm: str) -> list[Filter]:
    """Filters of (height, width, channels). The result of several is the length of their vector."""
    if kernel.lower() == "gaussian":
        sigma = 1 if sigma is None else sigma
        if not 0 < sigma <= _MAX_SIGMA:
            raise typer.BadParameter(f"--sigma is {sigma}, expected above 0 and up to {_MAX_SIGMA}")
        line = gaussian_weights(sigma, int(_TRUNCATE * sigma + 0.5))
        is_separable = algorithm in ("auto", "direct")
        passes = [[line[:, None], line[None]] if is_separable else [np.outer(line, line)]]
    elif sigma is not None:
        raise typer.BadParameter("--sigma needs --kernel gaussian")
    else:
        passes = [[one] for one in find_kernels(kernel)]
    filters = [
        Filter(tuple(one[..., None] for one in kernels), (0, 0, 0), (border,) * 3)
        for kernels in passes
    ]
    return [one.starting_at(tuple(-((taps - 1) // 2) for taps in one.reach)) for one in filters]


def _filter_file(apply: Callable[[Picture], Picture], path: Path, target: Path) -> str:
    """Returns a line that says what was done."""
    pages, losses = fitted_pages(target, read_pages(path))  # it refuses before the work, not after
    start = time.perf_counter()
    pages = list(map(apply, pages))
    taken = time.perf_counter() - start
    write_pages(target, pages)
    if losses:
        warnings.warn(f"{target} lacks what {path} has: {', '.join(losses)}", stacklevel=1)
    height, width, _ = pages[0].color.shape
    size = f"{width}x{height}" + (f", {len(pages)} pages" if len(pages) > 1 else "")
    speed = f"filtered in {taken * 1e3:.1f} ms on {_core.instruction_set()}"
    return f"Wrote {printable(str(target))}: {size}, {speed}"


def _filtered(picture: Picture, filters: list[Filter], algorithm: str) -> Picture:
    """The picture with its color filtered, and rounded and clipped if it is of integers."""
    color, first = picture.color, filters[0]
    dtype = np.result_type(color, np.float32)
    # Where a kernel averages, the hidden color of transparent pixels must not bleed into the rest.
    averages = len(filters) == 1 and all(one.min() >= 0 and one.sum() > 0 for one in first.kernels)
    opacity = weighted = None
    if averages and picture.alpha is not None and picture.is_transparent:
        opacity = np.divide(picture.alpha[..., None], picture.white, dtype=dtype)
        weighted = color * opacity

    def band_of(filter: Filter, values: Array, top: int, rows: int) -> Array:
        sums = np.empty((rows, *values.shape[1:]), dtype)
        apply_filter(filter.starting_at((top, 0, 0)), values, sums, algorithm)
        return sums

    result = np.empty(color.shape, color.dtype)
    step = max(_BAND_PIXELS // color.shape[1], 2 * first.reach[0])
    for top in range(0, len(color), step):
        band = result[top : top + step]
        values, *others = (band_of(one, color, top, len(band)) for one in filters)
        if others:
            values = np.sqrt(sum(np.square(one) for one in (values, *others)))
        if opacity is not None and weighted is not None:
            gain = math.prod(one.sum() for one in first.kernels)
            coverage = band_of(first, opacity, top, len(band)) / gain
            # Below this, too little is visible to tell its color from rounding.
            np.divide(
                band_of(first, weighted, top, len(band)),
                coverage,
                out=values,
                where=coverage > 1e-4,
            )
        if result.dtype.kind != "f":
            limits = np.iinfo(result.dtype)
            np.rint(values.clip(limits.min, limits.max, out=values), out=values)
        band[...] = values
    return picture._replace(color=result)
