"""The commands on Darknet's files, and the data sets that `convolt train` reads."""

import colorsys
import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convolt.cli.train import train
from convolt.darknet import Network
from convolt.darknet.training.augmentation import Augmentation
from convolt.darknet.training.datasets import read_data_set
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.vision.colors import recolored
from tests.support.darknet_files import network, write_cfg
from tests.support.paths import ROOT
from tests.support.run_command import run

EXAMPLES = ROOT / "examples"
CLASSIFIER = """conv filters=4 size=3 activation=leaky | avgpool |
connected output=2 activation=linear | softmax"""
NET = "batch=8 learning_rate=0.1 max_batches=40 min_crop=8 max_crop=8"
COLORS = {"cat": (200, 30, 30), "dog": (30, 30, 200)}


@pytest.fixture
def pets(tmp_path, monkeypatch):
    """A working directory with a cfg, a folder of classes, and a data file with its lists."""
    monkeypatch.chdir(tmp_path)
    write_cfg(tmp_path, CLASSIFIER, NET, (3, 8, 8))
    paths = [f"pets/{name}/{number}.png" for number in range(10) for name in COLORS]
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 10), COLORS[path.parent.name]).save(path)
    Path("train.list").write_text("\n".join(paths[4:]))
    Path("valid.list").write_text("\n".join(paths[:4]))
    Path("pets.names").write_text("cat\ndog\n")
    Path("pets.data").write_text(
        "classes=2\ntrain=train.list\nvalid=valid.list\nlabels=pets.names\n"
    )


@pytest.fixture
def detector(tmp_path):
    """It finds one object of class 1 wherever a quarter of the picture is white."""
    layers = "conv filters=7 activation=linear | yolo classes=2 anchors=1,1"
    net = network(tmp_path, layers, shape=(1, 2, 2))
    net.layers[0].weights, net.layers[0].biases = [0, 0, 0, 0, 80, 0, 0], [0, 0, 0, 0, -60, -20, 20]
    net.save_weights(tmp_path / "net.weights")
    (tmp_path / "names").write_text("other\n[red]a\x1b[2Jb\n")
    (tmp_path / "pictures").mkdir()
    picture = Image.new("RGB", (200, 100))
    picture.paste("white", (100, 50, 200, 100))
    picture.save(tmp_path / "pictures/one.png")
    return "detect", tmp_path / "net.cfg", tmp_path / "net.weights", "--names", tmp_path / "names"


def test_inspect_prints_darknets_table(tmp_path):
    cfg = write_cfg(
        tmp_path, "conv filters=16 size=3 pad=1 | max size=2 stride=2", "", (3, 416, 416)
    )
    status, printed = run("inspect", cfg)
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert status == 0
    assert "0 conv 16 3 x 3/1 416 x 416 x 3 416 x 416 x 16 0.150" in lines
    assert "1 max 2 x 2/2 416 x 416 x 16 208 x 208 x 16 0.003" in lines
    assert "Total BFLOPs 0.152" in lines


def test_detect_draws_and_reports_a_folder_and_names_a_bad_picture(tmp_path, detector):
    (tmp_path / "pictures/bad.jpg").write_text("not one")
    outputs = "-o", tmp_path / "drawn", "--json", tmp_path / "found.json"
    status, printed = run(*detector, "--input", tmp_path / "pictures", *outputs)
    assert status == "convolt: 1 of 2 pictures failed"
    assert "bad.jpg is not a picture" in printed
    assert r"100.0%  [red]a\x1b[2Jb  (left 100, top 50, right 200, bottom 100)" in printed
    (entry,) = json.loads((tmp_path / "found.json").read_text())
    (found,) = entry["detections"]
    assert (found["name"], found["box"]) == ("[red]a\x1b[2Jb", [0.75, 0.75, 0.5, 0.5])
    drawn = np.asarray(Image.open(tmp_path / "drawn/one.png"))
    assert np.ptp(drawn[75, 100]) > 100
    assert (drawn[75, 150].tolist(), drawn[75, 50].tolist()) == ([255] * 3, [0] * 3)


