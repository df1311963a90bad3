"""The files that Paddle writes, and the archives of its data sets."""

import io
import pickle
import shutil
import tarfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

import convolt
import convolt.paddle as paddle
from convolt.paddle import fluid
from convolt.paddle.primitives.stored_ops import OPERATORS
from tests.support.idx_files import write_digits
from tests.support.paths import ROOT
from tests.support.programs.executors import emptied, started, stored
from tests.support.recordings import numbers
from tests.support.run_command import run
from tests.support.saved import assert_results, recorded, unpacked


@pytest.fixture(autouse=True)
def _empty_programs():
    with emptied(fluid, fluid.unique_name):
        yield
    paddle.disable_static()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {n: unpacked(f"paddle_{n}", tmp_path_factory.mktemp("saved")) for n in (1, 2)}


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "separate"), (1, "separate/__model__"), (1, "combined"), (2, "net.pdmodel"), (2, "")],
)
def test_a_model_loads_and_pickles(saved, version, name):
    x, want = recorded(saved[version] / "results.npz")
    network = convolt.load(saved[version] / name)
    assert_results(network(x), want)
    assert_results(pickle.loads(pickle.dumps(network))(x), want)


@pytest.mark.parametrize(
    ("version", "name", "files"),
    [(1, "combined", {"model_filename": "model", "params_filename": "params"}), (2, "net", {})],
)
def test_a_model_runs_as_a_program_and_is_saved_again(saved, tmp_path, version, name, files):
    (x, want), executor = recorded(saved[version] / "results.npz"), fluid.Executor()
    program, feeds, targets = paddle.static.load_inference_model(
        saved[version] / name, executor, **files
    )
    assert_results(executor.run(program, {feeds[0]: x}, targets), want)
    paddle.static.save_inference_model(tmp_path / "own", feeds, targets, executor, program=program)
    config = paddle.inference.Config(f"{tmp_path}/own.pdmodel", f"{tmp_path}/own.pdiparams")
    config.enable_mkldnn(), config.set_cpu_math_library_num_threads(1)
    predictor = paddle.inference.create_predictor(config).clone()
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    handles = map(predictor.get_output_handle, predictor.get_output_names())
    assert_results([handle.copy_to_cpu() for handle in handles], want)


def test_only_the_predictor_takes_other_sizes_than_a_model_declares(tmp_path):
    y, x = fluid.layers.relu(fluid.data("x", [1, 3, 8, 8])), numbers(2, 3, 5, 9)
    fluid.io.save_inference_model(tmp_path, ["x"], [y], fluid.Executor())
    (found,) = paddle.inference.create_predictor(paddle.inference.Config(tmp_path)).run([x])
    np.testing.assert_array_equal(found.numpy(), x.clip(0))
    with pytest.raises(ValueError, match="inference takes any"):
        convolt.load(tmp_path)(x)


def test_a_cut_leaves_out_what_convolt_lacks(saved, tmp_path):
    model = shutil.copytree(saved[1] / "separate", tmp_path / "copy") / "__model__"
    data = (
        model.read_bytes()
        .replace(b"\x1a\x03lrn", b"\x1a\x03odd")
        .replace(b"\x1a\x04relu", b"\x1a\x04rare")
    )
    model.write_bytes(data)
    with pytest.raises(ValueError, match="__model__: unsupported ops: odd, rare"):
        convolt.load(model)
    network = convolt.load(model, inputs="batch_norm_0.tmp_3", outputs="sum_0.tmp_0")
    assert list(network.inputs) == ["batch_norm_0.tmp_3", "x"]
    x = numbers(1, 4, 4, 6)
    np.testing.assert_array_equal(network(x, x), 2 * x)


@pytest.mark.parametrize("name", ["net.pdmodel", "net.pdiparams"])
def test_a_cut_file_is_named(saved, tmp_path, name):
    path = shutil.copytree(saved[2], tmp_path / "copy") / name
    for size in 1000, 10, 0:
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match=name):
            convolt.load(path.parent)


def test_a_parameter_stays_inside_its_folder(saved, tmp_path):
    model = shutil.copytree(saved[1] / "separate", tmp_path / "copy") / "__model__"
    model.write_bytes(model.read_bytes().replace(b"fc_0.w_0", b"../other"))
    with pytest.raises(ValueError, match="outside"):
        convolt.load(model)


def test_parameters_fill_a_program_that_trains(saved):
    y = fluid.layers.conv2d(fluid.data("x", [None, 4, 4, 6]), 4, 3)
    fluid.optimizer.Adam().minimize(fluid.layers.mean(y))
    with pytest.warns(UserWarning, match="keep their values"):
        fluid.io.load_persistables(started(fluid), saved[1] / "separate")
    weights = np.fromfile(saved[1] / "separate/conv2d_0.w_0", "u1")[-4 * 144 :].view("<f4")
    np.testing.assert_array_equal(stored(fluid, "conv2d_0.w_0").ravel(), weights)


