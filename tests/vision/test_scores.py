"""Average precision, beside pycocotools."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from convolt.vision import Box, Detection
from convolt.vision.scores import matched, scored


def as_coco(pictures):
    def entry(number, image, box, class_id, score):
        x, y, w, h = map(float, box)
        place = {"bbox": [x - w / 2, y - h / 2, w, h], "area": w * h, "iscrowd": 0}
        return {
            "id": number,
            "image_id": image,
            "category_id": int(class_id),
            "score": score,
        } | place

    rows = [(image, *one) for image, picture in enumerate(pictures) for one in picture]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": at} for at in range(5)],
        "annotations": [entry(number, *row) for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_that_of_pycocotools(seed):
    random, truths, found = np.random.default_rng(seed), [], []
    for image in range(25):
        rows = random.uniform((0.3, 0.3, 0.1, 0.1, 0), (0.7, 0.7, 0.4, 0.4, 4), (image % 7, 5))
        rows[:, 4] //= 1
        # Some twice, some of another class, and in one picture more than are counted.
        guesses = rows[random.integers(len(rows) or 1, size=450 if image == 5 else 2 * len(rows))]
        guesses[:, :4] += random.normal(0, 0.015, (len(guesses), 4))
        guesses[random.random(len(guesses)) < 0.2, 4] = 4
        guesses = guesses[guesses[:, 4] != 3]
        chances = np.sort(random.random(len(guesses)).round(2))[::-1]
        truths.append(rows)
        found.append(
            [
                Detection(int(one[4]), chance, Box(*one[:4]))
                for one, chance in zip(guesses, chances, strict=True)
            ]
        )
    peer = COCOeval(
        as_coco([[(row[:4], row[4], 1) for row in rows] for rows in truths]),
        as_coco([[(one.box, one.class_id, one.prob) for one in picture] for picture in found]),
        "bbox",
    )
    peer.evaluate(), peer.accumulate(), peer.summarize()
    scores = scored(map(matched, found, truths), 5)
    want = peer.eval["precision"][..., 0, -1].mean(1).T
    np.testing.assert_allclose(np.nan_to_num(scores.precisions, nan=-1), want, 0, 1e-9)
    assert (scores.map, scores.map50) == pytest.approx(tuple(peer.stats[:2]))
    assert 0 < scores.map < scores.map50 < 1
