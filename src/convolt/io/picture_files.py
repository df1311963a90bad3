"""Picture files as people have them, to and from arrays."""

import contextlib
import io
import itertools
import warnings
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageCms, UnidentifiedImageError

from convolt.io.files import atomic_write
from convolt.io.pictures import Picture

# Formats that Pillow writes without a complaint, but at the cost of the alpha channel or the depth.
_KEEP_ALPHA = {"AVIF", "DDS", "GIF", "ICNS", "ICO", "JPEG2000", "PNG", "QOI", "TGA", "TIFF", "WEBP"}
_KEEP_DEPTH = {"uint16": {"JPEG2000", "PNG", "PPM", "TIFF"}, "float32": {"TIFF"}}
# Pillow recognises these, but only to say what they are.
_NO_PICTURES = {".bufr", ".grib", ".h5", ".hdf", ".mpeg", ".mpg"}
_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_ORIENTATION = 274


def is_hidden(relative: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in relative.parts)


def picture_files(folder: Path, *, deep: bool = False) -> list[Path]:
    """By their suffixes, in order, and without hidden ones. There may be none."""
    suffixes = {
        suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN
    }
    return [
        path
        for path in sorted(folder.rglob("*") if deep else folder.iterdir())
        if path.suffix.lower() in suffixes - _NO_PICTURES and not path.is_dir()
        if not is_hidden(path.relative_to(folder))
    ]


def read_picture(path: Path, least_side: int = 0) -> Picture:
    """The first page or frame of a picture file.

    With `least_side`, a large JPEG is decoded at a fraction of its size, in a fraction of the time.
    """
    return _read(path, 1, least_side)[0].narrowed()


def read_pages(path: Path) -> list[Picture]:
    """All pages of a TIFF file as they are, or the first frame of any other picture file."""
    return _read(path, None)


def _read(path: Path, count: int | None, least_side: int = 0) -> list[Picture]:
    with path.open("rb") as file, warnings.catch_warnings():
        # Pillow warns of odd metadata and of large pictures, and refuses the truly huge ones.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            if not file.peek(4).startswith(_TIFF_SIGNATURES):
                return [_read_frame(file.read(), least_side)]
            from convolt.io.tiff import read_tiff

            pages = list(itertools.islice(read_tiff(file, partial(_converted_page, path)), count))
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a picture in a format that Pillow reads") from None
        except Exception as error:  # decoders raise many kinds
            raise ValueError(f"cannot read the picture {path}: {error}") from error
    if not pages or not all(page.color.size for page in pages):
        raise ValueError(f"cannot read the picture {path}: it has no pixels")
    return pages


def _converted_page(path: Path, number: int) -> Picture:
    with Image.open(path) as image:
        image.seek(number)
        return _decode(image)  # Pillow turns a TIFF page upright itself


def _read_frame(data: bytes, least_side: int) -> Picture:
    image = Image.open(io.BytesIO(data))
    if least_side:
        image.draft(None, (least_side, least_side))
    # Pillow keeps 16 bits only of plain gray. The two numbers are the depth and the color type.
    is_deep_png = image.format == "PNG" and data[24] == 16 and data[25] != 0
    is_deep_ppm = image.format == "PPM" and image.mode == "RGB" and _ppm_maximum(image) > 255
    picture = _decode(image)
    if is_deep_png:
        import imagecodecs

        pixels = imagecodecs.png_decode(data)
        has_alpha = pixels.shape[2] % 2 == 0
        color, alpha = (pixels[..., :-1], pixels[..., -1]) if has_alpha else (pixels, None)
        picture = Picture(color, alpha, picture.metadata)
    metadata = picture.metadata
    metadata["is_lossy"] = image.format in ("AVIF", "JPEG", "MPO") or _is_lossy_webp(image, data)
    # A camera's second JPEG is a preview.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        metadata["lost"] = "all frames but the first"
    elif is_deep_ppm:
        metadata["lost"] = "more than 8 bits of color"
    return picture.turned(_orientation(image))


def _ppm_maximum(image: Image.Image) -> int:
    arguments = getattr(image, "tile", [])[0][3]
    return int(arguments[-1]) if isinstance(arguments, tuple) else 255


