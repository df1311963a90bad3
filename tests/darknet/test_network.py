"""A Darknet network as a whole: its steps, its rates, and its boxes."""

import copy
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convolt import ShapeError
from convolt.darknet import Network
from convolt.io.text import read_lines
from convolt.vision import images as fitting
from convolt.vision.detection import suppressed
from tests.support.darknet_files import images, network, parameters, write_cfg

CLASSIFIER = "conv filters=3 size=3 activation=leaky | connected output=2 | softmax"
TRUTH = np.eye(2)[[0, 1, 1, 0]]


def test_making_a_network_takes_no_buffers(tmp_path):
    cfg = write_cfg(
        tmp_path, "conv filters=1024 size=3 pad=1 | conv filters=1024 size=3", "batch=64"
    )
    read_lines(cfg)  # so that the decoder's tables are loaded already
    tracemalloc.start()
    try:
        Network(cfg)
        assert tracemalloc.get_traced_memory()[1] < 1024 * 1024 * 9
    finally:
        tracemalloc.stop()


def test_a_write_into_weights_shows_everywhere_but_in_a_snapshot(tmp_path):
    net = network(tmp_path, CLASSIFIER)
    x, snapshot = images(net), net.fused()
    before = snapshot(x)
    assert net.fused() is snapshot
    net.layers[0].weights[5] += 1
    assert not np.allclose(net.forward(x), before)
    assert_allclose(net.fused()(x), net.forward(x), 1e-5)
    assert_array_equal(snapshot(x), before)


def test_subdivisions_do_not_change_a_step(tmp_path):
    nets = [network(tmp_path, CLASSIFIER, f"batch=4 subdivisions={parts}") for parts in (1, 2, 4)]
    x = images(nets[0], 4)
    want = -np.log(nets[0].forward(x).reshape(4, 2)[TRUTH == 1]).mean()
    for net in nets:
        assert net.train_batch(x, TRUTH) == pytest.approx(want)
        assert net.seen == 4
        assert_allclose(*(np.concatenate(parameters(one)) for one in (net, nets[0])), 0, 1e-7)
    with pytest.raises(ShapeError, match="the cfg's batch is 4"):
        nets[0].train_batch(x[:3], TRUTH[:3])


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ("", {1: 1, 999: 1}),
        ("burn_in=10 power=2", {1: 0.01, 5: 0.25, 10: 1}),
        ("policy=steps steps=3,5 scales=.1,5", {2: 1, 3: 0.1, 5: 0.5}),
        ("policy=step step=4 scale=.5", {3: 1, 4: 0.5, 9: 0.25}),
        ("policy=poly power=2 max_batches=10", {5: 0.25, 10: 0, 11: 0}),
        ("policy=exp gamma=.5", {3: 0.125}),
        ("policy=sigmoid gamma=2 step=5", {5: 0.5, 6: 1 / (1 + math.exp(2))}),
        ("policy=sig gamma=2 step=5", {5: 0.5, 6: 1 / (1 + math.exp(2))}),
        ("policy=sgdr sgdr_cycle=4 learning_rate_min=0", {2: 0.5, 4: 0, 8: 0.5, 12: 0, 20: 0.5}),
    ],
)
def test_rate_policies(tmp_path, options, rates):
    net = network(tmp_path, CLASSIFIER, f"batch=2 learning_rate=1 {options}")
    for update, rate in rates.items():
        net.seen = 2 * update
        assert net.current_rate == pytest.approx(rate)


@pytest.mark.parametrize("options", ["policy=exp gamma=19", "policy=step step=2 scale=19"])
def test_a_rate_that_overflows_names_its_factor(tmp_path, options):
    net = network(tmp_path, CLASSIFIER, f"batch=4 {options}")
    net.seen = 4000
    with pytest.raises(ValueError, match=r"\.cfg.*19 makes the rate overflow at update 1001"):
        net.train_batch(images(net, 4), TRUTH)


