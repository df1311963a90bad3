"""What [yolo] learns, beside a loop over each prediction and box, and PyTorch's derivatives."""

import copy
import itertools
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from convolt import ShapeError
from convolt.darknet import Network
from convolt.darknet.layers.overlaps import KINDS, overlaps
from tests.support.darknet_files import images, network, parameters, write_cfg

ANCHORS = np.array([(6, 5), (9, 14), (15, 10), (22, 19)])
HEAD = "yolo classes=3 num=4 anchors=6,5,9,14,15,10,22,19"
BODY = "conv filters=16 size=3 stride=4 pad=1 activation=linear"
SHAPE, MASK = (3, 24, 32), (1, 2)


def overlap(kind, box, truth):
    low, high = (
        torch.stack([one[:2] + side * one[2:] for one in (box, truth)]) for side in (-0.5, 0.5)
    )
    shared = (high.amin(0) - low.amax(0)).clamp(0).prod()
    union, hull = box[2:].prod() + truth[2:].prod() - shared, high.amax(0) - low.amin(0)
    iou, distance = shared / union, (box[:2] - truth[:2]).square().sum() / hull.square().sum()
    mismatch = (2 / math.pi * ((box[2] / box[3]).atan() - (truth[2] / truth[3]).atan())) ** 2
    weight = (mismatch / (1 - iou + mismatch + 1e-6)).detach()
    others = {
        "giou": 1 - union / hull.prod(),
        "diou": distance,
        "ciou": distance + weight * mismatch,
    }
    return iou - others.get(kind, 0)


def with_slopes(kind, box, truth):
    box = torch.tensor(box, dtype=float, requires_grad=True)
    value = overlap(kind, box, torch.tensor(truth, dtype=float))
    return value.item(), torch.autograd.grad(value, box)[0].numpy()


def iou(box, truth):
    return overlap("iou", *(torch.tensor(one, dtype=float) for one in (box, truth))).item()


def truths(count=2, boxes=5, seed=0):
    random = np.random.default_rng(seed)
    rows = random.uniform((0, 0, 0.2, 0.3, 0), (1, 1, 0.6, 0.7, 3), (count, boxes, 5))
    rows[..., 4] //= 1
    rows[0, 1] = *rows[0, 0, :4], (rows[0, 0, 4] + 1) % 3  # two classes in one place
    rows[-1, 2:] = 0
    return rows.astype(np.float32)


def expected_delta(output, boxes, options):
    """For one image."""
    option = {"ignore_thresh": 0.5, "iou_normalizer": 0.75, "max_delta": 1e9} | options
    one = lambda key: option.get(key, 1)  # noqa: E731
    values = output.reshape(2, 8, 6, 8).transpose(0, 2, 3, 1).astype(float)
    delta, boxes = np.zeros_like(values), boxes[boxes[:, 2] > 0]
    smooth, spread = "objectness_smooth" in option, option.get("label_smooth_eps", 0)

    def box_at(anchor, row, column):
        x, y, *sides = values[anchor, row, column, :4]
        factors = 4 * np.square(sides) if "new_coords" in option else np.exp(sides)
        return [(column + x) / 8, (row + y) / 6, *factors * ANCHORS[MASK[anchor]] / (32, 24)]

    for place in np.ndindex(2, 6, 8):
        best = max((iou(box_at(*place), box[:4]) for box in boxes), default=0)
        delta[place][4] = -values[place][4]
        if best > option["ignore_thresh"] and values[place][5:].max() > 0.25:
            delta[place][4] = smooth * (best - values[place][4])
    classes = {}
    for box, anchor in itertools.product(boxes, (0, 1)):
        fits = [iou([0, 0, *box[2:4]], [0, 0, *sides / (32, 24)]) for sides in ANCHORS]
        if np.argmax(fits) != MASK[anchor] and fits[MASK[anchor]] <= one("iou_thresh"):
            continue
        place = anchor, int(box[1] * 6), int(box[0] * 8)
        classes.setdefault(place, set()).add(int(box[4]))
        if "iou_loss" in option:
            slopes = with_slopes(option["iou_loss"], box_at(*place), box[:4])[1]
            slopes[2:] *= 2 * (1 if "new_coords" in option else np.exp(values[place][2:4]))
            change = np.clip(
                slopes * option["iou_normalizer"], -option["max_delta"], option["max_delta"]
            )
        else:
            ratios = box[2:4] * (32, 24) / ANCHORS[MASK[anchor]]
            sides = np.sqrt(ratios) / 2 if "new_coords" in option else np.log(ratios)
            wanted = [box[0] * 8 - place[2], box[1] * 6 - place[1], *sides]
            change = (wanted - values[place][:4]) * (2 - box[2] * box[3]) * option["iou_normalizer"]
        delta[place][:4] += change
    for place, present in classes.items():
        wanted = np.array([1 - spread / 2 if at in present else spread / 2 for at in range(3)])
        delta[place][5:] = (wanted - values[place][5:]) * one("cls_normalizer")
        delta[place][4] = delta[place][4] if smooth else 1 - values[place][4]
        if one("iou_thresh") < 1:
            delta[place][:4] /= max((delta[place][5:] > 0).sum(), 1)
    delta[..., 4] *= one("obj_normalizer")
    return delta.transpose(0, 3, 1, 2).reshape(output.shape) * one("delta_normalizer")


