"""Each main job once, with nothing but what a wheel and its extras install.

The wheel workflow runs this on every system and Python, so it touches every dependency, and starts
the commands as a user does.
"""

import ctypes
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import convolt
import convolt.onnxruntime as ort
from convolt import _core, ndimage, signal
from convolt.train import Adam, Trainer
from tests.support import reference
from tests.support.reference import assert_close, normal
from tests.support.saved import assert_results, recorded, unpacked
from tests.support.scenes import write_detector_run

NAMES = ["красный прямоугольник", "зелёный прямоугольник"]
TF1_PROGRAM = """
import numpy as np, tensorflow as tf
tf.flags.DEFINE_integer("steps", 1, "")
def main(_):
    weight = tf.Variable(np.zeros((1, 1, 1, 1), np.float32))
    y = tf.nn.conv2d(tf.ones([1, 2, 2, 1]), weight, [1] * 4, "SAME")
    loss = tf.reduce_mean(tf.square(y - 3))
    step = tf.train.GradientDescentOptimizer(0.25).minimize(loss)
    summary = tf.summary.scalar("loss", loss)
    with tf.Session() as session, tf.summary.FileWriter("events") as writer:
        session.run(tf.global_variables_initializer())
        for at in range(tf.flags.FLAGS.steps):
            writer.add_summary(session.run([step, summary])[1], at)
        tf.train.Saver().save(session, "saved/model")
        tf.train.Saver().save(session, "saved/model")
    with tf.Session() as session:
        tf.train.Saver().restore(session, tf.train.latest_checkpoint("saved"))
        print(session.run(weight).item())
tf.app.run(main)
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (folder := tmp_path / "Zoë's 模型").mkdir()
    monkeypatch.chdir(folder)


def start(module, *words):
    command = [sys.executable, "-m", module, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def output_of(*words, module="convolt"):
    done = start(module, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_a_layer_on_threads(set_threads, precision):
    set_threads(3)
    x, weight = normal(2, 32, 40, 40), normal(48, 32, 3, 3)
    layer = pickle.loads(pickle.dumps(convolt.Conv2d(weight, padding=1, precision=precision)))
    want = reference.conv2d(x, weight, padding=1)
    assert np.abs(layer(x) - want).max() < {"highest": 3e-5, "high": 1e-3}[precision] * want.max()


def test_scipys_filters():
    image, kernel = normal(60, 70), normal(25, 25)
    want = reference.conv2d(image[None, None], kernel[None, None], padding=12)[0, 0]
    assert_close(ndimage.correlate(image, kernel, mode="constant"), want, np.float32)
    assert_close(signal.fftconvolve(image, kernel[::-1, ::-1], "same"), want, np.float32)
    assert ndimage.gaussian_filter(np.full((9, 9), 7, np.uint8), 2).tolist() == [[7] * 9] * 9


def test_pictures_are_filtered_in_place_and_at_their_depth():
    Image.new("RGB", (9, 7), (10, 20, 30)).save("in.png")
    np.save("twice.npy", [[2.0]])
    output_of("filter", "in.png", "-k", "twice.npy", "-o", "in.png")
    with Image.open("in.png") as result:
        assert result.getcolors() == [(63, (20, 40, 60))]
    deep = np.arange(60, dtype=np.uint16).reshape(4, 5, 3) * 500
    tifffile.imwrite("in.tif", deep, compression="lzw")
    output_of("filter", "in.tif", "-k", "twice.npy", "-o", "deep.png")
    output_of("filter", "deep.png", "-k", "identity", "-o", "in.tif")
    np.testing.assert_array_equal(tifffile.imread("in.tif"), deep * 2)


def test_a_detector_is_trained_resumed_exported_and_run():
    words = write_detector_run(Path())
    Path("obj.names").write_text("\r\n".join(NAMES), "cp1251", newline="")
    output_of(*words, "whole", "--steps", 4)
    output_of(*words, "parts", "--steps", 2)
    output_of(*words, "parts", "--steps", 4, "--resume")
    assert Path("whole/final.weights").read_bytes() == Path("parts/final.weights").read_bytes()
    assert Path("whole/loss.png").read_bytes().startswith(b"\x89PNG")

    model = "net.cfg", "whole/final.weights"
    output_of("export", *model, "--names", "whole/names.txt", "-o", "net.onnx")
    output_of("evaluate", "net.onnx", "--data", "obj.data", "--json", "score.json")
    assert [one["name"] for one in json.loads(Path("score.json").read_bytes())["classes"]] == NAMES
    output_of("detect", "net.onnx", "-i", "valid", "--threshold", 0.001, "--json", "boxes.json")
    assert all(picture["detections"] for picture in json.loads(Path("boxes.json").read_bytes()))
    assert "conv 3x3" in output_of("inspect", "net.onnx")

    x, session = normal(2, 3, 32, 32), ort.InferenceSession("net.onnx")
    assert_results(session.run(None, {session.get_inputs()[0].name: x}), [convolt.load(*model)(x)])


def test_a_trainer_learns_and_is_restored():
    def trainer():
        return Trainer(
            lambda layers, x: layers.dense(layers.conv(x, 4, 3), 2), (1, 6, 6), Adam(0.01)
        )

    first, second, images = trainer(), trainer(), normal(64, 1, 6, 6)
    labels = (images.sum((1, 2, 3)) > 0).astype(int)
    first.fit(images, labels, steps=100)
    first.save("state.safetensors")
    second.restore("state.safetensors")
    second.save("state.safetensors")
    assert (second.predict(images).argmax(1) == labels).all()


@pytest.mark.parametrize(
    ("archive", "model", "results"),
    [
        ("tensorflow_1", "images.pb", "images.npz"),
        ("tensorflow_1", "suppression.pb", "suppression.npz"),
        ("paddle_2", "net.pdmodel", "results.npz"),
    ],
)
def test_other_frameworks_files(archive, model, results):
    x, want = recorded(unpacked(archive, Path()) / results)
    assert_results(pickle.loads(pickle.dumps(convolt.load(model)))(x), want)


def test_a_tensorflow_program():
    Path("program.py").write_text(TF1_PROGRAM)
    assert output_of("program.py", "--steps=2", module="convolt.tf1") == "2.25\n"
    assert list(Path("events").iterdir())


def test_the_c_library():
    (path,) = (
        one
        for one in Path(_core.__file__).parent.glob("lib/libconvolt.*")
        if one.suffix in (".so", ".dylib", ".dll")
    )
    x, kernel, out = np.float32([1, 2, 3, 4]), np.float32([1, 10]), np.zeros(3, np.float32)
    x_at, kernel_at, out_at = (ctypes.c_void_p(array.ctypes.data) for array in (x, kernel, out))
    ctypes.CDLL(os.fspath(path)).conv1d_fp32(x_at, 1, 1, 4, kernel_at, 2, 1, 0, 1, None, out_at, 1)
    assert out.tolist() == [21, 32, 43]


def test_help_wrong_usage_and_a_bad_file():
    assert "--kernel" in output_of("filter", "--help")
    assert "evaluate" in output_of("--help")
    assert start("convolt", "filter").returncode == 2
    Path("bad.onnx").write_text("<html>")
    done = start("convolt", "inspect", "bad.onnx")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("convolt: bad.onnx: this is not an ONNX file")
