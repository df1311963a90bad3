"""TIFF files with all their pages and their depth, through tifffile."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from convolt.arrays import Array
from convolt.io.pictures import Picture

# As many as Pillow takes in the other formats, so that a small file cannot claim all memory.
_MAX_PIXELS = 178_956_970
# GeoTIFF's place on the earth, and GDAL's metadata and no-data value.
_KEPT_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}
# A larger file needs BigTIFF's offsets. The rest of 4 GiB is room for the tags.
_MAX_CLASSIC_BYTES = 2**32 - 2**25

# It logs what is odd about a file that it can still read.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_tiff(file: IO[bytes], convert: Callable[[int], Picture]) -> Iterator[Picture]:
    """Yields the pages. `convert` reads one, by its number, that is neither gray nor RGB."""
    with tifffile.TiffFile(file) as tiff:
        for number, page in enumerate(tiff.pages):
            assert isinstance(page, tifffile.TiffPage | tifffile.TiffFrame)
            page = page.aspage()
            if number and page.is_reduced:  # a thumbnail, or a level of a pyramid
                continue
            if page.imagewidth * page.imagelength * page.imagedepth > _MAX_PIXELS:
                raise ValueError(f"it has more than {_MAX_PIXELS:,} pixels")
            is_decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == 7
            if page.photometric > PHOTOMETRIC.RGB and not is_decoded_to_rgb:
                yield convert(number)
                continue
            # ImageJ gives a stack of more than 4 GiB the tags of only its first page.
            is_whole_stack = tiff.is_imagej and len(tiff.pages) == 1
            values = (tiff.series[0] if is_whole_stack else page).asarray()
            separate, _, height, width, adjacent = page.shaped
            stack = values.reshape(-1, *page.shaped).transpose(0, 2, 3, 4, 1, 5)
            for pixels in stack.reshape(-1, height, width, separate * adjacent):
                yield _picture(page, pixels).turned(page.tags.valueof("Orientation"))


def write_tiff(file: IO[bytes], pages: Sequence[Picture]) -> None:
    """Writes without compression, and in one run where it can, as ImageJ expects of a stack."""
    is_big = sum(page.color.nbytes for page in pages) > _MAX_CLASSIC_BYTES * 3 // 4
    is_stack = (
        len({(page.color.shape, page.color.dtype, page.alpha is None) for page in pages}) == 1
    )
    with tifffile.TiffWriter(file, bigtiff=is_big) as tiff:
        for color, alpha, metadata in pages:
            pixels = color if alpha is None else np.dstack([color, alpha])
            options = {"photometric": "rgb" if color.shape[2] == 3 else "minisblack"}
            options |= {"resolution": metadata["dpi"]} if "dpi" in metadata else {}
            options |= metadata.get("tiff", {})
            others = color.shape[2] - (3 if options["photometric"] == "rgb" else 1)
            extras = [EXTRASAMPLE.UNSPECIFIED] * others + [EXTRASAMPLE.UNASSALPHA] * (
                alpha is not None
            )
            tiff.write(
                pixels.squeeze(2) if pixels.shape[2] == 1 else pixels,
                planarconfig="contig" if pixels.shape[2] > 1 else None,
                extrasamples=extras or None,
                iccprofile=metadata.get("icc_profile"),
                contiguous=is_stack,
                metadata=None,
                **options,  # type: ignore[arg-type]
            )


def _picture(page: tifffile.TiffPage, pixels: Array) -> Picture:
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"its pixels are {pixels.dtype}, expected real numbers")
    largest = (1 << page.bitspersample) - 1 if isinstance(page.bitspersample, int) else 255
    if largest < 255:
        pixels, largest = np.rint(pixels * (255 / largest)).astype(np.uint8), 255
    kinds = tuple(page.extrasamples)
    has_alpha = bool(kinds) and kinds[-1] != EXTRASAMPLE.UNSPECIFIED and pixels.shape[2] > 1
    color, alpha = (pixels[..., :-1], pixels[..., -1]) if has_alpha else (pixels, None)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        color = {"f": 1, "i": -1, "u": largest}[color.dtype.kind] - color
    picture = Picture(
        color.astype(np.float32) if color.dtype == np.float16 else color, alpha, _metadata(page)
    )
    if alpha is not None and kinds[-1] == EXTRASAMPLE.ASSOCALPHA:
        straight = color * (picture.white / np.where(alpha > 0, alpha, 1))[..., None]
        if color.dtype.kind != "f":
            straight = np.rint(straight).clip(0, picture.white)
        picture = picture._replace(color=straight.astype(picture.color.dtype))
    return picture


def _metadata(page: tifffile.TiffPage) -> dict[str, Any]:
    is_gray = page.photometric < PHOTOMETRIC.RGB
    kept = [tag for tag in page.tags.values() if tag.code in _KEPT_TAGS]
    options: dict[str, Any] = {
        "photometric": "minisblack" if is_gray else "rgb",
        "extratags": [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in kept],
    }
    # ImageJ's description has the stack's axes and its unit of length.
    if page.is_imagej:
        options["description"] = page.description.encode()
    metadata: dict[str, Any] = {"tiff": options}
    if page.is_ome:
        metadata["lost"] = "its OME metadata"
    if profile := page.tags.valueof("InterColorProfile"):
        metadata["icc_profile"] = profile
    fractions = [page.tags.valueof(name) for name in ("XResolution", "YResolution")]
    if all(isinstance(one, tuple) and len(one) == 2 and min(one) > 0 for one in fractions):
        options |= {"resolution": fractions, "resolutionunit": page.resolutionunit}
        if scale := _UNITS_PER_INCH.get(page.resolutionunit):
            metadata["dpi"] = tuple(scale * top / bottom for top, bottom in fractions)
    return metadata
