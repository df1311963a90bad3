"""Pickles and copies of a loaded network."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import convolt
from convolt import _core
from convolt.darknet.activations import Activation
from convolt.ir import serialization
from tests.support import darknet_files
from tests.support.onnx_files import assert_same_as_peer, model, save
from tests.support.reference import assert_close, normal

WAYS = {
    "pickle": lambda network: pickle.loads(pickle.dumps(network)),
    "oldest protocol": lambda network: pickle.loads(pickle.dumps(network, 0)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}
# It has every stored form but "arange", which only a range too large to fold leaves.
# The batch is free, so some of its nodes wait for a call.
EVERYTHING = """(float[n, 4, 6, 6] x, float16[2, 3] h, int64[2, 2] k, float unused)
    => (y, winners, top, order, best, half, whole, taken) {
    conv = Conv<pads = [1, 0, 1, 2], group = 2>(x, filters)
    normal = BatchNormalization(conv, scale, scale, scale, scale)
    up = ConvTranspose<strides = [2, 1]>(normal, back)
    resized = Resize<mode = "linear">(up, , factors)
    padded = Pad<mode = "reflect">(resized, pads)
    pooled = AveragePool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(padded)
    mean = ReduceMean<keepdims = 0>(pooled, axes)
    dense = MatMul(mean, matrix)
    shape = Shape(dense)
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    size = Size(dense)
    many = Greater(size, three)
    y = If<
        then_branch = g () => (r) <float two = {2}> { r = Mul(ones, two) },
        else_branch = g () => (r) { r = Identity(dense) }
    >(many)
    image = Reshape(h, plane)
    small = Cast<to = 1>(image)
    single = Resize<mode = "linear">(small, , doubled)
    largest, winners = MaxPool<kernel_shape = [2, 2]>(single)
    top, order = TopK(single, two_of)
    best = ArgMax<axis = 3, keepdims = 0>(single)
    third = Div(single, thirds)
    narrow = Cast<to = 10>(third)
    wide = Cast<to = 1>(narrow)
    wide_sums = CumSum(wide, three)
    half = Expand(wide_sums, stack)
    square = MatMul(k, k)
    more = Less(k, square)
    chosen = Where(more, k, square)
    scattered = ScatterElements<reduction = "add">(chosen, k, square)
    turned = Transpose(scattered)
    joined = Concat<axis = 1>(turned, k)
    lifted = Unsqueeze(joined, two_of)
    whole = Slice(lifted, first, two_of)
    taken = Gather(dense, k)
}"""
CONSTANTS = {
    "filters": normal(4, 2, 3, 3),
    "scale": np.float32([0.5, 1, 1.5, 2]),
    "back": normal(4, 2, 2, 2),
    "factors": np.float32([1, 1, 0.5, 2]),
    "doubled": np.float32([1, 1, 1, 2]),
    "pads": [0, 0, 1, 2, 0, 0, 2, 1],
    "axes": [2, 3],
    "matrix": normal(2, 3),
    "three": 3,
    "thirds": np.float32(3),
    "plane": [1, 1, 2, 3],
    "two_of": [2],
    "first": [1],
    "stack": [2, 1, 1, 1],
}
INPUTS = (
    normal(2, 4, 6, 6),
    np.float16([[1, 5, 2], [4, 3, 0.5]]),
    np.int64([[1, 0], [1, 1]]),
    np.zeros((), np.float32),
)


@pytest.fixture
def everything(tmp_path):
    return save(tmp_path, EVERYTHING, **CONSTANTS)


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_a_copy_gives_the_same_bits_without_the_file(everything, way, used):
    network, want = (convolt.load(everything, algorithm="winograd") for _ in "ab")
    everything.unlink()
    if used:
        network(*INPUTS)
    network.classes = ["cat", "dog"]
    other = WAYS[way](network)
    assert (repr(other), other.algorithm, other.classes) == (repr(want), "winograd", ["cat", "dog"])
    assert (other.classes is network.classes) == (way == "copy")
    assert other.explain(*INPUTS) == want.explain(*INPUTS)
    for got, wanted in zip(other(*INPUTS), want(*INPUTS), strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_a_pickle_of_version_1_still_opens(everything):
    """The file is a pickle of `everything`, and must never be written again."""
    network = pickle.loads(Path(__file__).with_name("network_version_1.pickle").read_bytes())
    assert_same_as_peer(network, everything, *INPUTS)


def test_a_pickle_names_two_functions_of_ours_and_no_class(everything):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(convolt.load(everything)))).load()
    assert {name for name in named if "convolt" in name} == {
        "convolt.runtime.network.restore_network",
        "convolt.onnx.importer.restore_builder",
    }


def test_a_later_version_is_refused(everything):
    restore, (form,), _ = convolt.load(everything).__reduce__()
    with pytest.raises(
        ValueError, match=f"format version 99, expected at most {serialization.VERSION}"
    ):
        restore(form | {"version": 99})


def test_a_pickle_opens_on_another_instruction_set(everything, fresh_python):
    network, path = convolt.load(everything), everything.with_suffix(".pickle")
    want = network(*INPUTS)["taken"]
    path.write_bytes(pickle.dumps((network, INPUTS)))
    code = f"""
        import pickle, convolt
        network, inputs = pickle.load(open({str(path)!r}, "rb"))
        print(convolt._core.instruction_set(), *network(*inputs)["taken"].flat)
    """
    name, *values = fresh_python(code, CONVOLT_ISA="portable").split()
    assert name == "portable" in _core.instruction_sets()
    assert_close(np.float32(values).reshape(want.shape), want, np.float32)


@pytest.mark.parametrize("way", ["pickle", "deepcopy"])
def test_no_depth_meets_the_recursion_limit(tmp_path, way):
    body = " ".join(f"x{at + 1} = Add(x{at}, one)" for at in range(2000))
    network = convolt.load(save(tmp_path, f"(int64[n] x0) => (x2000) {{ {body} }}", one=1))
    assert WAYS[way](network)([5]).tolist() == [2005]


def test_weights_are_stored_once_and_a_repeated_value_too(tmp_path):
    text = "(float[n, 300] x) => (y, z) { a = MatMul(x, w) y = MatMul(a, w) z = Expand(one, s) }"
    weight, path = normal(300, 300), tmp_path / "net.onnx"
    written = model(text, w=weight, one=np.float32(1), s=[1000, 1000])
    onnx.save(written, path, save_as_external_data=True, location="net.data")
    network = convolt.load(path)
    assert network.data_files == (str(tmp_path.resolve() / "net.data"),)
    (tmp_path / "net.data").unlink()
    data, x = pickle.dumps(network), normal(1, 300)
    assert len(data) < 1.1 * weight.nbytes
    assert_array_equal(pickle.loads(data)(x)["y"], network(x)["y"])


DARKNET = [
    " | ".join(f"conv filters=4 activation={name.value}" for name in Activation),
    "conv filters=4 size=3 pad=1 batch_normalize=1 | shortcut from=-1 | route layers=-1,-2"
    " | maxpool size=2 stride=2 | upsample | reorg stride=2 | dropout | avgpool"
    " | connected output=3 | softmax",
    "conv filters=6 | yolo classes=1 num=1 anchors=2,3",
    "conv filters=7 | region classes=2 num=1 anchors=2,3 softmax=1",
]


@pytest.mark.parametrize("layers", DARKNET, ids=["activations", "classifier", "yolo", "region"])
def test_a_darknet_network_is_pickled_without_its_files(tmp_path, layers):
    net, paths = darknet_files.network(tmp_path, layers), (tmp_path / "net.cfg", tmp_path / "w")
    net.save_weights(paths[1])
    network, x = convolt.load(*paths), darknet_files.images(net)
    for path in paths:
        path.unlink()
    want = network(x)
    assert np.isfinite(want).all()
    assert_array_equal(WAYS["pickle"](network)(x), want)