@pytest.mark.parametrize("kind", KINDS)
def test_overlaps_and_their_derivatives(kind):
    boxes, others = np.random.default_rng(0).uniform(0.05, 0.6, (2, 200, 4))
    values, slopes = zip(*map(with_slopes, [kind] * 200, boxes, others), strict=True)
    found = overlaps(kind, boxes, others)
    assert_allclose(found[0], values, 0, 1e-12)
    assert_allclose(found[1], slopes, 0, 1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"new_coords": 1, "scale_x_y": 2, "ignore_thresh": 0.3},
        {"iou_loss": "iou", "ignore_thresh": 0.2, "obj_normalizer": 2, "cls_normalizer": 0.5},
        {"iou_loss": "giou", "iou_thresh": 0.3, "label_smooth_eps": 0.1, "delta_normalizer": 3},
        {"iou_loss": "diou", "new_coords": 1, "objectness_smooth": 1, "ignore_thresh": 0.3},
        {"iou_loss": "ciou", "iou_normalizer": 0.07, "max_delta": 0.05, "scale_x_y": 1.1},
    ],
    ids=str,
)
def test_deltas_follow_the_rules(tmp_path, options):
    body = BODY.replace("linear", "logistic") if "new_coords" in options else BODY
    written = " ".join(f"{key}={value}" for key, value in options.items())
    net = network(tmp_path, f"{body} | {HEAD} mask=1,2 {written}", shape=SHAPE)
    truth, head = truths(), net.layers[1]
    net.forward(images(net), truth, train=True)
    want = np.array(list(map(expected_delta, head.output, truth, [options] * 2)))
    assert_allclose(head.delta, want, 1e-4, 1e-5)
    assert want.reshape(2, 2, 8, -1)[:, :, :4].any()
    if not options:
        assert net.cost == pytest.approx((want**2).sum(), 1e-5)


def detector(folder, net="batch=4 subdivisions=2"):
    first = "conv filters=8 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky"
    second = f"route layers=0 | reorg3d stride=2 | {BODY.replace('4', '1')} | {HEAD} mask=0,3"
    return network(
        folder, f"{first} | {BODY} | {HEAD} mask=1,2 iou_loss=ciou | {second}", net, shape=SHAPE
    )