@pytest.mark.parametrize(("stop", "frozen_steps"), [(1, 4), (2, 2)])
def test_stopbackward_freezes(tmp_path, stop, frozen_steps):
    layers = f"conv filters=2 batch_normalize=1 | maxpool stopbackward={stop} | {CLASSIFIER}"
    net = network(tmp_path, layers, "batch=4 decay=0")
    first, last = net.layers[0], net.layers[-2]
    weights, mean = first.weights.copy(), first.rolling_mean.copy()
    for step in range(4):
        before = last.weights.copy()
        net.train_batch(images(net, 4), TRUTH)
        assert (last.weights != before).any()
        assert np.array_equal(first.weights, weights) == (step < frozen_steps)
    assert np.array_equal(first.rolling_mean, mean) == (stop == 1)


def test_a_loss_that_does_not_fit_the_truth_is_named(tmp_path):
    net = network(tmp_path, f"cost | {CLASSIFIER}")
    with pytest.raises(ShapeError, match=r"line 6: \[cost\] takes 1 of \(4, 6, 8\), but truth has"):
        net.train_batch(images(net, 1), TRUTH[:1])


def test_what_cannot_be_trained_says_so(tmp_path):
    for layers, message in (
        ("conv filters=7 | region classes=2", "cannot be trained"),
        ("avgpool", r"no \[softmax\]"),
    ):
        net = network(tmp_path, layers)
        with pytest.raises(ValueError, match=message):
            net.train_batch(images(net, 1), np.zeros((1, net.outputs)))


@pytest.mark.parametrize(
    ("options", "head", "box"),
    [
        ("", "yolo num=2 mask=1 anchors=9,9,2,1", (2.5 / 4, 1.5 / 4, 4 / 4, 1 / 4)),
        ("letter_box=1", "yolo anchors=2,1", (2.5 / 4, 0.5 / 2, 4 / 4, 1 / 2)),
        ("", "region anchors=2,1 softmax=1", (2.5 / 4, 1.5 / 4, 4 / 4, 1 / 4)),
    ],
)
def test_a_bright_cell_becomes_a_box(tmp_path, options, head, box):
    layers = f"conv filters=7 activation=linear | {head} classes=2"
    net = network(tmp_path, layers, options, (1, 4, 4))
    net.layers[0].weights = [0, 0, 0, 0, 80, 0, 0]
    net.layers[0].biases = [0, 0, math.log(2), 0, -60, -20, 20]
    picture = np.zeros((2 if options else 4, 4, 3), np.uint8)
    picture[0 if options else 1, 2] = 255
    (found,) = net.detect(picture)
    assert (found.class_id, found.prob) == (1, pytest.approx(1))
    assert found.box == pytest.approx(box)
    with pytest.raises(TypeError, match="expected uint8"):
        net.detect(picture / 255)


def test_suppression_is_per_class_and_can_count_distance():
    boxes = np.array([[0.5, 0.5, 0.4, 0.4], [0.6, 0.5, 0.4, 0.4], [0.1, 0.1, 0.1, 0.1]])
    scores = np.array([[0.9, 0.1], [0.8, 0.7], [0.3, 0.2]])

    def kept(*options):
        return [one.prob for one in suppressed(boxes, scores, 0.25, *options)]

    # The first two overlap by 0.6, less (0.01 / 0.41)^0.6 = 0.108.
    assert kept(0.55, None) == kept(0.45, 0.6) == [0.9, 0.7, 0.3]
    assert kept(0.65, None) == kept(0.55, 0.6) == [0.9, 0.8, 0.7, 0.3]


def kept_one_by_one(boxes, limit, power):
    def overlap(first, second):
        corners = [(box[:2] - box[2:] / 2, box[:2] + box[2:] / 2) for box in (first, second)]
        lows, highs = np.transpose(corners, (1, 0, 2))
        shared = (highs.min(0) - lows.max(0)).clip(0).prod()
        distance = math.dist(first[:2], second[:2]) / math.dist(lows.min(0), highs.max(0))
        penalty = distance ** (2 * power) if power else 0
        return shared / (first[2:].prod() + second[2:].prod() - shared) - penalty

    kept = []
    for at, box in enumerate(boxes):
        with np.errstate(all="ignore"):
            if not any(overlap(boxes[other], box) > limit for other in kept):
                kept.append(at)
    return kept