def test_a_name_that_the_terminal_lacks_is_spelled_out(tmp_path, detector, fresh_python):
    (tmp_path / "names").write_text("other\nla crème brûlée\n")
    words = ["convolt", *map(str, detector), "--input", str(tmp_path / "pictures")]
    code = f"import sys, convolt.cli; sys.argv = {words}; convolt.cli.main()"
    assert r"la cr\xe8me" in fresh_python(code, PYTHONIOENCODING="ascii")


@pytest.mark.parametrize("name", ["DejaVuSans.ttf", "pictures"])
def test_a_bad_font_is_named_before_the_work(tmp_path, detector, name):
    (tmp_path / "DejaVuSans.ttf").write_text("not one")
    words = "-i", tmp_path / "pictures", "-o", tmp_path / "drawn", "--font", tmp_path / name
    status, printed = run(*detector, *words)
    assert (f"--font {tmp_path / name} is not a TrueType" in status, printed) == (True, "")


def test_a_font_draws_the_names(tmp_path, detector):
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSerif.ttf")
    words = *detector, "-i", tmp_path / "pictures/one.png", "-o"
    assert run(*words, tmp_path / "a.png")[0] == run(*words, tmp_path / "b.png", "--font", font)[0]
    assert (tmp_path / "a.png").read_bytes() != (tmp_path / "b.png").read_bytes()


def test_detect_does_not_draw_over_its_input(tmp_path, detector):
    status, _ = run(*detector, "--input", tmp_path / "pictures", "-o", tmp_path / "pictures")
    assert "one.png is the input" in status


@pytest.mark.parametrize(("data", "held_out"), [("pets", 2), ("pets.data", 4)])
def test_train_and_then_classify(pets, data, held_out):
    status, printed = run("train", "net.cfg", data, "--out", "run")
    assert status == 0
    assert re.search(r"step 40: loss 0\.\d+, [\d,]+ images/s", printed)
    assert f"Held-out accuracy: 100.0% of {held_out}" in printed
    assert Path("run/loss.png").read_bytes().startswith(b"\x89PNG")
    model = "net.cfg", "run/final.weights"
    status, printed = run("classify", *model, "-i", "pets/dog/0.png", "--names", "run/names.txt")
    assert printed.split()[1::2] == ["dog", "cat"]
    assert run("run", *model, "-i", "pets/dog/0.png", "-o", "out.npz")[0] == 0
    assert f"{np.load('out.npz')['softmax_3'].max():.2%}" == printed.split()[0]


def test_fine_tuning_and_useless_runs(pets):
    assert run("train", "net.cfg", "pets", "--out", "first")[0] == 0
    again = "train", "net.cfg", "pets", "--weights", "first/final.weights"
    assert "max_batches=40 is used up" in run(*again, "--out", "none")[0]
    assert run(*again, "--out", "cleared", "--clear", "--steps", 3)[0] == 0
    assert Network("net.cfg", "cleared/final.weights").seen == 24

    trained = Network("net.cfg", "first/final.weights").layers[0].weights
    frozen = CLASSIFIER.replace("avgpool", "avgpool stopbackward=1 | connected output=3")
    write_cfg(Path(), frozen, NET.replace("batch=8", "batch=1"), (3, 8, 8))
    status, printed = run(*again, "--out", "tuned", "--layers", 2)
    assert (status, "batch=1 for a pass" in printed) == (0, True)
    assert_array_equal(Network("net.cfg", "tuned/final.weights").layers[0].weights, trained)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_data_file_from_windows_reads_like_the_clean_one(pets, encoding):
    net = Network("net.cfg")
    clean = read_data_set(Path("pets.data"), net, 0)
    text = (
        "# Pets\nCLASSES = '2' # both\n\ntrain = .\\train.list\nValid=valid.list\nlabels=pets.names"
    )
    Path("pets.data").write_text(text, encoding, newline="\r\n")
    Path("train.list").write_text(Path("train.list").read_text().replace("/", "\\"), encoding)
    saved = read_data_set(Path("pets.data"), net, 0)
    assert saved.examples.paths == clean.examples.paths
    assert (saved.names, saved.held_out.tolist()) == (clean.names, clean.held_out.tolist())


