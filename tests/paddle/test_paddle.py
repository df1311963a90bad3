"""`convolt.paddle` beside results from Paddle, and where it differs on purpose."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import convolt.paddle as paddle
from convolt import ShapeError
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.paddle import fluid
from tests.support import recordings, reference
from tests.support.documented_names import listed_names, offered_names
from tests.support.idx_files import write_digits
from tests.support.paths import ROOT
from tests.support.programs.executors import emptied, started, stored

layers = fluid.layers


@pytest.fixture(autouse=True)
def _empty_programs():
    with emptied(fluid, fluid.unique_name):
        yield
    paddle.disable_static()


@pytest.mark.parametrize(("path", "name"), recordings.every_program("paddle"), ids=recordings.label)
def test_a_program_gives_what_paddle_gave(path, name):
    assert recordings.differences(path, name, paddle) == []


def test_the_manual_lists_every_name():
    for module, names in listed_names("paddle.md").items():
        assert names == offered_names(eval(module)), module


@pytest.mark.parametrize("name", ["jit", "nn.Conv3D", "fluid.dygraph", "fluid.layers.lstm"])
def test_a_missing_name_says_so(name):
    with pytest.raises(AttributeError, match=f"does not offer '{name.split('.')[-1]}'"):
        eval(f"paddle.{name}")


@pytest.mark.parametrize(
    ("error", "shape", "options", "message"),
    [
        (ValueError, [1, 2, 4, 4], {"use_cudnn": 1}, "use_cudnn is 1"),
        (ValueError, [1, 2, 4, 4], {"data_format": "CHWN"}, "data_format is 'CHWN'"),
        (ValueError, [1, 2, 4, -1], {"data_format": "NHWC"}, "defined number of channels"),
        (ValueError, [1, 2, 4, 4], {"padding": "FULL"}, "padding is 'FULL'"),
        (ValueError, [1, 2, 4, 4], {"padding": [[0, 0], [0, 1], [1, 1], [1, 1]]}, "the channels"),
        (ValueError, [1, 3, 4, 4], {"groups": 2}, "groups is 2"),
        (ValueError, [1, 2, 4, 4], {"act": "rellu"}, "the activation is 'rellu'"),
        (ShapeError, [2, 4, 4], {}, "expected 4 axes"),
        (ShapeError, [1, 2, 4, 4], {"filter_size": [3, 3, 3]}, "the filter's size"),
        (ShapeError, [1, 2, 4, 4], {"stride": [1, 1, 1]}, "stride is"),
        (ShapeError, [1, 2, 2, 2], {}, "the window spans 3 rows"),
    ],
)
def test_a_wrong_convolution_names_the_cause(error, shape, options, message):
    with pytest.raises(error, match=message):
        layers.conv2d(fluid.data("x", shape), 2, **{"filter_size": 3} | options)


def test_float16_which_paddle_lacks_on_a_cpu():
    y = layers.conv2d(fluid.data("x", [None, 3, None, None], "float16"), 4, 3, padding=1)
    x = reference.normal(2, 3, 5, 6, dtype=np.float16)
    (got,) = started(fluid).run(feed={"x": x}, fetch_list=[y])
    weight, bias = (stored(fluid, f"conv2d_0.{kind}_0") for kind in "wb")
    reference.assert_close(got, reference.conv2d(x, weight, bias, padding=1), np.float16)


def test_an_argument_that_we_lack_is_refused():
    x = fluid.data("x", [1, 1, 2, 2])
    for call in (
        lambda: fluid.data("y", [1], lod_level=1),
        lambda: fluid.optimizer.SGD(0.1, grad_clip=object()),
        lambda: paddle.nn.MaxPool2D(2, return_mask=True)(x),
        lambda: fluid.Executor().run(use_prune=True),
    ):
        with pytest.raises(NotImplementedError, match="convolt does not offer"):
            call()


def test_a_wrong_run_names_the_cause():
    y, executor = layers.fc(fluid.data("x", [None, 2]), 1), fluid.Executor()
    with pytest.raises(RuntimeError, match=r"fc_0\.w_0 has no value.*start-up program"):
        executor.run(feed={"x": [[1, 2]]}, fetch_list=[y])
    with pytest.raises(ValueError, match="needs 'x'"):
        executor.run(fetch_list=[y])
    with pytest.raises(ValueError, match="no variable named 'z'"):
        executor.run(fetch_list=["z"])
    loss = layers.cross_entropy(y, fluid.data("label", [None, 1], "int64"))
    for label, message in ((1, "a label is 1, expected 0 to 0"), (0.5, "label is int64")):
        with pytest.raises(ValueError, match=message):
            started(fluid).run(feed={"x": [[1, 2]], "label": [[label]]}, fetch_list=[loss])
    with pytest.raises(ValueError, match=r"fc_0\.w_0 is float32 \(2, 1\)"):
        layers.fc(y, 5, param_attr="fc_0.w_0")


@pytest.mark.parametrize(
    ("mode", "kept", "tested"), [("downgrade_in_infer", 1, 0.75), ("upscale_in_train", 4 / 3, 1)]
)
def test_dropout_follows_the_programs_seed_and_its_gradient_the_mask(mode, kept, tested):
    x = layers.data("x", [1000], stop_gradient=False)
    ys = [layers.dropout(x, 0.25, dropout_implementation=mode) for _ in range(2)]
    program, feed = fluid.default_main_program(), {"x": np.ones((4, 1000), np.float32)}
    program.random_seed, fetches = 5, [*ys, *fluid.gradients(ys[0], x)]
    runs = [
        [one.run(program, feed, fetches) for _ in "ab"] for one in (started(fluid), started(fluid))
    ]
    np.testing.assert_array_equal(*runs)
    (first, second, gradient), later = runs[0]
    np.testing.assert_allclose(np.unique(first), [0, kept])
    np.testing.assert_allclose(gradient, first)
    assert 0.72 < (first > 0).mean() < 0.78
    assert len({mask.tobytes() for mask in (first, second, later[0])}) == 3
    assert (started(fluid).run(program.clone(for_test=True), feed, ys[:1])[0] == tested).all()


def test_eager_dropout_and_its_gradient():
    x, layer = paddle.to_tensor(np.ones(1000), stop_gradient=False), paddle.nn.Dropout(0.5)
    (y := layer(x)).backward()
    np.testing.assert_array_equal(x.grad, y)
    assert (set(y.tolist()), set(layer.eval()(x).tolist())) == ({0, 2}, {1})
    assert y.tolist() != layer.train()(x).tolist()


def test_an_eager_optimizer_goes_on_from_its_saved_state(tmp_path):
    def steps(first, state):
        with fluid.unique_name.guard():
            x = paddle.create_parameter([2], "float32", attr=paddle.nn.initializer.Assign(first))
        optimizer = paddle.optimizer.Adam(0.1, parameters=[x])
        optimizer.set_state_dict(state)
        for _ in range(2 if state else 4):
            paddle.save({"x": x, **optimizer.state_dict()}, tmp_path / f"{_}")
            (x**4).sum().backward(), optimizer.step(), optimizer.clear_grad()
        return x.tolist()

    whole, state = steps([1, 2], {}), paddle.load(tmp_path / "2")
    assert steps(state.pop("x"), state) == whole


def test_a_second_loss_trains_a_parameter_that_the_first_has_moved():
    x = layers.create_parameter(
        [1], "float32", "x", default_initializer=fluid.initializer.Constant(1)
    )
    for loss in [layers.mean(x * factor) for factor in (1, 2)]:
        fluid.optimizer.SGD(0.25).minimize(loss)
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    assert executor.run(fetch_list=[x]) == [0.25]


def saved_model(folder):
    y = layers.dropout(layers.batch_norm(layers.conv2d(layers.data("x", [1, 4, 4]), 2, 3)), 0.5)
    fluid.io.save_inference_model(folder, ["x"], [y], executor := started(fluid))
    return executor, folder / "__model__.safetensors"


def test_a_model_of_format_version_1_opens(tmp_path):
    geometry = {"data_format": "NCHW", "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    description = {
        "version": 1,
        "feeds": [["x", "float32", [None, 1, 1, 2], True]],
        "fetches": ["z"],
        "instructions": [
            ["conv2d", geometry, ["x", "w"], ["y"]],
            ["unary", {"function": "relu"}, ["y"], ["z"]],
        ],
    }
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    write_checkpoint(tmp_path / "m.safetensors", {"@program": text, "w": np.float32([[[[2]]]])})
    program, _, targets = paddle.static.load_inference_model(
        tmp_path / "m", executor := fluid.Executor()
    )
    assert executor.run(program, {"x": [[[[3, -3]]]]}, targets)[0].tolist() == [[[[6, 0]]]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 2', "version 2, expected 1"),
        (b'["conv2d"', b'["eval"', "an op is 'eval'"),
        (b'"stride": 1', b'"stride": 0', "stride is 0"),
        (b'"stride"', b'"step"', "damaged"),
        (b'"float32"', b'"object"', "dtype is 'object'"),
        (b'"fetches"', b'"other"', "damaged"),
        (b"{", b"", "Extra data"),
    ],
)
def test_a_damaged_model_is_named_and_changes_nothing(tmp_path, old, new, message):
    executor, path = saved_model(tmp_path)
    arrays = read_checkpoint(path)
    text = np.frombuffer(arrays["@program"].tobytes().replace(old, new), np.uint8)
    write_checkpoint(path, arrays | {"@program": text})
    with fluid.scope_guard(fluid.Scope()):
        with pytest.raises(ValueError, match=f"{path}: .*{message}"):
            fluid.io.load_inference_model(tmp_path, executor)
        assert fluid.global_scope().find_var("conv2d_0.w_0") is None


def test_parameters_load_from_a_model_and_must_fit(tmp_path):
    executor, _ = saved_model(tmp_path)
    before = stored(fluid, "conv2d_0.w_0")
    executor.run(fluid.default_startup_program())
    fluid.io.load_params(executor, tmp_path)
    np.testing.assert_array_equal(stored(fluid, "conv2d_0.w_0"), before)
    y = layers.fc(layers.data("other", [3]), 1)
    with pytest.raises(ValueError, match=r"has no fc_0\.w_0"):
        fluid.io.load_params(executor, tmp_path)
    with pytest.raises(ValueError, match="also need 'other'"):
        fluid.io.save_inference_model(tmp_path, ["x"], [y], started(fluid))


SCRIPT = """
import paddle
import paddle.fluid as fluid
import paddle.dataset.mnist as mnist
import paddle.nn.functional as F
from paddle.fluid import core, layers
from paddle.fluid.initializer import MSRA
from paddle.fluid.param_attr import ParamAttr

