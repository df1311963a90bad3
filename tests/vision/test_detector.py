"""Ultralytics' layouts, through `Detector` and the commands."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import convolt
from convolt.vision import Detector, images
from tests.support.onnx_files import model, save
from tests.support.run_command import run

NAMES = {"names": "{0: 'cat', 1: \"dog's\"}"}
PICTURE = np.zeros((40, 80, 3), np.uint8)  # on the canvas of 64x64: times 0.8, and 16 down
# Centre and size, and the scores of two classes. The second is the first again, a little worse.
BOXES = np.array([[32, 32, 16, 16, 0.1, 0.9], [33, 32, 16, 16, 0, 0.8], [32, 32, 16, 16, 0.5, 0.3]])
PLACES = 8 * 8 + 4 * 4 + 2 * 2


def padded(rows, count):
    return np.pad(rows, [(0, count - len(rows)), (0, 0)])


OUTPUTS = {
    "v5": padded(np.insert(BOXES * [1, 1, 1, 1, 2, 2], 4, 0.5, 1), 3 * PLACES),
    "v8": padded(BOXES, PLACES).T,
    "final": padded(np.array([[24, 24, 40, 40, 0.9, 1], [24, 24, 40, 40, 0.5, 0]]), 300),
}


def detector_file(folder, output, sizes="1,3,64,64", **metadata):
    text = f"""(float[{sizes}] x) => (y) {{
        m = ReduceMean<keepdims=0>(x) n = Mul(m, z) y = Add(n, rows) }}"""
    parsed = model(text, z=np.float32(0), rows=np.float32(output)[None])
    onnx.helper.set_model_props(parsed, metadata)
    onnx.save(parsed, folder / "m.onnx")
    return folder / "m.onnx"


@pytest.mark.parametrize("metadata", [NAMES, {}])
@pytest.mark.parametrize("layout", OUTPUTS)
def test_each_layout_gives_the_same_boxes(tmp_path, layout, metadata):
    detector = Detector(detector_file(tmp_path, OUTPUTS[layout], **metadata))
    found = detector(PICTURE)
    assert [one.class_id for one in found] == [1, 0]
    np.testing.assert_allclose([one.prob for one in found], [0.9, 0.5], 1e-6)
    np.testing.assert_allclose(found[0].box, [0.5, 0.5, 0.25, 0.5])
    assert detector.names == (
        ["cat", "dog's"] if metadata else [] if layout == "final" else ["0", "1"]
    )
    assert len(detector.detect(PICTURE, threshold=0.6)) == 1


def test_one_class_of_yolov5_is_not_taken_for_an_end_to_end_model(tmp_path):
    (found,) = Detector(detector_file(tmp_path, OUTPUTS["v5"][:, :6]))(PICTURE)
    assert (found.class_id, found.prob, found.box.w) == (0, 0.5, 0.25)


def test_free_sizes_follow_the_metadata_and_masks_are_left_out(tmp_path):
    output = np.vstack([OUTPUTS["v8"], np.ones((32, PLACES))])
    path = detector_file(tmp_path, output, "n,3,h,w", imgsz="[64, 64]", task="segment", **NAMES)
    assert Detector(convolt.load(path))(PICTURE)[0].box == (0.5, 0.5, 0.25, 0.5)


@pytest.mark.parametrize(
    ("output", "metadata", "message"),
    [
        (OUTPUTS["v8"], {"task": "obb"}, "its task is 'obb'"),
        (np.zeros(10), {}, r"shape \(1, 10\), which is no YOLO layout"),
        (OUTPUTS["v8"], {"names": "__import__('os')"}, "its metadata 'names' is"),
    ],
)
def test_another_model_is_refused(tmp_path, output, metadata, message):
    with pytest.raises(ValueError, match=rf"m\.onnx: .*{message}"):
        Detector(detector_file(tmp_path, output, **metadata))


def test_the_letterbox_is_opencvs():
    cv2 = pytest.importorskip("cv2")
    pixels = np.random.default_rng(0).random((45, 100, 3), np.float32)
    canvas, place = images.letterboxed_for_ultralytics(pixels.transpose(2, 0, 1), 64, 64)
    assert place == (0, 17, 64, 29)
    np.testing.assert_allclose(
        canvas[:, 17:46].transpose(1, 2, 0), cv2.resize(pixels, (64, 29)), atol=1e-4
    )
    assert canvas[0, 0, 0] == np.float32(114 / 255)


@pytest.fixture
def folder(tmp_path):
    """Two pictures, with a broken one between them."""
    (tmp_path / "in").mkdir()
    for name in "ac":
        Image.fromarray(PICTURE).save(tmp_path / f"in/{name}.png")
    (tmp_path / "in/b.png").write_text("no picture")
    return tmp_path / "in"


def test_detect_takes_an_export_and_a_folder(tmp_path, folder):
    path, report = detector_file(tmp_path, OUTPUTS["final"]), tmp_path / "boxes.json"
    status, _ = run("detect", path, "-i", folder, "-o", tmp_path / "out", "--json", report)
    assert status == "convolt: 1 of 3 pictures failed"
    best = [entry["detections"][0] for entry in json.loads(report.read_text())]
    assert [(one["name"], one["corners"]) for one in best] == [("1", [30, 10, 50, 30])] * 2
    (tmp_path / "names").write_text("chat\nchien\n")
    assert "chien" in run("detect", path, "-i", folder / "a.png", "--names", tmp_path / "names")[1]


def test_classify_takes_a_folder_and_the_models_names(tmp_path, folder):
    status, printed = run("classify", detector_file(tmp_path, [0.2, 0.8], **NAMES), "-i", folder)
    assert status == "convolt: 1 of 3 pictures failed"
    assert f"{folder / 'c.png'}:\n 80.00%  dog's\n 20.00%  cat\n" in printed


def test_run_writes_a_picture_with_the_normalisation_undone(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    arguments = (
        "-i",
        tmp_path / "in.png",
        "-o",
        tmp_path / "out.png",
        "--mean",
        ".4,.5,.6",
        "--std",
        ".2",
    )
    assert (
        run("run", save(tmp_path, "(float[1,3,h,w] x) => (y) { y = Identity(x) }"), *arguments)[0]
        == 0
    )
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), pixels)
    _, printed = run("run", save(tmp_path, "(float[1,3,h,w] x) => (y) { y = Exp(x) }"), *arguments)
    assert "and is clipped" in printed
    status, _ = run(
        "run",
        save(
            tmp_path,
            "(float[1,3,h,w] x) => (y) { y = Flatten(x) z = Neg(x) }".replace("(y)", "(y, z)"),
        ),
        *arguments,
    )
    assert "has 2 outputs, which need an .npz file" in status