def test_the_classes_are_counted_and_an_empty_one_gets_a_warning(pets):
    words = "train", "net.cfg", "--steps", 1, "--out"
    assert run(*words, "full", "pets.data")[1].startswith("Examples per class: cat: 10, dog: 10\n")
    Path("train.list").write_text("pets/cat/5.png\npets/cat/6.png")
    printed = run(*words, "listed", "pets.data")[1]
    assert "cat: 4, dog: 2\nconvolt: warning: a class is empty, with no example" in printed
    for path in Path("pets/cat").iterdir():
        path.unlink()
    status, printed = run(*words, "folder", "pets")
    assert (status, "cat: 0, dog: 10\n" in printed, "train on: cat\n" in printed) == (0, True, True)


def test_a_labels_file_may_have_names_to_spare(pets):
    Path("pets.names").write_text("cat\ndog\nfox\n")
    status, printed = run("train", "net.cfg", "pets.data", "--out", "run", "--steps", 1)
    assert (status, "only the first 2 are used" in printed) == (0, True)
    assert Path("run/names.txt").read_text() == "cat\ndog\n"


def edit_cfg(old, new):
    text = Path("net.cfg").read_text()
    assert old in text
    Path("net.cfg").write_text(text.replace(old, new))


def resumed(*words, data="pets"):
    with mock.patch.dict(train.__globals__, write_chart=mock.Mock()):  # most of a short run's time
        return run("train", "net.cfg", data, "--out", "run", "--resume", "--steps", *words)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: edit_cfg("batch=8", "batch=4"), "batch in [net] was 8, and is now 4"),
        (lambda: edit_cfg("=leaky", "=relu"), "activation in layer 0 was leaky, and is now relu"),
        (lambda: edit_cfg("[net]", "[net]\ndecay=0"), "decay in [net] was 0.0001, and is now 0"),
        (lambda: edit_cfg("min_crop=8", ""), "min_crop in [net] was 8, and is now absent"),
        (
            lambda: edit_cfg("[softmax]", "[softmax]\n[cost]"),
            "layer 4 was absent, and is now [cost]",
        ),
        (
            lambda: edit_cfg("batches=40", "batches=30"),
            "max_batches in [net] was 40, and is now 30",
        ),
        (
            lambda: Path("pets/dog").rename("pets/fox"),
            "name 1 of the classes was 'dog', and is now",
        ),
        (
            lambda: Path("pets/dog/3.png").rename("pets/cat/a.png"),
            "the training data was a set of 18",
        ),
        (lambda: Image.new("RGB", (12, 10)).save("pets/dog/3.png"), "data was a set of 18"),
    ],
)
def test_resuming_another_run_is_refused_by_name_unless_it_is_accepted(pets, change, message):
    assert resumed(2)[0] == 0
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    change()
    assert message in resumed(4)[0]
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    status, printed = resumed(4, "--accept-changes")
    assert (status, message in printed) == (0, True)
    assert resumed(5)[0] == 0


def test_resuming_on_other_arrays_or_another_split_is_refused(pets):
    x, y = np.random.default_rng(0).random((20, 3, 8, 8), np.float32), np.arange(20) % 2
    np.savez("first.npz", x=x, y=y)
    assert resumed(2, data="first.npz")[0] == 0
    assert (
        "--held-out was 0.1, and is now 0.2" in resumed(3, "--held-out", 0.2, data="first.npz")[0]
    )
    for arrays in ({"x": x / 2, "y": y}, {"x": x, "y": 1 - y}, {"x": x[::-1], "y": y}):
        np.savez("other.npz", **arrays)
        assert "the training data was" in resumed(3, data="other.npz")[0]
    np.savez_compressed("same.npz", y=np.uint8(y), x=np.asfortranarray(x, float))
    assert resumed(3, data="same.npz")[0] == 0


def test_a_run_resumes_after_a_move_a_tidied_cfg_and_a_larger_max_batches(pets):
    assert run("train", "net.cfg", "pets", "--out", "unbroken", "--steps", 4)[0] == 0
    assert resumed(2)[0] == 0
    Path("pets").rename("moved")
    edit_cfg("batch=8\nlearning_rate=0.1", "LEARNING_RATE = .10 # was tuned\nbatch=8\nmomentum=0.9")
    edit_cfg("max_batches=40", "max_batches=50")
    edit_cfg("\n", "\r\n")
    status, printed = resumed(4, data="moved")
    assert (status, "warning" in printed) == (0, False)
    assert Path("run/final.weights").read_bytes() == Path("unbroken/final.weights").read_bytes()


