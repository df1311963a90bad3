"""`convolt filter`, on pictures as people have them."""

import errno

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image, ImageCms
from scipy import ndimage

from convolt.cli.kernels import NAMED_KERNELS
from tests.support.run_command import run

PHOTO = skimage.data.astronaut()[40:140, 150:280]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filtered(image, kernel, source="in.png", target="out.png", **options):
    image.save(source, **options)
    status, printed = run("filter", source, "--kernel", kernel, "-o", target)
    assert status == 0
    assert printed.startswith(f"Wrote {target}")
    with Image.open(target) as result:
        return result.copy()


def correlate(pixels, kernel):
    return ndimage.correlate(np.float64(pixels), kernel, mode="nearest", axes=(0, 1))


def assert_rounded(image, want, white=255):
    assert np.abs(np.asarray(image) - want.clip(0, white)).max() <= 0.5 + white * 1e-5


@pytest.mark.parametrize("name", sorted(set(NAMED_KERNELS) - {"sobel"}))
def test_named_kernels_match_scipy(name):
    result = filtered(Image.fromarray(PHOTO), name)
    assert_rounded(result, correlate(PHOTO, NAMED_KERNELS[name][0]))


def test_sobel_is_the_length_of_the_gradient():
    gray = np.float64(PHOTO[..., 1])
    want = np.hypot(*(ndimage.sobel(gray, axis, mode="nearest") for axis in (0, 1))) / 4
    assert_rounded(filtered(Image.fromarray(PHOTO[..., 1]), "sobel"), want)


@pytest.mark.parametrize("shape", [(3, 3), (2, 6), (41, 41)])
def test_there_is_no_dark_rim(shape):
    np.save("mean.npy", np.full(shape, 1 / np.prod(shape)))
    assert filtered(Image.new("L", (9, 7), 200), "mean.npy").getextrema() == (200, 200)


@pytest.mark.parametrize(
    ("mode", "source", "becomes"),
    [
        ("1", "in.png", "L"),
        ("L", "in.jpg", "L"),
        ("P", "in.gif", "RGB"),
        ("RGB", "in.bmp", "RGB"),
        ("CMYK", "in.jpg", "RGB"),
        ("CMYK", "in.tif", "RGB"),
    ],
)
def test_color_modes(mode, source, becomes):
    result = filtered(Image.fromarray(PHOTO).convert(mode), "box", source)
    assert result.mode == becomes
    with Image.open(source) as saved:
        assert_rounded(result, correlate(saved.convert(becomes), np.full((3, 3), 1 / 9)))


@pytest.mark.parametrize(
    ("dtype", "source"), [("<u2", "in.png"), (">u2", "in.tif"), ("<u2", "in.pgm")]
)
def test_sixteen_bit_gray_keeps_its_depth(dtype, source):
    pixels = (PHOTO[..., 0] * np.uint16(255) + PHOTO[..., 1]).astype(dtype)
    result = filtered(Image.fromarray(pixels), "sharpen", source)
    assert result.mode == "I;16"
    assert_rounded(result, correlate(pixels, NAMED_KERNELS["sharpen"][0]), 65535)


def test_float_pictures_are_not_clipped():
    pixels = np.float32(PHOTO[..., 0]) - 100
    result = filtered(Image.fromarray(pixels), "laplacian", "in.tif", "out.tif")
    np.testing.assert_array_equal(result, correlate(pixels, NAMED_KERNELS["laplacian"][0]))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("kernel", ["blur", "sobel"])
def test_alpha_is_kept(mode, kernel):
    image = Image.fromarray(np.dstack([PHOTO, PHOTO[::-1, :, 0]])).convert(mode)
    result = filtered(image, kernel)
    assert result.mode == mode
    assert result.getchannel("A").tobytes() == image.getchannel("A").tobytes()


def test_hidden_color_does_not_bleed_into_a_blur():
    image = Image.new("P", (20, 20), 0)
    image.putpalette([0, 0, 0, 250, 200, 100])
    image.paste(1, (5, 5, 15, 15))
    pixels = np.asarray(filtered(image, "blur", transparency=0))
    assert np.all(pixels[5:15, 5:15] == [250, 200, 100, 255])
    assert np.count_nonzero(pixels[..., 3]) == 100


def test_exif_rotation_is_applied_once():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    result = filtered(Image.fromarray(PHOTO), "identity", exif=exif)
    np.testing.assert_array_equal(result, np.rot90(PHOTO, -1))
    assert ExifTags.Base.Orientation not in result.getexif()


def test_the_color_profile_is_kept():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    result = filtered(Image.fromarray(PHOTO), "blur", "in.jpg", "out.jpg", icc_profile=profile)
    assert result.info["icc_profile"] == profile


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("text.png", "old.png", "text.png is not a picture"),
        ("cut.png", "old.png", "cannot read the picture cut.png"),
        (".", "old.png", "is a directory, so old.png must name one too"),
        ("clear.png", "old.jpg", "JPEG would lose the picture's transparency"),
        ("deep.png", "old.jpg", "JPEG cannot hold uint16 pixels"),
        ("clear.png", "out.txt", "out.txt does not end in a picture format"),
        ("clear.png", "missing/out.png", "cannot write missing/out.png: No such file"),
    ],
)
def test_refusals_name_the_cause_and_change_no_file(tmp_path, source, target, message):
    Image.new("RGBA", (4, 4)).save("clear.png")
    Image.new("I;16", (4, 4)).save("deep.png")
    Image.fromarray(PHOTO).save("old.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "old.png").read_bytes()[:5000])
    (tmp_path / "text.png").write_text("hello")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run("filter", source, "--kernel", "blur", "-o", target)[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Image.fromarray(PHOTO).save("photo.png")
    monkeypatch.setattr("os.fsync", full_disk)
    message, _ = run("filter", "photo.png", "--kernel", "blur", "-o", "photo.png")
    assert message == "convolt: cannot write photo.png: No space left on device"
    assert [path.name for path in tmp_path.iterdir()] == ["photo.png"]
    with Image.open("photo.png") as kept:
        np.testing.assert_array_equal(kept, PHOTO)
