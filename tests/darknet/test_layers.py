"""Each Darknet layer beside its definition in NumPy, and its backward pass beside differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convolt import ShapeError
from convolt.darknet import Activation, CostType, LayerType, State
from tests.support import reference
from tests.support.darknet_files import images, network


def logistic(x):
    return 1 / (1 + np.exp(-x))


def shares(x, axis=1, epsilon=0.0):
    return x / (x.sum(axis, keepdims=True) + epsilon)


ACTIVATIONS = {
    "linear": lambda x: x,
    "logistic": logistic,
    "loggy": lambda x: 2 * logistic(x) - 1,
    "relu": lambda x: x * (x > 0),
    "relu6": lambda x: x.clip(0, 6),
    "relie": lambda x: np.where(x > 0, x, 0.01 * x),
    "leaky": lambda x: np.where(x > 0, x, 0.1 * x),
    "revleaky": lambda x: np.where(x > 0, x, 0.1 * x),
    "ramp": lambda x: x * (x > 0) + 0.1 * x,
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "selu": lambda x: 1.0507 * np.where(x < 0, 1.6732 * np.expm1(x), x),
    "gelu": lambda x: x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)) / 2,
    "tanh": np.tanh,
    "hardtan": lambda x: x.clip(-1, 1),
    "lhtan": lambda x: np.select([x < 0, x > 1], [0.001 * x, 0.001 * (x - 1) + 1], x),
    "plse": lambda x: np.select(
        [x < -4, x > 4], [0.01 * (x + 4), 0.01 * (x - 4) + 1], 0.125 * x + 0.5
    ),
    "stair": lambda x: np.floor(x / 2) + (x - np.floor(x)) * (np.floor(x) % 2),
    "swish": lambda x: x * logistic(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hard_mish": lambda x: np.select([x > 0, x > -2], [x, x * x / 2 + x], 0),
    "normalize_channels": lambda x: shares(x * (x > 0), epsilon=1e-4),
    "normalize_channels_softmax": lambda x: shares(np.exp(x), epsilon=1e-4),
    "normalize_channels_softmax_maxval": lambda x: shares(
        np.exp(x - x.max(1, keepdims=True)), epsilon=1e-4
    ),
}


def pooled(x, size, stride, padding, reducer):
    before = padding // 2
    padded = np.pad(x, [(0, 0)] * 2 + [(before, padding - before)] * 2, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    return reducer(windows[:, :, ::stride, ::stride], (4, 5))


def reorg3d(x):
    return np.concatenate([x[:, :, dy::2, dx::2] for dy in (0, 1) for dx in (0, 1)], 1)


def convolved(x, layer, **options):
    filters = layer.weights.reshape(layer.n, -1, layer.size, layer.size)
    return reference.conv2d(x, filters, **options)


def shifted(x, layer):
    def each(name):
        return getattr(layer, name)[:, None, None]

    if layer.batch_normalize:
        x = each("scales") * (x - each("rolling_mean")) / np.sqrt(each("rolling_variance") + 1e-5)
    return x + each("biases")


def connected(x, layer):
    rows = x.reshape(len(x), -1) @ layer.weights.reshape(layer.n, -1).T
    return shifted(rows[..., None, None], layer)


def shortcut(x, other):
    """Each element of the smaller map meets one of the larger."""
    y, channels = x.copy(), min(x.shape[1], other.shape[1])
    own_step, other_step = (
        max(x.shape[3] // other.shape[3], 1),
        max(other.shape[3] // x.shape[3], 1),
    )
    for row, column in np.ndindex(*np.minimum(x.shape[2:], other.shape[2:])):
        added = other[:, :channels, row * other_step, column * other_step]
        y[:, :channels, row * own_step, column * own_step] += added
    return y


def yolo(x, scale, squash):
    y = x.reshape(len(x), 2, 7, 6, 8).copy()
    y[:, :, [0, 1, 4, 5, 6]] = squash(y[:, :, [0, 1, 4, 5, 6]])
    y[:, :, :2] = y[:, :, :2] * scale - (scale - 1) / 2
    return y


def region(x):
    y = x.transpose(0, 2, 3, 1).reshape(-1, 7)
    return np.hstack([y[:, :4], logistic(y[:, 4:5]), shares(np.exp(y[:, 5:]))])


CONV = "conv size=3 pad=1 activation=tanh filters="
# The last layer's output, from the input and the outputs of all layers, and the layer itself.
LAYERS = {
    "conv filters=3 size=3": lambda y, z: logistic(shifted(convolved(y[0], z), z)),
    "conv filters=6 size=3 pad=1 groups=2 stride_x=2 batch_normalize=1 activation=linear": (
        lambda y, z: shifted(convolved(y[0], z, padding=1, groups=2, stride=(1, 2)), z)
    ),
    "conv filters=2 size=3 pad=1 dilation=2 activation=linear": lambda y, z: shifted(
        convolved(y[0], z, padding=2, dilation=2), z
    ),
    "conv filters=2 size=2 padding=2 stride=2 activation=linear": lambda y, z: shifted(
        convolved(y[0], z, padding=2, stride=2), z
    ),
    f"{CONV}4 | {CONV}4 share_index=-1 stride=2": lambda y, z: np.tanh(
        shifted(convolved(y[1], z.owner, padding=1, stride=2), z.owner)
    ),
    "connected output=5": lambda y, z: logistic(connected(y[0], z)),
    "connected output=5 batch_normalize=1 activation=linear": lambda y, z: connected(y[0], z),
    "maxpool size=2 stride=2": lambda y, _: pooled(y[0], 2, 2, 1, np.nanmax),
    "maxpool size=2 stride=1": lambda y, _: pooled(y[0], 2, 1, 1, np.nanmax),
    "maxpool size=5": lambda y, _: pooled(y[0], 5, 1, 4, np.nanmax),
    "maxpool size=3 stride=2 padding=0": lambda y, _: pooled(y[0], 3, 2, 0, np.nanmax),
    "local_avgpool size=3 stride=2": lambda y, _: pooled(y[0], 3, 2, 2, np.nanmean),
    "avgpool": lambda y, _: y[0].mean((2, 3)),
    "upsample stride=3 scale=0.5": lambda y, _: y[0].repeat(3, 2).repeat(3, 3) / 2,
    f"{CONV}2 | {CONV}4 | route layers=-1,-2": lambda y, _: np.hstack([y[2], y[1]]),
    f"{CONV}2 | {CONV}4 | route layers=-2,-1 groups=2 group_id=1": lambda y, _: np.hstack(
        [y[1][:, 1:], y[2][:, 2:]]
    ),
    f"{CONV}3 | {CONV}3 | shortcut from=-2 activation=tanh": lambda y, _: np.tanh(y[1] + y[2]),
    f"{CONV}5 | {CONV}3 | shortcut from=-2": lambda y, _: y[2] + y[1][:, :3],
    f"{CONV}2 | {CONV}3 | shortcut from=-2": lambda y, _: np.hstack(
        [y[2][:, :2] + y[1], y[2][:, 2:]]
    ),
    f"{CONV}2 | {CONV}3 stride=2 | shortcut from=-2": lambda y, _: shortcut(y[2], y[1]),
    f"{CONV}4 | conv filters=3 size=3 | shortcut from=-2": lambda y, _: shortcut(y[2], y[1]),
    f"{CONV}2 | upsample | {CONV}3 | shortcut from=-3": lambda y, _: shortcut(y[3], y[1]),
    f"{CONV}4 | upsample | conv filters=3 padding=1 | shortcut from=-3": lambda y, _: shortcut(
        y[3], y[1]
    ),
    f"{CONV}3 | {CONV}3 | sam from=-2": lambda y, _: y[1] * y[2],
    f"{CONV}3 | avgpool | scale_channels from=-2": lambda y, _: y[1] * y[2],
}
FORWARD_ONLY = {
    "conv filters=2 activation=silu": lambda y, z: ACTIVATIONS["swish"](
        shifted(convolved(y[0], z), z)
    ),
    "dropout probability=0.5": lambda y, _: y[0],
    "crop crop_height=3 crop_width=4": lambda y, _: 2 * y[0][..., 1:4, 2:6] - 1,
    "crop crop_height=6 crop_width=5 noadjust=1": lambda y, _: y[0][..., 1:6],
    "softmax groups=3 temperature=2": lambda y, _: shares(np.exp(y[0].reshape(6, -1) / 2)),
    "reorg3d stride=2": lambda y, _: reorg3d(y[0]),
    "reorg stride=2": lambda y, _: reorg3d(y[0].reshape(2, 1, 12, 16)),
    f"{CONV}14 | yolo classes=2 num=2 scale_x_y=1.2": lambda y, _: yolo(y[1], 1.2, logistic),
    f"{CONV}14 | yolo classes=2 num=2 scale_x_y=2 new_coords=1": lambda y, _: yolo(
        y[1], 2, np.positive
    ),
    f"{CONV}14 | region classes=2 num=2 softmax=1": lambda y, _: region(y[1]),
}


@pytest.mark.parametrize(("layers", "definition"), (LAYERS | FORWARD_ONLY).items())
def test_a_layer_and_the_fused_graph_follow_the_definition(tmp_path, layers, definition):
    net = network(tmp_path, layers)
    got = net.forward(x := images(net))
    last = net.layers[-1]
    want = definition([np.float64(y) for y in [x, *(one.output for one in net.layers)]], last)
    assert got.shape == (2, last.out_c, last.out_h, last.out_w)
    assert_allclose(got.ravel(), want.ravel(), 0, 1e-5)
    assert_allclose(net.fused()(x), got, 0, 1e-5)


@pytest.mark.parametrize("name", Activation)
def test_activations_and_their_slopes(tmp_path, name):
    (layer,) = (net := network(tmp_path, f"conv filters=4 activation={name}")).layers
    layer.weights, layer.biases = np.eye(4), 0
    x, function = images(net) * 3, ACTIVATIONS[name]
    assert_allclose(net.forward(x, train=True), function(np.float64(x)), 1e-5, 1e-5)
    assert_allclose(net.fused()(x), layer.output, 1e-5, 1e-5)
    layer.delta, step = (delta := images(net, seed=1)), np.float64(images(net, seed=2)) * 1e-7
    layer.backward(state := State(x, np.zeros_like(x)))
    change = (function(x + step) - function(x - step)) * delta / 2
    assert np.vdot(state.delta, step) == pytest.approx(change.sum(), rel=1e-3)


@pytest.mark.parametrize("layers", [one for one in LAYERS if "batch_normalize" not in one])
def test_updates_gather_the_negative_gradient(tmp_path, layers):
    net = network(tmp_path, f"{CONV}4 | {layers} | cost")
    x, random = images(net), np.random.default_rng(2)
    truth = random.standard_normal((2, net.outputs))
    net.forward(x, truth, train=True)
    net.backward()
    for layer in (one for one in net.layers if one.nweights):
        for values, updates in (
            (layer.weights, layer.weight_updates),
            (layer.biases, layer.bias_updates),
        ):
            before, costs = values.copy(), []
            step = 1e-3 * updates / np.linalg.norm(updates)
            for sign in (-1, 1):
                values[:] = before + sign * step
                costs.append(((net.forward(x).reshape(2, -1) - truth) ** 2).sum() / 2)
            values[:] = before
            assert (costs[0] - costs[1]) / 2 == pytest.approx(updates @ step, rel=1e-2)


@pytest.mark.parametrize(("kind", "share"), [("conv filters=3", 0.1), ("connected output=3", 0.05)])
def test_batch_norm_trains_by_darknets_rule(tmp_path, kind, share):
    net = network(tmp_path, f"{kind} batch_normalize=1 activation=linear")
    (layer,), x, axes = net.layers, images(net, 5), (0, 2, 3)
    rolling = layer.rolling_mean.copy(), layer.rolling_variance.copy()
    weights = layer.weights.reshape(3, -1, *((1, 1) if layer.type == "convolutional" else (6, 8)))
    raw = reference.conv2d(x, weights)
    mean, variance = raw.mean(axes, keepdims=True), raw.var(axes, ddof=1, keepdims=True)
    normal, scales = (raw - mean) / np.sqrt(variance + 1e-5), layer.scales[:, None, None]
    assert_allclose(
        net.forward(x, train=True), normal * scales + layer.biases[:, None, None], 0, 1e-5
    )
    assert_allclose(layer.rolling_mean, rolling[0] * (1 - share) + share * mean.ravel(), 1e-5)
    assert_allclose(
        layer.rolling_variance, rolling[1] * (1 - share) + share * variance.ravel(), 1e-5
    )

    layer.delta = delta = np.random.default_rng(3).standard_normal(raw.shape)
    layer.backward(State(x))
    scaled = delta * scales
    want = scaled / (np.sqrt(variance) + 1e-5) - (
        scaled.mean(axes, keepdims=True) + normal * (scaled * normal).mean(axes, keepdims=True)
    ) / np.sqrt(variance + 1e-5)
    assert_allclose(layer.delta, want, 0, 1e-5)
    assert_allclose(layer.scale_updates, (delta * normal).sum(axes), 1e-4)
    assert_allclose(layer.bias_updates, delta.sum(axes), 1e-4)


@pytest.mark.parametrize(
    ("kind", "losses", "deltas"),
    [
        ("sse", [0.25, 9, 1234**2], [0.5, -3, -1234]),
        ("smooth", [0.25, 5, 2467], [0.5, -1, -1]),
        ("masked", [0.25, 9, 0], [0.5, -3, 0]),
    ],
)
def test_costs(tmp_path, kind, losses, deltas):
    (layer,) = network(tmp_path, f"cost type={kind} scale=2", shape=(3, 1, 1)).layers
    state = State(np.float32([1, 3, 0]), np.ones(3), np.float32([1.5, 0, -1234]), train=True)
    layer.forward(state)
    layer.backward(state)
    assert layer.cost_type is CostType(kind)
    assert (layer.loss.ravel().tolist(), layer.delta.ravel().tolist()) == (losses, deltas)
    assert layer.cost[0] == float(layer.cost) == sum(losses)
    assert_array_equal(state.delta, 1 + 2 * np.array(deltas))


def test_softmax_is_a_loss_and_a_cost_after_it_adds_its_delta(tmp_path):
    net = network(tmp_path, "avgpool | softmax temperature=3 | cost scale=0.5")
    truth = np.eye(4)[[2, 0]]
    found = net.forward(images(net), truth, train=True).reshape(2, 4)
    net.backward()
    assert_allclose(net.layers[0].delta.reshape(2, 4), 1.5 * (truth - found), 1e-6)
    costs = -np.log(found[truth == 1]).sum(), ((truth - found) ** 2).sum()
    assert net.cost == pytest.approx(np.mean(costs))


def test_dropout_is_inverted_and_follows_rand(tmp_path):
    (layer,) = (net := network(tmp_path, "dropout probability=0.75")).layers
    state = State(x := images(net, 50), np.zeros_like(x), train=True)
    layer.forward(state)
    factors = 4 * (layer.rand >= 0.75)
    assert (layer.probability, layer.scale) == (0.75, 4)
    assert factors.mean() == pytest.approx(1, abs=0.05)
    assert_array_equal(layer.output, x * factors)
    layer.delta = 1
    layer.backward(state)
    assert_array_equal(state.delta, factors)


def test_crop_draws_every_window_and_both_sides(tmp_path):
    net = network(tmp_path, "crop crop_height=2 crop_width=3 flip=1 noadjust=1", shape=(1, 3, 4))
    x = np.arange(12.0).reshape(1, 1, 3, 4)
    drawn = {net.forward(x, train=True).tobytes() for _ in range(80)}
    windows = (np.float32(x[..., y : y + 2, at : at + 3]) for y in (0, 1) for at in (0, 1))
    assert drawn == {one[..., ::side].tobytes() for one in windows for side in (1, -1)}


def test_a_layer_shows_darknets_fields(tmp_path):
    layers = "maxpool size=3 | conv filters=6 size=3 pad=1 stride_y=2 groups=2 activation=leaky"
    pool, layer = network(tmp_path, layers, "batch=8 subdivisions=2").layers
    want = {"type": LayerType.CONVOLUTIONAL, "activation": Activation.LEAKY, "index": 1}
    want |= {"batch": 4, "steps": 1, "train": True, "w": 8, "h": 6, "c": 4, "inputs": 192}
    want |= {"out_w": 8, "out_h": 3, "out_c": 6, "outputs": 144, "n": 6, "groups": 2, "size": 3}
    want |= {"stride_x": 1, "stride_y": 2, "dilation": 1, "pad": 1, "nweights": 108, "nbiases": 6}
    want |= {"workspace_size": 24 * 18 * 4, "bflops": 2 * 108 * 24 / 1e9}
    assert {name: getattr(layer, name) for name in want} == want
    assert layer.output.shape == layer.delta.shape == (4, 6, 3, 8)
    assert layer.weights.shape == layer.weight_updates.shape == (108,)
    assert (pool.pad, pool.nweights, pool.weights.size) == (2, 0, 0)
    with pytest.raises(ShapeError, match="weights has 108 elements, but 2 are given"):
        layer.weights = [1, 2]


def test_an_update_decays_only_weights_and_keeps_momentum(tmp_path):
    (layer,) = network(tmp_path, "connected output=1", shape=(1, 1, 1)).layers
    layer.weights = layer.biases = 2
    layer.weight_updates = layer.bias_updates = 8
    layer.update(4, 0.5, 0.75, 0.25)
    assert (layer.weights, layer.weight_updates) == (2.75, 4.5)
    assert (layer.biases, layer.bias_updates) == (3, 6)
