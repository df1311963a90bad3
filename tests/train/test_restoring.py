"""The check that stored arrays fit a model."""

import numpy as np
import pytest

from convolt.train.restoring import first_mismatch

MODEL = {"w": np.zeros(2, np.float32)}


@pytest.mark.parametrize(
    ("stored", "message", "allowance"),
    [
        ({}, "w is absent, expected float32 (2,)", "allow_missing"),
        (MODEL | {"b": np.zeros(1)}, "b is float64 (1,), expected absent", "allow_extra"),
        ({"w": np.zeros(2)}, "w is float64 (2,), expected float32 (2,)", "allow_cast"),
    ],
)
def test_a_mismatch_is_named_unless_it_is_allowed(stored, message, allowance):
    assert str(first_mismatch(stored, MODEL)) == message
    assert first_mismatch(stored, MODEL, **{allowance: True}) is None


def test_another_shape_never_fits():
    allowances = {"allow_missing": True, "allow_extra": True, "allow_cast": True}
    assert first_mismatch({"w": np.zeros((2, 1))}, MODEL, **allowances).found == "float64 (2, 1)"
