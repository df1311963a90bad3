"""Training a detector, scoring it, and taking it along as an ONNX file."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import convolt
from convolt.darknet import Network
from convolt.io.checkpoints import read_checkpoint
from convolt.vision import Detector
from tests.darknet.test_layers import FORWARD_ONLY, LAYERS
from tests.support import onnx_files
from tests.support.darknet_files import images, network
from tests.support.run_command import run
from tests.support.scenes import write_detector_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    train = write_detector_run(
        folder, "burn_in=20 max_batches=400 policy=steps steps=300 scales=.1", count=120
    )
    status, printed = run(*train, folder / "run", "--score-every", 200)
    assert status == 0
    assert "Boxes per class: red: " in printed
    return folder


def scores(folder, *model, data="obj.data"):
    status, printed = run(
        "evaluate", *model, "--data", folder / data, "--json", folder / "score.json"
    )
    assert status == 0, status
    return json.loads((folder / "score.json").read_text()), printed


def test_it_learns_and_keeps_its_best_weights(trained):
    found, printed = scores(trained, trained / "net.cfg", trained / "run/best.weights")
    assert found["map50"] > 0.9
    assert [one["name"] for one in found["classes"]] == ["red", "grün"]
    assert "grün" in printed
    history = read_checkpoint(trained / "run/checkpoint.safetensors")["scores"]
    assert history[:, 0].tolist() == [200, 400]
    assert history[:, 1:].sum(1).max() == found["map50"] + found["map"]
    assert (trained / "run/loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [[], ["--boxes"]])
def test_an_export_scores_the_same(trained, options):
    model = trained / "net.cfg", trained / "run/final.weights"
    path = trained / "net.onnx"
    assert run("export", *model, "-o", path, "--names", trained / "obj.names", *options)[0] == 0
    assert scores(trained, path)[0]["map"] == pytest.approx(
        scores(trained, *model)[0]["map"], abs=1e-3
    )
    assert "grün" in run("detect", path, "--input", trained / "valid")[1]


def test_a_resumed_run_has_the_same_bytes(tmp_path):
    train = write_detector_run(tmp_path, "mosaic=1 hue=.1 resize_step=8", "random=1 iou_loss=ciou")
    options = "--score-every", 6
    assert run(*train, tmp_path / "whole", "--steps", 24, *options)[0] == 0
    assert run(*train, tmp_path / "parts", "--steps", 12, *options)[0] == 0
    assert run(*train, tmp_path / "parts", "--steps", 24, "--resume", *options)[0] == 0
    for name in "final.weights", "best.weights", "checkpoint.safetensors":
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()
    (tmp_path / "train/0.txt").write_text("0 .5 .5 .5 .5")
    assert "the training data was" in run(*train, tmp_path / "parts", "--steps", 25, "--resume")[0]


def test_fine_tuning_takes_weights_for_other_classes(trained, tmp_path):
    _, cfg, *rest = write_detector_run(tmp_path)
    cfg.write_text(
        cfg.read_text().replace("filters=14", "filters=16").replace("classes=2", "classes=3")
    )
    (tmp_path / "obj.data").write_text("classes=3\ntrain=train.txt")
    start = "--weights", trained / "run/final.weights", "--steps", 2, "--held-out", 0.5
    status, printed = run("train", cfg, *rest, tmp_path / "run", *start)
    assert status == 0
    assert "is for 2 classes" in printed
    assert "no example to train on: class 2" in printed


@pytest.mark.parametrize("layers", [*LAYERS, *FORWARD_ONLY])
def test_onnx_runtime_gives_each_layers_results(tmp_path, layers):
    net, path = network(tmp_path, layers), tmp_path / "net.onnx"
    net.save_weights(tmp_path / "net.weights")
    assert run("export", tmp_path / "net.cfg", tmp_path / "net.weights", "-o", path)[0] == 0
    onnx.checker.check_model(path, full_check=True)
    onnx_files.assert_same_as_peer(net.fused(), path, images(net, 3))
    onnx_files.assert_same_as_peer(convolt.load(path), path, images(net, 1))


@pytest.mark.parametrize("options", [[], ["--boxes"]])
@pytest.mark.parametrize(
    ("head", "net"),
    [
        ("yolo scale_x_y=1.2 nms_kind=greedynms", ""),
        ("yolo new_coords=1", "letter_box=1"),
        ("region softmax=1", ""),
    ],
)
def test_an_exported_detector_finds_what_its_cfg_does(tmp_path, head, net, options):
    layers = f"conv filters=14 size=3 stride=4 | {head} classes=2 num=2 anchors=2,3,5,4"
    network(tmp_path, layers, net, shape=(3, 24, 32)).save_weights(
        weights := tmp_path / "net.weights"
    )
    assert (
        run("export", tmp_path / "net.cfg", weights, "-o", tmp_path / "net.onnx", *options)[0] == 0
    )
    picture = np.random.default_rng(0).integers(0, 256, (20, 50, 3), np.uint8)
    got, want = (
        [(one.class_id, one.prob, *one.box) for one in Detector(*model)(picture, 0.2)]
        for model in ([tmp_path / "net.onnx"], [tmp_path / "net.cfg", weights])
    )
    assert len(want) > 10
    np.testing.assert_allclose(got, want, 0, 1e-5)
    onnx_files.assert_same_as_peer(
        convolt.load(tmp_path / "net.onnx"), tmp_path / "net.onnx", np.ones((2, 3, 24, 32), "f")
    )


def test_damaged_metadata_is_named(trained, tmp_path):
    assert (
        run(
            "export", trained / "net.cfg", trained / "run/final.weights", "-o", tmp_path / "a.onnx"
        )[0]
        == 0
    )
    exported = convolt.load(tmp_path / "a.onnx")
    clean = exported.metadata["darknet"]
    for text in (
        "{",
        "[]",
        clean.replace('"version": 1', '"version": 2'),
        clean.replace("yolo", "other"),
    ):
        exported.metadata = {"darknet": text}
        with pytest.raises(ValueError, match="its metadata 'darknet' is"):
            Detector(exported)


def test_classifiers_are_scored_by_their_best_guesses(tmp_path):
    net = network(
        tmp_path, "conv filters=8 size=3 activation=linear | avgpool | softmax", shape=(3, 6, 8)
    )
    net.save_weights(weights := tmp_path / "net.weights")
    random = np.random.default_rng(0)
    x, y = random.integers(0, 256, (40, 3, 6, 8), np.uint8), np.arange(40) % 8
    np.savez(tmp_path / "set.npz", x=x, y=y)
    for at, (planes, label) in enumerate(zip(x, y, strict=True)):
        (tmp_path / f"set/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.moveaxis(planes, 0, 2)).save(tmp_path / f"set/{label}/{at}.png")
    order = np.argsort(-Network(tmp_path / "net.cfg", weights).forward(x / 255)[..., 0, 0])
    want = {f"top{k}": (order[:, :k] == y[:, None]).any(1).mean() for k in (1, 5)} | {
        "examples": 40
    }
    assert run("export", tmp_path / "net.cfg", weights, "-o", tmp_path / "net.onnx")[0] == 0
    for model in [tmp_path / "net.cfg", weights], [tmp_path / "net.onnx"]:
        for data in "set", "set.npz":
            assert scores(tmp_path, *model, data=data)[0] == want


def test_no_output_replaces_an_input(trained):
    model = trained / "net.cfg", trained / "run/final.weights"
    assert "would be written over" in run("export", *model, "-o", model[1])[0]
    label = trained / "valid/1.txt"
    assert (
        "would be written over"
        in run("evaluate", *model, "--data", trained / "obj.data", "--json", label)[0]
    )


def test_what_has_no_form_in_onnx_is_named_and_nothing_is_written(tmp_path):
    source = onnx_files.save(tmp_path, "(float[4] x) => (y) { y = NonZero(x) }")
    assert "cannot be exported" in run("export", source, "-o", tmp_path / "out.onnx")[0]
    assert not (tmp_path / "out.onnx").exists()
