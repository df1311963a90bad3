"""No command writes over an input, and each checks its output paths before its work."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from convolt.darknet import Network
from tests.support import onnx_files
from tests.support.darknet_files import cfg_text
from tests.support.run_command import run

DETECT = "detect yolo.cfg yolo.weights --names names.txt"
TRAIN = "train net.cfg --steps 1"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, layers in (
        ("yolo", "conv filters=7 | yolo classes=2"),
        ("net", "conn output=2 | soft"),
    ):
        Path(f"{name}.cfg").write_text(cfg_text(layers, "batch=2", (3, 4, 4)))
        Network(f"{name}.cfg").save_weights(f"{name}.weights")
    for name in ("cat", "dog"):
        Path("pets", name).mkdir(parents=True)
        for number in range(2):
            Image.new("RGB", (4, 4), (number, 9, 9)).save(f"pets/{name}/{number}.png")
    Path("names.txt").write_text("cat  # a remark\ndog\n")
    Path("train.list").write_text("pets/cat/0.png\npets/dog/0.png\n")
    Path("pets.data").write_text("train=train.list\nlabels=names.txt\n")
    Path("kernel.txt").write_text("2\n")
    np.save("x.npy", np.ones((1, 3, 4, 4), np.float32))
    Path("out").mkdir()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(line):
    """The message. Nothing else is printed, and no file has changed."""
    before = contents()
    status, printed = run(*line.split())
    assert (printed, contents()) == ("", before)
    return status


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("line", "output", "victim"),
    [
        *((f"{DETECT} -i pets/cat --json b.json", "b.json", name) for name in DETECT.split()[1:3]),
        (f"{DETECT} -i pets/cat/0.png -o a.png", "a.png", "names.txt"),
        (f"{DETECT} -i pets/cat -o out", "out/0.png", "pets/cat/1.png"),
        ("run net.cfg net.weights -i x.npy -o a.npz", "a.npz", "net.weights"),
        ("run net.cfg net.weights -i input=x.npy -o a.npz", "a.npz", "x.npy"),
        ("filter pets/cat/0.png -k kernel.txt -o a.png", "a.png", "kernel.txt"),
        (f"{TRAIN} pets --out out", "out/loss.png", "pets/dog/1.png"),
        (f"{TRAIN} pets --out out", "out/names.txt", "net.cfg"),
        (f"{TRAIN} pets --out out --weights net.weights", "out/loss.png", "net.weights"),
        (f"{TRAIN} pets.data --out out", "out/names.txt", "train.list"),
        (f"{TRAIN} pets.data --out out", "out/loss.png", "pets.data"),
    ],
)
def test_an_output_that_is_linked_to_an_input_is_refused(link, line, output, victim):
    link(Path(output), Path(victim).resolve())
    assert f"{output} is the input {victim}," in refusal(line)


@pytest.mark.parametrize("spelling", ["{}", "out/../{}", "missing/../{}", "here/{}"])
def test_another_spelling_of_an_input_is_refused(spelling):
    Path("here").symlink_to(Path.cwd())
    for victim in ("yolo.weights", "pets/cat/1.png"):
        assert "is the input" in refusal(f"{DETECT} -i pets/cat --json {spelling.format(victim)}")


def test_a_models_external_data_is_an_input():
    text = "(float[1, 3, 4, 4] x) => (y) { y = Conv(x, w) }"
    model = onnx_files.model(text, w=np.ones((1, 3, 1, 1), np.float32))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.npz", size_threshold=0)
    assert "m.npz is the input" in refusal("run m.onnx -i x.npy -o m.npz")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{DETECT} -i pets/cat/0.png -o a.png --json out/../a.png", "two outputs would be one"),
        (f"{DETECT} -i pets/cat -o new --json new/1.png", "two outputs would be one"),
        (f"{DETECT} -i pets/cat -o new --json new", "cannot write new: it is a folder"),
        (f"{DETECT} -i pets/cat --json missing/b.json", "cannot write missing/b.json: No such"),
        (f"{DETECT} -i pets/cat --json x.npy/b.json", "cannot write x.npy/b.json: Not a dir"),
        (f"{DETECT} -i pets/cat --json pipe", "cannot write pipe: it is no regular file"),
        (f"{DETECT} -i pets/cat --json loop", "cannot write loop: Too many levels"),
        (f"{DETECT} -i pets/cat --json {'n' * 300}", "File name too long"),
        (f"{DETECT} -i pets/cat -o x.npy", "x.npy: File exists"),
        (f"{DETECT} -i missing.png -o a.txt", "a.txt does not end in a picture format"),
        ("filter missing.png -k box -o missing/a.png", "cannot write missing/a.png"),
        ("run net.cfg net.weights -i missing.npy -o missing/a.npz", "cannot write missing/a.npz"),
        (f"{TRAIN} pets --out out", "cannot write out/loss.png: it is a folder"),
        (f"{TRAIN} pets --out pets/cat", "--out pets/cat lies among the classes in pets"),
        (f"{TRAIN} . --out run", "--out run lies among the classes in ."),
    ],
)
def test_an_output_that_cannot_be_written_is_named_before_the_work(line, message):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    Path("out/loss.png").mkdir()
    assert message in refusal(line)


def test_training_beside_its_labels_file_leaves_that_as_it_is():
    before = contents()
    assert run(*f"{TRAIN} pets.data --out .".split())[0] == 0
    assert before.items() < contents().items()


def test_the_boxes_may_go_into_the_folder_that_is_made_for_the_pictures():
    assert run(*f"{DETECT} -i pets/cat -o new/drawn --json new/drawn/b.json".split())[0] == 0
    assert len(json.loads(Path("new/drawn/b.json").read_text())) == 2
    assert {path.name for path in Path("new/drawn").iterdir()} == {"0.png", "1.png", "b.json"}


def test_a_picture_may_be_filtered_in_place():
    assert run("filter", "pets/cat/1.png", "-k", "kernel.txt", "-o", "pets/cat/1.png")[0] == 0
    with Image.open("pets/cat/1.png") as picture:
        assert picture.getpixel((0, 0)) == (2, 18, 18)
