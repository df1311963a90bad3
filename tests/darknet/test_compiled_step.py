"""`train_batch`, which is one compiled graph, against the same step taken layer by layer."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.darknet_files import images, network

NORM = "conv filters=4 size=3 pad=1 batch_normalize=1 activation=leaky"
END = "connected output=3 activation=linear | softmax"
NETWORKS = {
    "plain": f"{NORM} | maxpool size=2 stride=2 | {END}",
    "random": f"crop crop_width=5 crop_height=4 flip=1 | {NORM} | dropout | {END}",
    "joined": f"{NORM} | {NORM} | shortcut from=-2 activation=relu | route layers=-1,-1,-3 | {END}",
    "scaled": f"{NORM} | avgpool | scale_channels from=-2 | upsample | {END}",
    "shared": f"{NORM} | {NORM} share_index=0 | {END}",
    "frozen": f"{NORM} | {NORM} stopbackward=1 | {NORM} | {END}",
    "thawed": f"{NORM} | {NORM} stopbackward=2 | {END}",
    "only forward": f"{NORM} | {NORM} onlyforward=1 | {END}",
    "two costs": f"{NORM} | {END} | cost scale=0.5",
    "smooth": f"{NORM} | connected output=3 batch_normalize=1 | cost type=smooth",
}
FIELDS = """output delta loss rand cost weights biases scales rolling_mean rolling_variance
weight_updates bias_updates scale_updates"""
TRUTH = np.eye(3, dtype=np.float32)[[0, 2, 1, 1, 0, 2]]


def by_layers(net, x):
    parts = (np.split(array, net.subdivisions) for array in (x, TRUTH))
    cost = sum(map(net.accumulate, *parts))
    net.update()
    return cost / net.batch


def assert_same_fields(net, other):
    assert net.seen == other.seen
    for layer, twin in zip(net.layers, other.layers, strict=True):
        for name in FIELDS.split():
            got, want = getattr(layer, name), getattr(twin, name)
            assert_allclose(got, want, 2e-3, 2e-4, err_msg=f"{layer} {name}")


def make(folder, name="plain", subdivisions=1):
    return network(folder, NETWORKS[name], f"batch=6 subdivisions={subdivisions} decay=0.01")


@pytest.mark.parametrize("subdivisions", [1, 2])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_field_is_as_after_a_step_by_layers(tmp_path, name, subdivisions):
    net = make(tmp_path, name, subdivisions)
    other = copy.deepcopy(net)
    for seed in range(3):
        x = images(net, 6, seed)
        assert_allclose(net.train_batch(x, TRUTH), by_layers(other, x), 1e-4)
    assert_same_fields(net, other)


def test_the_callers_arrays_stay_the_layers_own(tmp_path):
    net = make(tmp_path, "frozen")
    other, x = copy.deepcopy(net), images(net, 6)
    frozen, learned = net.layers[0].weights, net.layers[2].weights
    for _ in range(2):
        net.train_batch(x, TRUTH)
        by_layers(other, x)
        frozen *= -2
        other.layers[0].weights *= -2
    assert net.layers[2].weights is learned
    x[...] = 0  # the outputs are computed only now, but must be those of the step
    assert_same_fields(net, other)


def test_a_layer_can_be_frozen_between_steps(tmp_path):
    net = make(tmp_path)
    other, x = copy.deepcopy(net), images(net, 6)
    for _ in range(2):
        net.train_batch(x, TRUTH)
        by_layers(other, x)
        net.layers[0].train = other.layers[0].train = False
    assert_same_fields(net, other)


def test_a_pickle_and_a_further_backward_pass_see_the_last_step(tmp_path):
    net = make(tmp_path, "random")
    other, x = copy.deepcopy(net), images(net, 6)
    net.train_batch(x, TRUTH)
    by_layers(other, x)
    assert_same_fields(pickle.loads(pickle.dumps(net)), other)
    net.train_batch(x, TRUTH)
    by_layers(other, x)
    net.backward()
    other.backward()
    assert_same_fields(net, other)