def test_a_checkpoint_without_a_record_resumes_and_gets_one(pets):
    assert run("train", "net.cfg", "pets", "--out", "unbroken", "--steps", 4)[0] == 0
    assert resumed(2)[0] == 0
    arrays = read_checkpoint(path := Path("run/checkpoint.safetensors"))
    for record, message in ((b'{"version": 2}', "version 2, expected 1"), (b"[", "is damaged")):
        write_checkpoint(path, arrays | {"run": np.frombuffer(record, np.uint8)})
        assert message in resumed(4)[0]
    del arrays["run"]
    write_checkpoint(path, arrays)
    assert "from a checkpoint that does not name its cfg and data" in resumed(4)[1]
    assert path.read_bytes() == Path("unbroken/checkpoint.safetensors").read_bytes()


def test_an_unreadable_picture_is_named_before_training(pets):
    Path("pets/dog/3.png").write_bytes(Path("pets/dog/3.png").read_bytes()[:50])
    assert "pets/dog/3.png" in run("train", "net.cfg", "pets", "--out", "run")[0]
    assert not Path("run/final.weights").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((2, 3, 8, 8))}, "it holds x, expected x and y"),
        ({"x": np.zeros((2, 8, 8, 3)), "y": [0, 1]}, "x has shape (2, 8, 8, 3)"),
        ({"x": np.zeros((2, 3, 8, 8)), "y": [0, 2]}, "y holds 2, expected classes from 0 to 1"),
        ({"x": np.full((2, 3, 8, 8), np.nan), "y": [0, 1]}, "x holds NaN"),
    ],
)
def test_wrong_arrays_are_refused(pets, arrays, message):
    np.savez("wrong.npz", **arrays)
    assert f"wrong.npz: {message}" in run("train", "net.cfg", "wrong.npz", "--out", "run")[0]


def test_colors_change_as_in_hsv():
    planes = np.random.default_rng(0).random((3, 1, 50), np.float32)
    want = [
        colorsys.hsv_to_rgb((hue + 0.3) % 1, saturation * 0.7, value * 1.2)
        for hue, saturation, value in (colorsys.rgb_to_hsv(*pixel) for pixel in planes[:, 0].T)
    ]
    assert_allclose(recolored(planes, 0.3, 0.7, 1.2)[:, 0].T, want, 0, 1e-5)


def test_augmentation_stays_within_the_cfgs_ranges(tmp_path):
    def slopes(options):
        """Of a picture that rises by 1 from left to right."""
        augment = Augmentation.of(network(tmp_path, "avgpool", options, (1, 16, 16)))
        ramp, random = (
            np.tile(np.arange(32, dtype=np.float32) / 32, (1, 32, 1)),
            np.random.default_rng(0),
        )
        cuts = np.array([augment(ramp, random)[0, 7:9, 7:9] for _ in range(200)])
        return 16 * (cuts[:, 0, 1] - cuts[:, 0, 0]), 16 * (cuts[:, 1, 0] - cuts[:, 0, 0])

    across, down = slopes("")
    assert (abs(across).min(), abs(across).max(), abs(down).max()) == pytest.approx(
        (0.5, 1, 0), abs=1e-4
    )
    assert 70 < (across < 0).sum() < 130
    across, down = slopes("flip=0 max_crop=16 angle=20")
    assert_allclose(np.hypot(across, down), 1, 1e-4)
    assert 19 < np.degrees(np.arctan2(abs(down), across)).max() <= 20


@pytest.mark.extended
@pytest.mark.parametrize("data", ["digits.npz", "digits"])
def test_the_lenet_example_learns_digits(tmp_path, data):
    subprocess.run([sys.executable, EXAMPLES / "darknet_digits.py", tmp_path], check=True)
    status, printed = run(
        "train", EXAMPLES / "lenet.cfg", tmp_path / data, "--out", tmp_path / "run"
    )
    assert status == 0
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) >= 97
