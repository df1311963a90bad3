"""Picture files as people have them, to and from arrays."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from convolt.arrays import Array
from convolt.io.files import atomic_write

# Formats that Pillow writes without a complaint, but at the cost of the alpha channel or the depth.
_KEEP_ALPHA = {"AVIF", "DDS", "GIF", "ICNS", "ICO", "JPEG2000", "PNG", "QOI", "TGA", "TIFF", "WEBP"}
_KEEP_DEPTH = {"uint16": {"JPEG2000", "PNG", "PPM", "TIFF"}, "float32": {"TIFF"}}
# Pillow recognises these, but only to say what they are.
_NO_PICTURES = {".bufr", ".grib", ".h5", ".hdf", ".mpeg", ".mpg"}
# The weights of red, green and blue in gray, from ITU-R BT.601, as Pillow has them.
_LUMA = 0.299, 0.587, 0.114


class Picture(NamedTuple):
    color: Array
    """(height, width, 1 or 3), upright, as uint8, uint16 or float32."""
    alpha: Array | None
    """(height, width), as uint8."""
    metadata: dict[str, Any]
    """The color profile and the resolution, to be written back."""

    @property
    def white(self) -> float:
        return 1.0 if self.color.dtype.kind == "f" else float(np.iinfo(self.color.dtype).max)

    def planes(self, channels: int) -> Array:
        """The color as (1 or 3, height, width), in float32 from 0 to 1."""
        planes: Array = np.divide(
            np.moveaxis(self.color, 2, 0), self.white, dtype=np.float32, order="C"
        )
        if channels < len(planes):
            return np.einsum("c,chw->hw", np.array(_LUMA, np.float32), planes)[None]  # type: ignore[no-any-return]
        return planes if channels == len(planes) else planes.repeat(channels, 0)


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


def read_picture(path: Path) -> Picture:
    """The first frame of a picture file."""
    with path.open("rb") as file, warnings.catch_warnings():
        # Pillow warns of odd metadata and of large pictures, and refuses the truly huge ones.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            return _decode(ImageOps.exif_transpose(Image.open(file)))
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a picture in a format that Pillow reads") from None
        except Exception as error:  # Pillow's decoders raise many kinds
            raise ValueError(f"cannot read the picture {path}: {error}") from error


def _decode(image: Image.Image) -> Picture:
    metadata = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    if image.mode == "F" or image.mode.startswith("I"):
        return _decode_deep(image, metadata)
    if image.mode in ("CMYK", "LAB"):
        profile = metadata.pop("icc_profile", None)  # it does not describe RGB
        if profile:
            target = ImageCms.createProfile("sRGB")
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return Picture(np.atleast_3d(np.asarray(image.convert(mode))), None, metadata)
    pixels = np.asarray(image.convert(mode + "A"))
    return Picture(pixels[..., :-1], pixels[..., -1], metadata)


def _decode_deep(image: Image.Image, metadata: dict[str, Any]) -> Picture:
    """Gray of more than 8 bits. Pillow holds some 16-bit formats in 32."""
    values = np.atleast_3d(np.asarray(image))
    fits = image.mode != "F" and values.min() >= 0 and values.max() <= 0xFFFF
    return Picture(values.astype(np.uint16 if fits else np.float32), None, metadata)


def format_named_by(path: Path) -> str:
    """The format that the file name asks for. Raises unless Pillow writes it."""
    name = Image.registered_extensions().get(path.suffix.lower())
    if name is None or name not in Image.SAVE:
        raise ValueError(f"{path} does not end in a picture format, such as .png, .jpg or .tif")
    return name


def picture_format(path: Path, picture: Picture) -> str:
    """The format that the file name asks for. Raises unless it can hold the picture."""
    name = format_named_by(path)
    if picture.alpha is not None and name not in _KEEP_ALPHA and picture.alpha.min() < 255:
        raise ValueError(f"{path}: {name} would lose the picture's transparency; use .png")
    depth = picture.color.dtype.name
    if depth in _KEEP_DEPTH and name not in _KEEP_DEPTH[depth]:
        raise ValueError(f"{path}: {name} cannot hold {depth} pixels; use .tif")
    return name


def write_picture(path: Path, picture: Picture) -> None:
    name = picture_format(path, picture)
    pixels = picture.color
    if picture.alpha is not None and name in _KEEP_ALPHA:
        pixels = np.dstack([pixels, picture.alpha])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    # Pillow's default of 75 blurs what a filter has just sharpened.
    quality = {"quality": 95} if name in ("AVIF", "JPEG", "WEBP") else {}
    with atomic_write(path) as file:
        image.save(file, name, **picture.metadata, **quality)