image, label = layers.data("image", [1, 28, 28]), layers.data("label", [1], dtype="int64")
y = layers.conv2d(image, 2, 5, param_attr=ParamAttr(initializer=MSRA()), act="relu")
share = layers.accuracy(layers.fc(y, 10, act="softmax"), label, k=10)
executor = fluid.Executor(core.CUDAPlace(0))
feeder = fluid.DataFeeder([image, label], fluid.CUDAPlace(0))
executor.run(fluid.default_startup_program())
program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel()
for batch in paddle.batch(paddle.reader.xmap_readers(tuple, mnist.test(), 2, 4), 20)():
    (value,) = executor.run(program, feeder.feed(batch), [share])
    pixels, number = batch[-1]
    print(len(batch), value[0], round(float(pixels[0]), 3), number, paddle.in_dynamic_mode())
"""


def test_a_script_runs_without_an_edit(tmp_path):
    write_digits(tmp_path / ".cache/paddle/dataset/mnist")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "always", "-m", "convolt.paddle", tmp_path / "script.py"]
    done = subprocess.run(
        command, env=os.environ | {"HOME": tmp_path}, capture_output=True, text=True
    )
    assert done.stdout == "20 1.0 -0.851 9 False\n10 1.0 -0.773 9 False\n", done.stderr
    assert len(re.findall(r"script\.py:\d+: UserWarning: .* on the CPU", done.stderr)) == 1


def test_the_example():
    example = ROOT / "examples/paddle_digits.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert float(re.search(r"([\d.]+)% of", printed)[1]) >= 97
