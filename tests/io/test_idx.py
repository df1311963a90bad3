import gzip

import numpy as np
import pytest

from convolt.io.idx import read_digits
from tests.support.idx_files import idx, write_digits


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
@pytest.mark.parametrize("name", ["{}-idx{}-ubyte.gz", "{}-idx{}-ubyte", "{}.idx{}-ubyte"])
def test_packed_or_not_under_any_usual_name(tmp_path, name, pack):
    images, labels = read_digits(write_digits(tmp_path, 12, name, pack), "t10k")
    assert (images.shape, images[11, 3, 4], labels[11]) == ((12, 28, 28), 11, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (b"<html>Not Found</html>", "not an IDX file"),
        (gzip.compress(idx(np.arange(30, dtype=np.uint8)), mtime=0)[:-12], "cut short"),
        (idx(np.zeros(30, np.uint8))[:-1], "does not hold the 30 bytes"),
        (idx(np.zeros(29, np.uint8)), "30 train pictures, but 29 labels"),
        (b"\0\0\x08\x01\xff\xff\xff\xff", "past the limit"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    (write_digits(tmp_path) / "train-labels-idx1-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"{tmp_path}.*{message}"):
        read_digits(tmp_path, "train")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"train-images-idx3-ubyte\.gz is missing"):
        read_digits(tmp_path, "train")
