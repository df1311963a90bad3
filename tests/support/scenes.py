"""Pictures of colored boxes, with Darknet's files around them. The color tells the class."""

import numpy as np
from PIL import Image

from tests.support.darknet_files import write_cfg

COLORS = (255, 0, 0), (0, 255, 0)
UNIT = "conv filters=16 size=3 pad=1 batch_normalize=1 activation=leaky"
HEAD = "conv filters=14 activation=linear | yolo classes=2 num=2 anchors=8,8,12,12 jitter=.1"
DETECTOR = f"{UNIT} stride=2 | {UNIT} stride=2 | {UNIT} | {HEAD}"


def write_scenes(folder, count, seed=0, size=(48, 40)):
    """Writes a list beside the folder too."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for number in range(count):
        pixels, lines = np.zeros((*size[::-1], 3), np.uint8), []
        for half in random.permutation(2)[: number % 3]:
            kind, sides = random.integers(2), random.integers(11, 19, 2)
            low = random.integers(np.array(size) // (2, 1) - sides) + np.array(
                [half * size[0] // 2, 0]
            )
            pixels[low[1] : low[1] + sides[1], low[0] : low[0] + sides[0]] = COLORS[kind]
            lines.append(
                " ".join(map(str, [kind, *(low + sides / 2) / size, *sides / size])) + "\n"
            )
        Image.fromarray(pixels).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text("".join(lines))
    folder.with_suffix(".txt").write_text(
        "".join(f"{folder.name}/{at}.png\n" for at in range(count))
    )


def write_detector_run(folder, net="", head="", count=12):
    """Gives the words that train on it, up to the name of the run's folder."""
    write_scenes(folder / "train", count)
    write_scenes(folder / "valid", max(count // 4, 6), seed=1)
    (folder / "obj.names").write_text("red\ngrün\n")
    (data := folder / "obj.data").write_text(
        "classes=2\ntrain=train.txt\nvalid=valid.txt\nnames=obj.names\n"
    )
    cfg = write_cfg(folder, f"{DETECTOR} {head}", f"batch=8 learning_rate=.005 {net}", (3, 32, 32))
    return ["train", cfg, data, "--out"]
