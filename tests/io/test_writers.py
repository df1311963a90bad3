"""Every writer stores an array's values, however they lie in memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convolt.darknet import Network
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.io.files import read_arrays, write_arrays
from convolt.io.picture_files import read_picture, write_picture
from convolt.io.pictures import Picture
from convolt.train import SGD, Trainer
from tests.support.darknet_files import write_cfg

LAYOUTS = {
    "column-major": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "both": lambda x: x.astype(x.dtype.newbyteorder(), order="F"),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}


@pytest.fixture(params=LAYOUTS)
def laid_out(request):
    def make(shape, dtype=np.float32):
        return LAYOUTS[request.param](np.arange(np.prod(shape), dtype=dtype).reshape(shape))

    return make


def test_checkpoints_and_npz_files(tmp_path, laid_out):
    arrays = {"floats": laid_out((2, 3, 4)), "integers": laid_out((3, 2), np.int64)}
    arrays |= {"scalar": np.array(7, ">i8"), "empty": np.zeros((3, 0)).T}
    write_checkpoint(tmp_path / "checkpoint", arrays)
    write_arrays(tmp_path / "npz", arrays)
    for found in (read_checkpoint(tmp_path / "checkpoint"), read_arrays(tmp_path / "npz", arrays)):
        for name, array in arrays.items():
            assert (found[name].shape, found[name].tolist()) == (array.shape, array.tolist())


def test_what_is_assigned_to_a_trainer_is_restored(tmp_path, laid_out):
    first, second = (Trainer(lambda layers, x: layers.dense(x, 2), [3], SGD(1)) for _ in range(2))
    weight = laid_out((2, 3))
    first.assign({"parameters/dense1.weight": weight})
    first.save(tmp_path / "checkpoint")
    second.restore(tmp_path / "checkpoint")
    assert_array_equal(second.predict(np.eye(3)), weight.T)


def test_darknet_weights(tmp_path, laid_out):
    net, weights = Network(write_cfg(tmp_path, "conv filters=2 size=3")), laid_out((2, 4, 3, 3))
    net.layers[0].weights = weights
    net.save_weights(tmp_path / "net.weights")
    assert_array_equal(np.fromfile(tmp_path / "net.weights", "<f4", offset=28), weights.ravel())


@pytest.mark.parametrize(
    ("channels", "dtype", "name"),
    [(3, np.uint8, "a.png"), (1, np.uint16, "a.png"), (1, np.float32, "a.tif")],
)
def test_pictures(tmp_path, laid_out, channels, dtype, name):
    color = laid_out((4, 5, channels), dtype)
    write_picture(tmp_path / name, Picture(color, None, {}))
    assert_array_equal(read_picture(tmp_path / name).color, color)