def _is_lossy_webp(image: Image.Image, data: bytes) -> bool:
    """Walks the file's chunks, each a name, a size and an even number of bytes."""
    start = 12
    while image.format == "WEBP" and start < len(data):
        if data[start : start + 4] == b"VP8 ":
            return True
        size = int.from_bytes(data[start + 4 : start + 8], "little")
        start += 8 + size + size % 2
    return False


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION)
    except Exception:  # broken EXIF data is no reason to refuse the pixels
        return None


def _decode(image: Image.Image) -> Picture:
    metadata = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow holds some 16-bit formats in 32
        values = np.atleast_3d(np.asarray(image))
        return Picture(values, None, metadata).narrowed()
    # The profile of these does not describe RGB.
    if image.mode in ("CMYK", "LAB") and (profile := metadata.pop("icc_profile", None)):
        with contextlib.suppress(ImageCms.PyCMSError, OSError):  # it may be of another space
            source, target = (
                ImageCms.ImageCmsProfile(io.BytesIO(profile)),
                ImageCms.createProfile("sRGB"),
            )
            image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return Picture(np.atleast_3d(np.asarray(image.convert(mode))), None, metadata)
    pixels = np.asarray(image.convert(mode + "A"))
    return Picture(pixels[..., :-1], pixels[..., -1], metadata)


def format_named_by(path: Path) -> str:
    """The format that the file name asks for. Raises unless Pillow writes it."""
    name = Image.registered_extensions().get(path.suffix.lower())
    if name is None or name not in Image.SAVE:
        raise ValueError(f"{path} does not end in a picture format, such as .png, .jpg or .tif")
    return name


def fitted_pages(path: Path, pages: list[Picture]) -> tuple[list[Picture], list[str]]:
    """What the format that the file name asks for can hold of the pages, and in words the rest.

    Raises:
        ValueError: It would lose the transparency, or the depth of gray or of floats.
    """
    name, first = format_named_by(path), pages[0]
    losses = [first.metadata["lost"]] if "lost" in first.metadata else []
    if name == "TIFF":
        return pages, losses
    picture = first.narrowed()
    depth, channels = picture.color.dtype.name, picture.color.shape[2]
    if picture.is_transparent and name not in _KEEP_ALPHA:
        raise ValueError(f"{path}: {name} would lose the picture's transparency; use .png")
    if len(pages) > 1:
        losses.append(f"{len(pages) - 1} more pages")
    if channels < first.color.shape[2]:
        losses.append(f"{first.color.shape[2] - channels} more channels")
    if _is_deep_color(picture) and name != "PNG":
        picture = picture.in_bytes()
        losses.append("more than 8 bits of color")
    elif depth in _KEEP_DEPTH and name not in _KEEP_DEPTH[depth]:
        raise ValueError(f"{path}: {name} cannot hold {depth} pixels; use .tif")
    elif _is_deep_color(picture) and "icc_profile" in picture.metadata:
        losses.append("its color profile")
    return [picture], losses


def write_picture(path: Path, picture: Picture) -> None:
    write_pages(path, fitted_pages(path, [picture])[0])


def write_pages(path: Path, pages: list[Picture]) -> None:
    """Writes what `fitted_pages` has returned for this path."""
    name = format_named_by(path)
    with atomic_write(path) as file:
        if name == "TIFF":
            from convolt.io.tiff import write_tiff

            write_tiff(file, pages)
        else:
            _write_frame(file, name, pages[0])


def _is_deep_color(picture: Picture) -> bool:
    is_plain_gray = picture.color.shape[2] == 1 and picture.alpha is None
    return picture.color.dtype == np.uint16 and not is_plain_gray


def _write_frame(file: IO[bytes], name: str, picture: Picture) -> None:
    pixels, alpha, metadata = picture
    if alpha is not None and name in _KEEP_ALPHA:
        pixels = np.dstack([pixels, alpha])
    if _is_deep_color(picture):
        import imagecodecs

        file.write(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
        return
    options: dict[str, Any] = {
        key: metadata[key] for key in ("icc_profile", "dpi") if key in metadata
    }
    if name == "WEBP" and not metadata.get("is_lossy"):
        options |= {"lossless": True, "exact": True}
    elif name in ("AVIF", "JPEG", "WEBP"):
        options["quality"] = 95  # Pillow's default of 75 blurs what a filter has just sharpened
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, name, **options)
