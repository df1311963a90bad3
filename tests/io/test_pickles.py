"""Pickles of arrays, which must run no code."""

import collections
import pickle

import numpy as np
import pytest

from convolt.io.pickles import read_pickle


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_containers_come_back(protocol):
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.astype(">f4"), grid.T, grid > 2, grid[:0], np.float16(1.5), np.array(3, "u1")]
    stored = collections.OrderedDict(arrays=arrays, others=(1, "é", None, 0.5))
    found = read_pickle(pickle.dumps(stored, protocol))
    assert found["others"] == stored["others"]
    for got, want in zip(found["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(got, want.astype(want.dtype.name), strict=True)


def test_python_2_stores_bytes_as_text():
    array = pickle.dumps(np.array([200, 1], "u1"), 3)
    assert read_pickle(array.replace(b"C\x02\xc8", b"U\x02\xc8")).tolist() == [200, 1]


def holding_itself():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(print), "names builtins.print"),
        (pickle.dumps(np.array([None])), "expected numbers"),
        (pickle.dumps(np.dtype("f4")), "more than arrays"),
        (pickle.dumps(holding_itself()), "recursion"),
        (pickle.dumps(np.ones(9))[:-9], "cannot be read"),
        (b"Nr\xff\xff\xff\x7f.", "damaged"),
    ],
)
def test_anything_else_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        read_pickle(data)
