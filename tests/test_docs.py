"""Every code block of the README and the docs, beside small files with the names that they use."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convolt
from convolt.cli.kernels import find_kernels
from convolt.darknet import Network
from tests.support import onnx_files
from tests.support.darknet_files import cfg_text
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    (page.name, language, code)
    for page in PAGES
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)
]
CLASSIFIER = "(float[N, 3, H, W] x) => (y) { pooled = GlobalAveragePool(x) y = Flatten(pooled) }"
YOLO = "(float[1, 3, 4, 4] images) => (y) { y = Reshape(images, shape) }"
# It passes only under one of the launchers.
SCRIPT = """import sys
name = next(one._name for one in sys.meta_path if hasattr(one, "_package"))
assert __import__(name).__name__.startswith("convolt")
"""
DETECTOR = """(float[N, 3, H, W] image, float threshold) => (boxes, classes)
{ boxes = GlobalMaxPool(image) classes = Greater(boxes, threshold) }"""


def blocks(language):
    """One that builds the C library takes minutes."""
    return [
        pytest.param(code, id=page, marks=[pytest.mark.slow] * ("cmake" in code))
        for page, kind, code in BLOCKS
        if kind == language
    ]


def write_darknet(name, layers):
    Path(f"{name}.cfg").write_text(cfg_text(layers, "batch=2 max_batches=2", (3, 8, 8)))
    Network(f"{name}.cfg").save_weights(f"{name}.weights")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("photo.jpg", "photos/1.jpg", "pictures/cat/1.jpg", "pictures/dog/1.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 12), "teal").save(name)
    for name, text in (("resnet18", CLASSIFIER), ("detector", DETECTOR), ("yolo11n", YOLO)):
        onnx_files.save(tmp_path, text, shape=[1, 6, 8]).rename(f"{name}.onnx")
    write_darknet("yolov4-tiny", "conv filters=7 | yolo classes=2")
    Path("photos/1.txt").write_text("1 .5 .5 .5 .5")
    Path("photos.txt").write_text("photos/1.jpg")
    Path("obj.data").write_text("classes=2\ntrain=photos.txt\nvalid=photos.txt\nnames=coco.names")
    write_darknet("custom", "conv filters=7 | yolo classes=2")
    write_darknet("net", "maxpool | " * 22 + "conv | connected output=2 | softmax")
    Path("net.weights").rename("darknet19.weights")
    Path("coco.names").write_text("cat\ndog\n")
    np.savez("digits.npz", x=np.zeros((20, 1, 8, 8)), y=np.arange(20) % 10)
    Path("script.py").write_text(SCRIPT)
    for name in ("examples", "CMakeLists.txt", "cmake", "native", "src"):
        Path(name).symlink_to(ROOT / name)
    Path("main.c").symlink_to(ROOT / "examples/kml_example.c")


def test_every_block_is_of_a_kind_that_is_tested():
    assert {language for _, language, _ in BLOCKS} == {"python", "sh", "c", "text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_and_links(files, page):
    scope = {}
    for name, language, code in BLOCKS:
        if (name, language) == (page.name, "python"):
            exec(code, scope)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for path in re.findall(r"`((?:examples|benchmarks|tests|native)/[\w./]+)", page.read_text()):
        assert (ROOT / path).exists(), path


@pytest.mark.extended
@pytest.mark.parametrize("code", blocks("sh"))
def test_shell_blocks(files, tmp_path, code):
    """make only prints its targets, one of which runs this test. Other tests run the examples."""
    start = f'make() {{ command make --dry-run -C "{ROOT}" "$@"; }}\n'
    settings = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    subprocess.run(
        ["bash", "-ec", start + code], env=os.environ | settings, check=True, timeout=900
    )


@pytest.mark.parametrize("code", blocks("c"))
def test_c_declarations_agree_with_the_header(code):
    command = ["cc", "-fsyntax-only", "-include", ROOT / "native/include/conv.h", "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)


@pytest.mark.parametrize("code", blocks("text"))
def test_text_blocks_are_signatures_or_the_source_tree_or_a_kernel(tmp_path, code):
    if code.startswith("src/"):
        listed = re.findall(r"\w+(?:/|\.py|\.cpp)(?= )", code)
        assert all(
            any((ROOT / top / one).exists() for top in ("src/convolt", "native")) for one in listed
        )
        assert {f"{path.parent.name}/" for path in ROOT.glob("src/convolt/*/__init__.py")} <= {
            *listed
        }
    elif code.startswith("#"):
        (tmp_path / "kernel.txt").write_text(code)
        assert find_kernels(str(tmp_path / "kernel.txt")).sum() == 1
    else:
        scope = vars(convolt) | {"Network": Network, "Trainer": convolt.train.Trainer, "np": np}
        for name, written in re.findall(r"^(\w+)(\(.*?\))$", code, re.S | re.M) or [("", "")]:
            real = inspect.signature(scope[name]).parameters
            exec(f"def shown{written}: ...", scope)
            shown = inspect.signature(scope["shown"]).parameters
            for one in shown.values():
                if one.kind is not one.VAR_KEYWORD:
                    assert one == real[one.name].replace(annotation=one.empty)
            assert "geometry" in shown or [*shown] == [*real]
