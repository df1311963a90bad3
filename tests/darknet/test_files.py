"""Darknet's cfg, names and weights files: as people save them, and when they are wrong."""

import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convolt
from convolt.darknet import Network
from convolt.io.text import read_names
from tests.support.darknet_files import cfg_text, images, network, parameters, write_cfg

LAYERS = """conv filters=3 size=3 batch_normalize=1 activation=leaky | maxpool size=2 stride=2 |
connected output=5 batch_normalize=1 | connected output=2 activation=linear | softmax"""
CHINESE = "# 这是一个用于图像分类的小型卷积神经网络的配置文件\n"
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "comments": lambda text: text.replace("\n", "  # a remark\n").encode(),
    "blank lines": lambda text: text.replace("\n", " \n\t\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}
SAVED_CFG = SAVED | {
    "GBK": lambda text: (CHINESE + text).encode("gbk"),
    "upper case": lambda text: text.upper().encode(),
    "quotes": lambda text: re.sub("=(.*)", r'="\1"', text).encode(),
    "single quotes": lambda text: re.sub("=(.*)", r" = '\1' # it's so", text).encode(),
    "spaces": lambda text: text.replace("=", " =\t").encode(),
}


@pytest.mark.parametrize("way", SAVED_CFG)
def test_a_cfg_reads_like_the_clean_one(tmp_path, way):
    clean = Network(write_cfg(tmp_path, LAYERS))
    (path := tmp_path / "saved.cfg").write_bytes(SAVED_CFG[way](cfg_text(LAYERS)))
    x = images(clean)
    assert_array_equal(Network(path).forward(x, train=True), clean.forward(x, train=True))


@pytest.mark.filterwarnings("ignore:.*is read as utf-16")
@pytest.mark.parametrize("way", SAVED)
def test_names_read_like_clean_ones(tmp_path, way):
    names = ["traffic light", "C#", "room #3", "#", "café au lait", "[bold]"]
    (path := tmp_path / "names").write_bytes(SAVED[way]("\n".join([*names, ""])))
    assert read_names(path, 6) == names
    with pytest.raises(ValueError, match="has 6 names, but the network has 7 classes"):
        read_names(path, 7)
    with pytest.warns(UserWarning, match="has 6 names, but .* so only the first 5 are used"):
        assert read_names(path, 5) == names[:5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", ["°C µm ½", "é ü", "ñu + -", "犬 ж ~{", "coding:cp1251 żółw"])
def test_short_names_in_utf8_are_never_taken_for_another_encoding(tmp_path, text, encoding):
    (path := tmp_path / "names").write_text(text.replace(" ", "\n"), encoding)
    assert read_names(path, len(text.split())) == text.split()


def test_the_guess_at_a_legacy_encoding_is_named(tmp_path):
    names = [
        "行人",
        "自行车",
        "汽车",
        "摩托车",
        "飞机",
        "公共汽车",
        "火车",
        "卡车",
        "交通信号灯",
        "消防栓",
        "停车标志",
        "长椅",
    ]
    (path := tmp_path / "names").write_text("\n".join(names), "gbk")
    with pytest.warns(UserWarning, match="not UTF-8, and is read as gb"):
        assert read_names(path, len(names)) == names


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("conv filters=2 filters=3", "line 8: filters is repeated, and line 7 holds"),
        ("conv filters=2 filtres=3", "line 8: filtres=3 means nothing in [convolutional]"),
        ("conv filters=2x", "line 7: filters=2x is read as 2"),
    ],
)
def test_slips_get_a_warning(tmp_path, layers, message):
    with pytest.warns(UserWarning, match=re.escape(message)):
        assert Network(write_cfg(tmp_path, layers)).layers[0].n == 2


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("lstm", "line 6: [lstm] is not offered"),
        ("conv xnor=1", "line 7: xnor=1 is not offered"),
        ("conv antialiasing=1", "line 7: antialiasing=1 is not offered"),
        ("softmax tree=data/9k.tree", "line 7: tree=data/9k.tree is not offered"),
        ("maxpool maxpool_depth=1", "line 7: maxpool_depth=1 is not offered"),
        ("conv activation=leeky", "line 7: activation=leeky is not offered"),
        ("conv filters=many", "line 7: filters=many, expected a number"),
        ("conv stride=0", "line 7: stride=0, expected stride from 1"),
        ("upsample stride=-2", "line 7: stride=-2, expected stride from 1"),
        ("conv groups=3", "line 7: groups=3 does not divide 4 channels"),
        ("conv size=7", "line 7: size=7 is larger than the input of 8 x 6"),
        ("conv size=3 dilation=2", "line 8: dilation=2 needs an odd size and pad=1"),
        ("conv filters=2000000000 size=99 pad=1", "line 6: [convolutional]"),
        ("conv oops", "line 7: found 'oops', expected a [section] or key=value"),
        ("route", "line 6: [route] needs layers="),
        ("conv | route layers=1", "line 9: layers=1 names no layer before layer 1"),
        ("conv | avgpool | route layers=0,1", "line 11: layers=0,1 joins the shapes"),
        ("conv | avgpool | shortcut from=0", "line 11: from=0 joins the shapes"),
        ("conv | conv | shortcut from=0,1", "line 11: from=0,1 is not offered"),
        ("conv | conv filters=2 share_index=0", "line 10: share_index=0: layer 0 differs"),
        ("yolo classes=3 num=3", "line 6: [yolo] gets 4 channels, but 3 anchors of 3 classes need"),
        ("conv filters=6 | yolo classes=1 mask=1", "line 11: mask=1, expected numbers below num=1"),
        ("dropout probability=1", "line 7: probability=1, expected at least 0 and below 1"),
    ],
)
def test_a_wrong_cfg_is_refused_by_line(tmp_path, layers, message):
    with pytest.raises(ValueError, match=re.escape(f"net.cfg, {message}")):
        Network(write_cfg(tmp_path, layers))


