"""Label files, and boxes that stay on their objects however a picture is changed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from convolt.darknet import Network
from convolt.darknet.training.batches import batches
from convolt.darknet.training.boxes import read_boxes
from convolt.darknet.training.datasets import read_data_set
from convolt.darknet.training.scenes import Scenes
from tests.support.darknet_files import write_cfg
from tests.support.scenes import DETECTOR, write_detector_run, write_scenes

CLEAN = "0 0.5 0.25 0.125 1\n1 0.75 0.5 0.5 0.25\n"


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(one) for one in ("ascii", "utf-8-sig", "utf-16", "utf-32")),
        *(
            CLEAN.replace(*one).encode()
            for one in [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\n"), (".", ",")]
        ),
        *(CLEAN.replace(" ", one).encode() for one in ("\t", ",", ", ", ";", "  ", "\xa0")),
        CLEAN.replace(" ", ";").replace(".", ",").encode(),
        f"# größe\n{CLEAN}\x1a".encode("cp1252"),
        b"0.0e+00 .5 2.5E-1 +0.125 1.0 # a cat\n1.0 0.75 0.5 0.5 0.25",
    ],
)
def test_a_label_file_as_people_save_it(tmp_path, saved):
    (path := tmp_path / "1.txt").write_bytes(saved)
    assert read_boxes(path, 2).tolist() == [[0.5, 0.25, 0.125, 1, 0], [0.75, 0.5, 0.5, 0.25, 1]]


@pytest.mark.parametrize("saved", [b"", b"\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"# nothing\n"])
def test_an_empty_file_is_a_picture_of_nothing(tmp_path, saved):
    (path := tmp_path / "1.txt").write_bytes(saved)
    assert read_boxes(path, 2).shape == (0, 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 .5 .5 .1 .1", "a class from 0 to 1"),
        ("0.5 .5 .5 .1 .1", "a class from 0 to 1"),
        ("0 320 200 50 60", "from 0 to 1, as shares"),
        ("0 .5 -.1 .1 .1", "from 0 to 1, as shares"),
        ("0 .5 .5 0 .1", "above 0"),
        *(
            (one, "five numbers")
            for one in ("cat .5 .5 .1 .1", "0 .5 .5 .1", "0 nan .5 .1 .1", "0 .1 .1 .2 .1 .2 .2")
        ),
    ],
)
def test_a_wrong_box_is_named_with_its_line(tmp_path, line, message):
    _, cfg, data, _ = write_detector_run(tmp_path)
    (tmp_path / "valid/4.txt").write_text(f"{CLEAN}\n{line}\n")
    with pytest.raises(
        ValueError, match=rf"valid/4.txt, line 4: found '{line}', expected.*{message}"
    ):
        read_data_set(data, Network(cfg), 0)


def test_missing_files_are_named_together_with_the_lists_lines(tmp_path):
    _, cfg, data, _ = write_detector_run(tmp_path)
    for name in "1.png", "2.txt", "3.txt", "7.txt", "8.txt":
        (tmp_path / "train" / name).unlink()
    with pytest.raises(
        ValueError, match=r"train.txt, line 2: there is no picture.*line 3: .*has no 2.txt.*2 more"
    ):
        read_data_set(data, Network(cfg), 0)


@pytest.mark.parametrize("pictures", ["images/train", "VOC/JPEGImages", "set/images", "set/photos"])
def test_labels_in_a_parallel_folder(tmp_path, pictures):
    write_scenes(tmp_path / pictures, 6)
    net = Network(write_cfg(tmp_path, DETECTOR, shape=(3, 32, 32)))
    beside = read_data_set(tmp_path / pictures, net, 0).examples.boxes
    labels = "labels/train" if "train" in pictures else f"{pictures.split('/')[0]}/labels"
    (tmp_path / labels).mkdir(parents=True)
    for path in list((tmp_path / pictures).glob("*.txt")):
        path.rename(tmp_path / labels / path.name)
    moved = read_data_set(tmp_path / pictures, net, 0).examples.boxes
    assert_allclose(np.concatenate(moved), np.concatenate(beside))


@pytest.mark.parametrize(
    ("net", "head"),
    [
        ("", "resize=1.5"),
        ("letter_box=1", "resize=.7"),
        ("mosaic=1", ""),
        ("mosaic=1 letter_box=1", "random=1"),
    ],
)
def test_boxes_stay_on_their_objects(tmp_path, net, head):
    write_scenes(tmp_path / "set", 12, size=(96, 40))
    network = Network(write_cfg(tmp_path, f"{DETECTOR} {head}", f"batch=60 {net}", (3, 128, 160)))
    x, truth = next(batches(network, read_data_set(tmp_path / "set", network, 0), list(range(60))))
    size, marked, colored = np.array(x.shape[:1:-1]), 0, 0
    for image, rows in zip(x, truth, strict=True):
        masks = image[:2] - image[1::-1] > 0.45  # where red wins, and where green does
        colored += masks.sum()
        for *box, kind in rows[rows[:, 2] > 0]:
            low, high = np.rint(
                [(box[:2] + side * np.array(box[2:])) * size for side in (-0.5, 0.5)]
            ).astype(int)
            assert masks[int(kind), low[1] + 2 : high[1] - 2, low[0] + 2 : high[0] - 2].all()
            marked += masks[int(kind), low[1] : high[1], low[0] : high[0]].sum()
    assert marked > 0.93 * colored > 0
    assert ((truth[..., 2] > 0).sum(1).max() > 2) == ("mosaic" in net)


def test_without_jitter_an_image_is_what_detection_sees_or_its_mirror(tmp_path):
    write_scenes(tmp_path / "set", 3, size=(96, 48))
    layers = DETECTOR.replace("jitter=.1", "jitter=0")
    network = Network(write_cfg(tmp_path, layers, "letter_box=1", (3, 96, 96)))
    scenes = Scenes(network, read_data_set(tmp_path / "set", network, 0).examples)
    want, image, mirrored = (
        network.fitted(tmp_path / "set/2.png")[0],
        np.empty(network.shape, "f"),
        set(),
    )
    for seed in range(8):
        scenes.draw([2], np.random.default_rng(seed), image)
        mirrored.add(is_mirrored := not np.allclose(image, want, 0, 0.01))
        assert_allclose(image[..., ::-1] if is_mirrored else image, want, 0, 0.01)
    assert mirrored == {False, True}


def test_random_sizes_change_every_ten_updates_and_end_at_the_cfgs(tmp_path):
    write_scenes(tmp_path / "set", 3)
    network = Network(
        write_cfg(tmp_path, f"{DETECTOR} random=1", "max_batches=2000", (3, 416, 416))
    )
    scenes = Scenes(network, read_data_set(tmp_path / "set", network, 0).examples)
    sizes = np.array([scenes.size_at(update) for update in range(2000)]).reshape(-1, 10, 2)
    assert (sizes == sizes[:, :1, :1]).all()
    assert set(sizes.flat) == set(range(320, 609, 32))
    assert (sizes[-10:] == 416).all()


@pytest.mark.parametrize(("channels", "mode"), [(1, "RGB"), (3, "L"), (3, "I;16"), (3, "RGBA")])
def test_any_kind_of_picture_and_a_large_photograph(tmp_path, channels, mode):
    write_scenes(tmp_path / "set", 1)
    Image.new(mode, (40, 30), 65535 if mode == "I;16" else "white").save(tmp_path / "set/0.png")
    Image.new("RGB", (1600, 1200), "white").save(tmp_path / "set/big.jpg")
    (tmp_path / "set/big.txt").write_text("")
    network = Network(write_cfg(tmp_path, DETECTOR, "batch=8", (channels, 32, 32)))
    data = read_data_set(tmp_path / "set", network, 0)
    assert next(batches(network, data, list(range(8))))[0][..., 16, 16].min() == 1
    assert data.examples.in_bytes(1).size == (200, 150)