def test_the_compiled_step_is_that_of_the_layers(tmp_path):
    net = detector(tmp_path)
    other, x, truth = pickle.loads(pickle.dumps(net)), images(net, 4), truths(4)
    cost = net.train_batch(x, truth)
    costs = [other.accumulate(x[part], truth[part]) for part in (slice(2), slice(2, 4))]
    other.update()
    assert cost == pytest.approx(sum(costs) / 4, 1e-5)
    assert_allclose(np.concatenate(parameters(net)), np.concatenate(parameters(other)), 0, 1e-5)
    assert_allclose(net.layers[-1].delta, other.layers[-1].delta, 0, 1e-5)


def test_a_step_at_another_size_is_that_of_a_cfg_with_this_size(tmp_path):
    net = detector(tmp_path)
    net.save_weights(tmp_path / "net.weights")
    (tmp_path / "wide.cfg").write_text(
        (tmp_path / "net.cfg").read_text().replace("width=32", "width=48")
    )
    wide = Network(tmp_path / "wide.cfg", tmp_path / "net.weights")
    for _ in range(2):
        assert net.train_batch(images(wide, 4), truths(4)) == wide.train_batch(
            images(wide, 4), truths(4)
        )
    assert_array_equal(np.concatenate(parameters(net)), np.concatenate(parameters(wide)))
    assert (net.w, net.seen, copy.deepcopy(net).cost) == (32, 8, wide.cost)


def test_images_without_boxes_teach_only_the_objectness(tmp_path):
    net = detector(tmp_path)
    for boxes in 0, 3:
        net.train_batch(images(net, 4), np.zeros((4, boxes, 5)))
        is_taught = net.layers[2].delta.reshape(2, 2, 8, -1).any((0, 1, 3))
        assert np.flatnonzero(is_taught).tolist() == [4]


@pytest.mark.parametrize(
    "row",
    [(0.5, 0.5, 0.1, 0.1, 3), (1.5, 0.5, 0.1, 0.1, 0), (0.5, 0.5, -1, 1, 0), (np.nan, 0, 1, 1, 0)],
)
def test_a_wrong_truth_changes_nothing(tmp_path, row):
    net = detector(tmp_path)
    before = np.concatenate(parameters(net))
    with pytest.raises(ValueError, match="truth has the row"):
        net.train_batch(images(net, 4), np.tile(row, (4, 1, 1)))
    with pytest.raises(ShapeError, match=r"takes \(4, boxes, 5\)"):
        net.train_batch(images(net, 4), np.zeros((4, 10)))
    assert_array_equal(np.concatenate(parameters(net)), before)


def test_options_are_checked_when_training_starts(tmp_path):
    net = Network(write_cfg(tmp_path, f"{BODY} | {HEAD} mask=1,2 iou_loss=eiou", shape=SHAPE))
    with pytest.raises(ValueError, match=r"line \d+: iou_loss=eiou is not offered"):
        net.check_training()
    net = Network(
        write_cfg(tmp_path, f"{BODY} | {HEAD} mask=1,2 focal_loss=1", "mosaic=1", shape=SHAPE)
    )
    with pytest.warns(UserWarning, match="focal_loss=1 is not offered"):
        net.check_training()


@pytest.mark.parametrize("classes", [1, 6])
def test_weights_for_other_classes_keep_all_but_the_classes(tmp_path, classes):
    old = detector(tmp_path)
    old.seen = 99
    old.save_weights(path := tmp_path / "old.weights")
    text = (tmp_path / "net.cfg").read_text().replace("classes=3", f"classes={classes}")
    (cfg := tmp_path / "new.cfg").write_text(
        text.replace("filters=16", f"filters={10 + 2 * classes}")
    )
    new = Network(cfg, path, other_classes=True)
    assert (new.stored_classes, new.seen) == (3, 0)
    for before, after in zip(old.fused()(images(old)), new.fused()(images(old)), strict=True):
        assert_allclose(
            *(one.reshape(2, 2, -1, *one.shape[2:])[:, :, :5] for one in (before, after)), 0, 1e-5
        )
    assert Network(tmp_path / "net.cfg", path, other_classes=True).seen == 99
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="but the cfg needs"):
        Network(cfg, path, other_classes=True)