@pytest.mark.parametrize("protocol", [2, 4])
def test_pickled_parameters_load(saved, protocol):
    state, layer = paddle.load(saved[2] / f"protocol_{protocol}.pdparams"), paddle.nn.Linear(2, 3)
    layer.set_state_dict(state["model"])
    assert (state["epoch"], state["best"]) == (3, 0.5)
    np.testing.assert_array_equal(layer.weight.numpy(), numbers(2, 3))


def test_a_schedulers_state_is_saved_with_its_optimizer(tmp_path):
    first, second = (paddle.optimizer.lr.StepDecay(1.0, 1, 0.5) for _ in "ab")
    first.step()
    paddle.save(paddle.optimizer.SGD(first, []).state_dict(), tmp_path / "net.pdopt")
    paddle.optimizer.SGD(second, []).set_state_dict(paddle.load(tmp_path / "net.pdopt"))
    second.step()
    assert second() == 0.25


@pytest.mark.filterwarnings("error")
def test_a_fetched_loss_is_a_number_and_an_array():
    loss = fluid.layers.mean(fluid.data("x", [2]))
    (value,) = fluid.Executor().run(feed={"x": [1, 2]}, fetch_list=[loss])
    assert ("%.1f %d" % (value, value * 2), f"{value:.2f}", float(value)) == ("1.5 3", "1.50", 1.5)  # noqa: UP031
    assert (value.shape, type(value.sum()), repr(value)) == (
        (1,),
        np.float32,
        "array([1.5], dtype=float32)",
    )
    assert type(pickle.loads(pickle.dumps(value))) is np.ndarray


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".cache/paddle/dataset"


def write_archive(path, files):
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def test_cifar(cache):
    with pytest.raises(FileNotFoundError, match="does not download"):
        paddle.dataset.cifar.train10()
    pixels, path = (
        np.random.default_rng(0).integers(256, size=(3, 3072), dtype="u1"),
        cache / "cifar/cifar-10-python.tar.gz",
    )
    names = "data_batch_2", "data_batch_1", "test_batch"
    batches = [pickle.dumps({"data": pixels[[at]], "labels": [at]}, 2) for at in range(3)]
    write_archive(path, {f"cifar/{name}": data for name, data in zip(names, batches, strict=True)})
    images, labels = zip(*paddle.dataset.cifar.train10()(), strict=True)
    assert labels == (1, 0)
    np.testing.assert_allclose(images, pixels[[1, 0]] / 255, 1e-6)
    data = paddle.vision.datasets.Cifar10(
        mode="test", transform=paddle.vision.transforms.Transpose()
    )
    assert (len(data), data[0][1], data[0][0].tobytes()) == (1, 2, pixels[2].tobytes())
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"cifar-10-python\.tar\.gz: it is damaged"):
        paddle.dataset.cifar.test10()


def test_flowers(cache):
    Image.new("RGB", (40, 30), (200, 100, 50)).save(picture := io.BytesIO(), "JPEG")
    files = {f"jpg/image_{n:05d}.jpg": picture.getvalue() for n in (1, 2, 3)}
    write_archive(cache / "flowers/102flowers.tgz", files)
    scipy.io.savemat(cache / "flowers/imagelabels.mat", {"labels": [7, 8, 9]})
    scipy.io.savemat(cache / "flowers/setid.mat", {"tstid": [3, 1], "trnid": [2]})
    images, labels = zip(*paddle.dataset.flowers.train()(), strict=True)
    assert (labels, images[0].shape) == ((8, 6), (3 * 224 * 224,))
    np.testing.assert_allclose(images[0].reshape(3, -1).mean(1), [-54, -17, 76], atol=2)
    image, label = paddle.vision.datasets.Flowers(mode="test")[0]
    assert (image.size, label.tolist()) == ((40, 30), [8])


def test_digits_and_folders_of_pictures(cache):
    (cache / "mnist").mkdir(parents=True)
    write_digits(cache / "mnist")
    digits = paddle.vision.datasets.MNIST(transform=paddle.vision.transforms.ToTensor())
    images, labels = next(iter(paddle.io.DataLoader(digits, batch_size=2)))
    assert (images.shape, labels.shape, labels.dtype) == ([2, 1, 28, 28], [2, 1], np.int64)
    for name in "dog/a.png", "cat/b.JPG", "cat/.c.png":
        (path := cache / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 2)).save(path)
    pets = paddle.vision.datasets.DatasetFolder(cache / "pets")
    assert (pets.classes, pets.targets, pets[1][0].mode) == (["cat", "dog"], [0, 1], "RGB")


def test_the_manual_lists_every_op():
    listed = (ROOT / "docs/paddle.md").read_text().partition("as an LSTM:")[2].partition(".")[0]
    assert OPERATORS.keys() == set(listed.replace(",", " ").split())


def test_the_commands_take_parameters_of_an_unusual_name(saved, tmp_path):
    x, want = recorded(saved[1] / "results.npz")
    np.save(tmp_path / "x.npy", x)
    model = saved[1] / "combined/model", saved[1] / "combined/params"
    assert run("run", *model, "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npz")[0] == 0
    with np.load(tmp_path / "y.npz") as results:
        assert_results(list(results.values()), want)