@pytest.mark.parametrize(("limit", "power"), [(0.45, None), (0.3, 0.6), (0.01, None), (0.7, None)])
def test_suppression_in_strips_keeps_what_one_by_one_does(limit, power):
    random = np.random.default_rng(0)
    centres = random.random((15, 2)).repeat(8, 0) + random.normal(0, 0.02, (120, 2))
    boxes = random.permutation(np.hstack([centres, random.lognormal(-2, 0.3, (120, 2))]))
    boxes[3, 2], boxes[30, 0], boxes[50, 3], boxes[100] = np.inf, np.nan, 0, boxes[1]
    found = suppressed(boxes, np.arange(120.0, 0, -1)[:, None], 0, limit, power)
    assert [120 - one.prob for one in found] == kept_one_by_one(boxes, limit, power)


def test_a_small_box_suppresses_a_wide_one_from_as_far_as_they_can_overlap():
    """The many specks make the strips narrow."""
    specks = [[x, 9, 1e-3, 1e-3] for x in np.linspace(0, 4, 1000)]
    for pair in [[0.5, 0, 1, 1], [2, 0, 4, 1]], [[2, 0, 4, 1], [3.5, 0, 1, 1]]:
        boxes, scores = np.array(pair + specks), np.linspace(1, 0.5, 1002)[:, None]
        kept = [len(suppressed(boxes, scores, 0, limit, None)) for limit in (0.249, 0.25)]
        assert kept == [1001, 1002]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_in_the_middle_of_a_step_goes_on_alike_and_apart(tmp_path, copied):
    layers = "conv filters=4 batch_normalize=1 activation=mish | dropout | shortcut from=0"
    net = network(tmp_path, f"{layers} | {CLASSIFIER}", "batch=4 policy=exp gamma=.9")
    x = images(net, 4)
    net.train_batch(x, TRUTH), net.fused()(x), net.forward(x, TRUTH, train=True)
    twin = copied(net)
    for one in (net, twin):
        one.backward(), one.update(), one.train_batch(x, TRUTH)
    assert twin.seen == net.seen == 12
    assert_allclose(np.concatenate(parameters(twin)), np.concatenate(parameters(net)), 0, 1e-7)
    before = net.fused()(x)
    assert_allclose(twin.fused()(x), before, 1e-6)
    twin.layers[0].weights = 0
    assert_array_equal(net.fused()(x), before)


def test_a_deep_network_is_pickled_without_recursion(tmp_path):
    net = Network(write_cfg(tmp_path, "max" + " | shortcut from=-1" * 1500))
    twin = pickle.loads(pickle.dumps(net))
    assert twin.layers[-1].sources[1] is twin.layers[-2]


@pytest.mark.parametrize(("scale", "weight", "x"), [(1e-30, 1e-10, 1e30), (1e30, 1e10, 1e-30)])
def test_batch_norm_is_not_folded_out_of_range(tmp_path, scale, weight, x):
    net = network(tmp_path, "conv batch_normalize=1 activation=linear", shape=(1, 1, 1))
    (layer,) = net.layers
    layer.scales, layer.weights, layer.rolling_variance = scale, weight, 1
    layer.biases = layer.rolling_mean = 0
    assert_allclose(net.fused()(np.full((1, 1, 1, 1), x)), weight, 1e-4)


def test_pictures_are_fitted_with_their_corners_aligned():
    planes = np.float32([[[0, 1, 2], [4, 5, 6]]])
    want = np.add.outer([0, 2, 4], np.arange(5) / 2)
    assert_allclose(fitting.stretched(planes, 3, 5)[0], want)
    assert_array_equal(fitting.centre_cut(planes, 2, 1), planes[..., 1:2])
    canvas, covered = fitting.letterboxed(planes, 5, 3)
    assert_array_equal(canvas[0], [[0.5] * 3, *planes[0], [0.5] * 3, [0.5] * 3])
    assert covered.tolist() == [1, 0.4]