def test_options_for_training_are_named_when_it_starts(tmp_path):
    net = Network(write_cfg(tmp_path, "avgpool | softmax", "mosaic=1 adam=0"))
    net.forward(images(net))
    with pytest.warns(UserWarning, match="line 2: mosaic=1 is not offered") as caught:
        net.train_batch(images(net, 1), np.eye(1, 4))
    assert len(caught) == 1


def test_weights_are_stored_in_darknets_order(tmp_path):
    net, path = network(tmp_path, LAYERS), tmp_path / "net.weights"
    net.seen = 2**33
    net.save_weights(path)
    conv, _, normed, plain, _ = net.layers
    arrays = [conv.biases, conv.scales, conv.rolling_mean, conv.rolling_variance, conv.weights]
    arrays += [normed.biases, normed.weights, normed.scales, normed.rolling_mean]
    floats = np.concatenate([*arrays, normed.rolling_variance, plain.biases, plain.weights])
    assert path.read_bytes() == struct.pack("<3iQ", 0, 2, 5, 2**33) + floats.tobytes()

    path.write_bytes(struct.pack("<3iI", 0, 1, 0, 7) + floats.tobytes())  # an old header
    loaded = Network(tmp_path / "net.cfg", path)
    assert loaded.seen == 7
    assert_array_equal(np.concatenate(parameters(loaded)), floats)
    x = images(net)
    assert_allclose(convolt.load(tmp_path / "net.cfg", path)(x), net.forward(x), 1e-5)


def test_weights_of_another_size_are_refused_unless_a_part_is_asked_for(tmp_path):
    net, cfg, path = network(tmp_path, LAYERS), tmp_path / "net.cfg", tmp_path / "net.weights"
    net.seen = 64
    net.save_weights(path)
    whole, first = path.read_bytes(), 20 + 4 * (4 * 3 + 108)
    fresh = parameters(Network(cfg))
    want = np.concatenate(parameters(net)[:5] + fresh[5:])
    assert_array_equal(np.concatenate(parameters(some := Network(cfg, path, layers=2))), want)
    assert some.seen == 0
    for size in (0, 10, first, first + 4, len(whole) + 4):
        path.write_bytes(whole.ljust(size)[:size])
        message = f"has {size:,} bytes, but the cfg needs {len(whole):,}"
        with pytest.raises(ValueError, match=message):
            Network(cfg, path)
        if size == first:
            assert_array_equal(np.concatenate(parameters(Network(cfg, path, partial=True))), want)
        else:
            with pytest.raises(ValueError, match=message):
                Network(cfg, path, partial=True)


@pytest.mark.toolchains
@pytest.mark.parametrize(
    "layers",
    [
        LAYERS.replace("size=3", "size=3 pad=1"),
        "conv filters=2 | conv filters=3 size=3 pad=1 stride=2 | shortcut from=0 | conn output=2",
        "conv filters=4 | conv filters=3 size=3 | shortcut from=0 | connected output=2",
        "conv filters=2 | upsample | conv size=3 padding=2 | shortcut from=0 | conn output=2",
    ],
)
def test_darknet_itself_reads_our_weights(tmp_path, fresh_python, layers):
    net = network(tmp_path, layers.replace("conv ", "convolutional "))
    net.save_weights(weights := tmp_path / "net.weights")
    (x := images(net, 1)).tofile(tmp_path / "x")
    # In a process of its own, since loading the library makes a process flush subnormals to zero.
    printed = fresh_python(f"""
        import ctypes
        library = ctypes.CDLL("/usr/lib/darknet/libdarknet.so")
        library.load_network.restype = ctypes.c_void_p
        library.network_predict.restype = ctypes.POINTER(ctypes.c_float)
        theirs = library.load_network({bytes(tmp_path / "net.cfg")}, {bytes(weights)}, 0)
        x = open({bytes(tmp_path / "x")}, "rb").read()
        print("results", *library.network_predict(ctypes.c_void_p(theirs), x)[:2])
    """)
    found = np.float32(printed.partition("results")[2].split()[:2])
    assert_allclose(found, net.forward(x).ravel(), 1e-4)
