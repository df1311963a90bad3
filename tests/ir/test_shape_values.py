"""What is known of a shape vector before all sizes are."""

import numpy as np
import pytest

from convolt.ir.node import constant
from convolt.ir.ops.control import ReadVariable
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.sources import ShapeOf, placeholder
from convolt.ir.ops.views import Reshape, Slice, Squeeze, Unsqueeze
from convolt.ir.shape_values import known_elements, known_shape, known_value


def shape_vector(shape=(None, 3, 200, None)):
    return ShapeOf()(placeholder(np.float32, shape))


CASES = {
    "the shape itself": (lambda v: v, [None, 3, 200, None]),
    "identity": (Identity(), [None, 3, 200, None]),
    "slice": (Slice(0, 1, None), [3, 200, None]),
    "reversed": (Slice(-1, None, None, -1), [None, 200, 3, None]),
    "one size": (lambda v: Squeeze((0,))(Slice(0, 1, 2)(v)), 3),
    "gather": (lambda v: Gather(0)(v, constant([-2, 0])), [200, None]),
    "gather of one unknown size": (lambda v: Gather(0)(v, constant(0)), None),
    "gather by unknown indices": (lambda v: Gather(0)(v, placeholder(int, (2,))), [None, None]),
    "gather past the end": (lambda v: Gather(0)(v, constant([1, 4])), [None, None]),
    "concat": (
        lambda v: Concat(0)(constant([7]), Slice(0, 0, 2)(v), placeholder(np.int64, (1,))),
        [7, None, 3, None],
    ),
    "reshape": (Reshape((2, -1)), [[None, 3], [200, None]]),
    "unsqueeze": (Unsqueeze((0,)), [[None, 3, 200, None]]),
    "cast": (lambda v: cast(v, np.int32), [None, 3, 200, None]),
    "cast that wraps around": (lambda v: cast(v, np.int8), [None] * 4),
    "cast through floats": (lambda v: cast(cast(v, np.float16), np.int32), [None] * 4),
    "arithmetic": (lambda v: v + 1, [None] * 4),
    "a subclass of Identity": (ReadVariable(), [None] * 4),
}


@pytest.mark.parametrize("case", CASES)
def test_known_sizes_survive_the_ops_that_only_move_them(case):
    build, expected = CASES[case]
    assert known_elements(build(shape_vector())).tolist() == expected


@pytest.mark.parametrize(
    "node",
    [
        shape_vector(None),
        placeholder(np.float32, (2,)),
        placeholder(np.int32, None),
        placeholder(np.int32, (65,)),
    ],
    ids=["unknown length", "floats", "unknown rank", "too large"],
)
def test_what_cannot_be_a_known_shape_has_no_elements(node):
    assert (known_elements(node), known_value(node), known_shape(node)) == (None, None, None)


def test_a_part_has_a_value_when_all_its_sizes_are_known():
    vector = cast(shape_vector(), np.int32)
    assert known_value(vector) is None
    np.testing.assert_array_equal(
        known_value(Slice(0, 1, 3)(vector)), np.int32([3, 200]), strict=True
    )


def test_a_negative_size_is_unknown():
    assert known_shape(Concat(0)(constant([-1]), shape_vector())) == (None, None, 3, 200, None)
    assert known_shape(constant([2] * 100)) == (2,) * 100


def test_shared_and_very_deep_graphs_are_read_in_bounded_time():
    vector = shape_vector()
    for _ in range(40):
        vector = Slice(0, 0, 4)(Concat(0)(vector, vector))
    assert known_shape(vector) == (None, 3, 200, None)
    for _ in range(5000):
        vector = Identity()(vector)
    assert known_shape(vector) == (None,) * 4
