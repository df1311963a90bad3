"""`convolt filter` on folders, and on pictures as scientists have them."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps
from scipy import ndimage

from convolt.io.picture_files import read_picture
from tests.support.run_command import run


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels(*shape, dtype=np.uint8):
    return (
        np.random.default_rng(0)
        .uniform(0, 127 if np.dtype(dtype).itemsize == 1 else 30000, shape)
        .astype(dtype)
    )


def copy(source, target):
    assert run("filter", source, "-k", "identity", "-o", target)[0] == 0


@pytest.mark.parametrize("border", ["nearest", "reflect", "mirror", "wrap", "constant"])
def test_gaussian_with_each_border(border):
    values = pixels(40, 50, 3)
    Image.fromarray(values).save("in.png")
    run("filter", "in.png", "-k", "gaussian", "--sigma", 2.5, "--border", border, "-o", "out.png")
    want = ndimage.gaussian_filter(np.float64(values), 2.5, mode=border, axes=(0, 1))
    assert np.abs(read_picture(Path("out.png")).color - want).max() < 0.501


@pytest.mark.parametrize(
    "options", [["-k", "box", "--sigma", 1], ["-k", "gaussian", "--sigma", "nan"]]
)
def test_a_sigma_that_cannot_apply_is_refused(options):
    Image.new("L", (4, 4)).save("in.png")
    assert run("filter", "in.png", *options, "-o", "out.png")[0] != 0
    assert not Path("out.png").exists()


def test_a_folder_goes_on_after_a_bad_file_and_never_replaces_itself():
    Path("in").mkdir()
    for name in "a.png", "c.tif":
        Image.fromarray(pixels(5, 6)).save(f"in/{name}")
    Path("in/b.png").write_text("hello")
    assert "1 of 3 pictures failed" in run("filter", "in", "-k", "box", "-o", "out")[0]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "c.tif"]
    assert "would be written over" in run("filter", "in", "-k", "box", "-o", "in")[0]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">", "compression": "zlib"}, {"compression": "lzw", "tile": (16, 16)}],
)
def test_a_stack_keeps_its_pages_and_its_depth(dtype, options):
    stack = pixels(5, 20, 30, dtype=dtype)
    tifffile.imwrite("in.tif", stack, photometric="minisblack", **options)
    copy("in.tif", "out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), stack, strict=True)


def test_planar_16_bit_color_goes_through_tiff_and_png():
    planes = pixels(4, 20, 30, dtype=np.uint16)
    tifffile.imwrite("in.tif", planes, photometric="rgb", planarconfig="separate", extrasamples=[2])
    copy("in.tif", "middle.png")
    copy("middle.png", "out.tif")
    np.testing.assert_array_equal(
        tifffile.imread("out.tif"), np.moveaxis(planes, 0, 2), strict=True
    )


def test_white_is_zero_and_one_bit():
    values = pixels(9, 8, dtype=np.uint16)
    tifffile.imwrite("deep.tif", values, photometric="miniswhite")
    tifffile.imwrite("fax.tif", values > 9999, photometric="miniswhite")
    np.testing.assert_array_equal(read_picture(Path("deep.tif")).color[..., 0], 65535 - values)
    np.testing.assert_array_equal(
        read_picture(Path("fax.tif")).color[..., 0], 255 * (values <= 9999)
    )


def test_imagejs_axes_and_a_maps_place_are_kept():
    stack, scale = pixels(2, 3, 8, 9, dtype=np.uint16), (33550, "d", 3, (30.0, 30.0, 0.0), True)
    tifffile.imwrite(
        "in.tif",
        stack,
        imagej=True,
        resolution=(4, 4),
        extratags=[scale],
        metadata={"axes": "ZCYX", "unit": "um"},
    )
    copy("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), stack, strict=True)
        assert (tiff.imagej_metadata["unit"], tiff.pages[0].resolution) == ("um", (4, 4))
        assert tiff.pages[0].tags[33550].value == scale[3]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_the_one_that_pillow_shows(orientation):
    tifffile.imwrite("in.tif", pixels(4, 6), extratags=[(274, "H", 1, orientation, True)])
    image = Image.fromarray(pixels(4, 6))
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(
        read_picture(Path("in.tif")).color[..., 0], ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize(
    ("source", "target", "loss"),
    [
        ("stack.tif", "out.png", "4 more pages"),
        ("deep.png", "out.jpg", "more than 8 bits of color"),
        ("deep.ppm", "out.png", "more than 8 bits of color"),
        ("moving.gif", "out.gif", "all frames but the first"),
    ],
)
def test_one_line_says_what_is_lost(source, target, loss):
    tifffile.imwrite("stack.tif", pixels(5, 8, 9))
    Path("deep.png").write_bytes(imagecodecs.png_encode(pixels(8, 9, 3, dtype=np.uint16)))
    Path("deep.ppm").write_bytes(b"P6 1 1 65535 " + bytes(6))
    first, *others = map(Image.fromarray, pixels(3, 8, 9))
    first.save("moving.gif", save_all=True, append_images=others)
    status, printed = run("filter", source, "-k", "identity", "-o", target)
    warning = f"convolt: warning: {target} lacks what {source} has: {loss}"
    assert (status, printed.splitlines()[:-1]) == (0, [warning])


@pytest.mark.parametrize("lossless", [True, False])
def test_webp_stays_lossless_or_small(lossless):
    Image.fromarray(pixels(24, 32, 3)).save("in.webp", lossless=lossless)
    copy("in.webp", "out.webp")
    before, after = (read_picture(Path(name)).color for name in ("in.webp", "out.webp"))
    assert np.array_equal(before, after) == lossless


def test_odd_metadata_refuses_no_photograph():
    tags = struct.pack("<HHIHH", 274, 3, 1, 8, 0) + struct.pack("<HHI4s", 283, 2, 4, b"300")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("CMYK", (6, 4)).save("in.jpg", exif=exif, icc_profile=profile)
    assert read_picture(Path("in.jpg")).color.shape == (6, 4, 3)
