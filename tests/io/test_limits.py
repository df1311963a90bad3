"""Files past the limits, and long ones within them, under a cap on the address space."""

import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from convolt.io.protobuf import encoded
from tests.support import onnx_files
from tests.support.darknet_files import cfg_text

CLASSIFIER = "connected output=2 | softmax"
FROZEN_NODE = b"\x0a\x09\x0a\x01x\x12\x04NoOp"
MODEL = "net.cfg net.weights"
# A process inherits the peak memory of its parent, so a small one starts it.
MEASURE = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def capped(words):
    """The exit status, the peak in MiB, and the last line of errors."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "convolt", *words.split()]
    settings = os.environ | {"CONVOLT_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=settings, timeout=300)
    return *map(int, done.stdout.split()), done.stderr.strip().rpartition("\n")[2]


def cfg(layers, net="batch=2", side=4):
    return cfg_text(layers, net, (3, side, side))


def png(side):
    """It has no pixels."""
    chunks = b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0), b"IDAT"
    framed = (
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def chain(count):
    nodes = "\n".join(f"t{at + 1} = Conv(t{at}, w)" for at in range(count))
    text = f"(float[1, 3, 4, 4] t0) => (t{count}) {{ {nodes} }}"
    return onnx_files.model(text, w=np.eye(3, dtype=np.float32)[..., None, None])


def paddle_ops(count):
    """One block, whose ops are empty."""
    return encoded({"blocks": 1}, blocks=b"\x22\x00" * count)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cfg").write_text(cfg(CLASSIFIER))
    Path("net.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 0) + bytes(4 * 98))
    Path("net.names").write_text("cat\ndog\n")
    Path("net.data").write_text("train=bad\nlabels=net.names\n")
    Image.new("RGB", (4, 4), "white").save("in.png")


# Each file's content, or its length if that is all that matters.
PAST_A_LIMIT = {
    "a cfg's size": ("inspect bad.cfg", lambda: 5 << 30, "limit of 4,194,304 bytes"),
    "layers": ("inspect bad.cfg", lambda: cfg("max | " * 20_000 + "max"), "limit of 20,000 layers"),
    "options": ("inspect bad.cfg", lambda: cfg("max" + " size=1" * 400_000), "500 options"),
    "a value": ("inspect bad.cfg", lambda: cfg(f"conv xnor={'1' * 10**6}x"), "5,000 characters"),
    "a tensor": ("bench bad.cfg", lambda: cfg("max", side=20_000), "GiB of memory"),
    "all weights": ("bench bad.cfg", lambda: cfg("conv filters=9999 | " * 99 + "max"), "GiB of"),
    "a batch": ("inspect bad.cfg", lambda: cfg("max", "batch=2000000000"), "from 1 to 1048576"),
    "weights": ("inspect net.cfg bad", lambda: 5 << 30, "but the cfg needs 408"),
    "names": (f"classify {MODEL} -i in.png --names bad", lambda: 5 << 30, "limit of 4,194,304"),
    "a list": ("train net.cfg net.data --out run", lambda: 5 << 30, "limit of 268,435,456"),
    "a null byte": ("train net.cfg bad.data --out run", lambda: "labels=a\0b\n", "is not text"),
    "ONNX's size": ("inspect bad.onnx", lambda: 5 << 30, "limit of 2,147,483,648"),
    "nodes": ("inspect bad.onnx", lambda: chain(100_001).SerializeToString(), "100,000 nodes"),
    "TensorFlow's nodes": ("inspect bad.pb", lambda: FROZEN_NODE * 100_001, "100,000 nodes"),
    "Paddle's size": ("inspect bad.pdmodel", lambda: 5 << 30, "limit of 2,147,483,648"),
    "Paddle's ops": ("inspect bad.pdmodel", lambda: paddle_ops(100_001), "100,000 nodes"),
    "fields": ("inspect bad.onnx", lambda: b"\x08\x01" * 10**7, "400,000 fields"),
    "pixels": ("filter bad -k blur -o out.png", lambda: png(30_000), "exceeds limit"),
    "a kernel's rows": ("filter in.png -k bad -o out.png", lambda: "1\n" * 10**7, "1001 rows"),
    "a kernel's columns": ("filter in.png -k bad -o out.png", lambda: "1 " * 10**6, "1001 rows"),
}


@pytest.mark.extended
@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_named_and_takes_little_memory(limit):
    words, make, message = PAST_A_LIMIT[limit]
    path, content = Path(next((one for one in words.split() if "bad" in one), "bad")), make()
    with path.open("wb") as file:
        if isinstance(content, int):
            file.truncate(content)
        else:
            file.write(content.encode() if isinstance(content, str) else content)
    status, peak, line = capped(words)
    assert (status, line[:9], path.name in line) == (1, "convolt: ", True), line
    assert message in line
    assert peak < 475  # 500 MB


@pytest.mark.parametrize("model", ["long.onnx", "long.cfg long.weights"])
def test_five_thousand_layers_meet_no_recursion_limit(model):
    onnx.save(chain(5000), "long.onnx")
    Path("long.cfg").write_text(cfg(" | ".join(["conv filters=3 activation=linear"] * 5000)))
    layer = np.float32([0, 0, 0, *np.eye(3).ravel()]).tobytes()
    Path("long.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 0) + layer * 5000)
    assert capped(f"run {model} -i in.png -o out.npz")[::2] == (0, "")
    with np.load("out.npz") as arrays:
        assert [array.tolist() for array in arrays.values()] == [np.ones((1, 3, 4, 4)).tolist()]


def test_a_picture_of_fifty_megapixels_is_filtered_without_seams():
    stripes = np.uint8(np.arange(7000) % 3 * 90)[:, None]
    Image.fromarray(np.broadcast_to(stripes[..., None], (7000, 7000, 3))).save("large.bmp")
    assert capped("filter large.bmp -k box -o out.bmp")[::2] == (0, "")
    with Image.open("out.bmp") as result:
        assert result.crop((0, 1, 7000, 6999)).getextrema() == ((90, 90),) * 3
