"""Each pass alone: what it makes of a graph, and when it must leave one as it is."""

import numpy as np
import pytest

from convolt.backends.cpu import compiler
from convolt.backends.cpu.formulas import fuse_formula
from convolt.backends.cpu.ordering import execution_order
from convolt.ir.deferred import deferred
from convolt.ir.node import constant
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear
from convolt.ir.ops.elementwise import apply, clip
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.normalization import batch_norm
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.sources import ShapeOf, placeholder
from convolt.ir.ops.views import Broadcast, reshape, split, transpose
from convolt.ir.passes import specialize
from convolt.ir.passes.activations import find_activation
from convolt.ir.passes.constants import constant_folder
from convolt.ir.passes.duplicates import duplicate_merger
from convolt.ir.passes.layers import fold_into_layer, fuse_epilogue
from convolt.ir.passes.slices import join_slices
from convolt.ir.passes.transposes import transpose_sinker
from convolt.ir.walk import rewrite, walk
from convolt.ir.windows import Window
from convolt.runtime.executor import Executor
from tests.support.graphs import conv, evaluate, weights
from tests.support.reference import assert_close, normal

VALUES = normal(2, 4, 6, 6) * 3
X = placeholder(np.float32, VALUES.shape)


def after(rule, *outputs):
    """The names of the ops that are left, once the values are seen to be the same."""
    rewritten = rewrite(outputs, rule)
    for got, want in zip(
        *(evaluate(one, {X: VALUES}) for one in (rewritten, outputs)), strict=True
    ):
        assert_close(got, want, np.float32)
    return [x.op.name for x in walk(rewritten, lambda x: x.value is not None) if x.value is None][
        1:
    ]


def normalized(x):
    scale, shift, center = (weights(x.size(1), seed=seed) for seed in range(3))
    return batch_norm(x, scale, shift, center, scale * scale + 0.5, 1e-5)


def test_constants_and_shapes_fold_and_forget_their_history():
    count = reduce("multiply", ShapeOf()(conv(X, 5)), [0]) + 1
    (folded,) = rewrite([count], constant_folder(compiler.evaluate))
    assert (folded.value.tolist(), folded.inputs) == ([2 * 5 * 6 * 6 + 1], ())


def test_a_large_constant_that_is_made_from_small_ones_waits_for_the_run():
    column, row = weights(3000, 1), weights(1, 3000)
    assert (column + row).value is None
    (sums,) = Executor().run([reduce("add", column + row, [1])])
    assert_close(sums, column.value * 3000.0 + row.value.sum(), np.float32)
    assert Broadcast((3000, 3000))(weights(1)).value.strides == (0, 0)


def test_what_needs_sizes_is_built_once_they_are_known():
    free = placeholder(np.float32, (None, 4, None, None))
    (flat,) = deferred(lambda x: [reshape(x, (x.size(0), -1))], [free], [(free.dtype, None)])
    assert flat.shape is None
    assert specialize([flat], {free: X}, compiler.evaluate)[0].shape == (2, 144)


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("relu", lambda x: clip(x, 0, None)),
        ("relu6", lambda x: clip(x, 0, 6)),
        ("swish", lambda x: apply("sigmoid", x) * x),
        ("mish", lambda x: x * apply("tanh", apply("softplus", x))),
        ("hard_swish", lambda x: x * clip(x * (1 / 6) + 0.5, 0, 1)),
        ("hard_swish", lambda x: x * clip(x + 3, 0, 6) / 6),
        ("hard_swish", lambda x: x * (clip(x + 3, 0, 6) / 6)),
        ("gelu", lambda x: x * (apply("erf", x / 2**0.5) + 1) * 0.5),
        ("gelu", lambda x: (x * 0.5) * (apply("erf", x * 0.5**0.5) + 1)),
    ],
)
def test_spelled_out_activations_are_found(name, build):
    assert after(find_activation, build(X)) == [name]


def test_near_misses_are_no_activations():
    assert after(find_activation, clip(X, 0, 6.001)) == ["relu", "minimum"]
    assert after(find_activation, X * apply("sigmoid", X + 1)) == ["add", "sigmoid", "multiply"]
    assert after(find_activation, clip(X, constant(np.zeros((1,) * 5, "f")), None)) == ["maximum"]


def test_batch_norm_and_scales_fold_into_every_layer():
    assert after(fold_into_layer, normalized(conv(X, 6, groups=2)) / 3 - 1) == ["conv"]
    transposed = ConvTranspose(Window((2, 2)), 2).of(X, weights(4, 3, 3, 3))
    assert after(fold_into_layer, normalized(transposed)) == ["convtranspose"]
    linear = Linear().of(X, weights(5, 6))
    assert after(fold_into_layer, weights(5) * linear + weights(5)) == ["linear"]


def test_only_what_is_per_filter_and_unshared_folds():
    y = conv(X, 6)
    assert after(fold_into_layer, y * weights(6)) == ["conv", "multiply"]  # along the row
    assert after(fold_into_layer, 2 / (y + 100)) == ["conv", "divide"]
    assert after(fold_into_layer, y * 2, y) == ["conv", "multiply"]


def test_only_zeros_around_the_image_fold_into_padding():
    def padded(fill, mode="constant", channels=(0, 0)):
        x = Pad(((0, 0), channels, (1, 2), (0, 3)), mode)(X, constant(fill, "f"))
        return Conv(Window(padding=((1, 0), (2, 2)))).of(x, weights(5, x.size(1), 3, 3))

    assert after(fold_into_layer, padded(0)) == ["conv"]
    for kept in (padded(1), padded(0, "edge"), padded(0, channels=(1, 0))):
        assert after(fold_into_layer, kept) == ["pad", "conv"]


def test_a_residual_and_then_an_activation_fuse_into_the_epilogue():
    y = conv(X, 4)
    assert after(fuse_epilogue, apply("leaky_relu", X + y, 0.3)) == ["conv"]
    assert after(fuse_epilogue, apply("relu", y) + X) == ["conv", "add"]
    assert after(fuse_epilogue, y + y) == ["conv", "add"]
    assert after(fuse_epilogue, apply("relu", y), y) == ["conv", "relu"]
    assert after(fuse_epilogue, apply("leaky_relu", y, weights(4, 1, 1))) == [
        "conv",
        "leaky_relu",
    ]


def test_transposes_sink_and_cancel():
    last = transpose(conv(X, 4), (0, 2, 3, 1))
    back = transpose(apply("relu", last * weights(4)), (0, 3, 1, 2))
    assert after(transpose_sinker(), back) == ["conv", "multiply", "relu"]


@pytest.mark.parametrize("shape", [(4,), (2, 6, 6, 4)])
def test_a_second_pass_leaves_a_sunk_transpose_where_it_is(shape):
    other = apply("exp", placeholder(np.float32, shape))
    once = rewrite([transpose(conv(X, 4), (0, 2, 3, 1)) + other], transpose_sinker())
    assert once[0].inputs[0].inputs[0].op.name == "conv"
    assert rewrite(once, transpose_sinker()) == once


def test_equal_ops_on_equal_inputs_are_merged():
    assert after(duplicate_merger(), (X + 1) * (X + 1), X + 2) == ["add", "multiply", "add"]


def test_what_takes_little_memory_runs_as_soon_as_it_can():
    first = apply("exp", X)
    second, total = apply("tanh", first), reduce("add", first, [1])
    last = second * total
    assert execution_order([first, second, total, last], [last]) == [first, total, second, last]


def test_neighbouring_slices_are_joined():
    a, b, c = split(X, -3, [1, 2, 1])
    assert after(join_slices, Concat(1)(a, b, c, X, X)) == ["concat"]
    assert after(join_slices, Concat(1)(b, c, a)) == ["slice", "slice", "concat"]
    assert after(join_slices, Concat(2)(a, c)) == ["slice", "slice", "concat"]


def test_element_wise_functions_join_each_other_and_a_reduction():
    y = apply("exp", X / 4 - weights(6))
    assert after(fuse_formula, y * X) == ["formula"]
    assert after(fuse_formula, reduce("add", y, [1, 3])) == ["formula"]
    assert after(fuse_formula, y * X, y) == ["formula", "formula"]
    centered = X - weights(6)  # no dearer to make again than to read
    assert after(fuse_formula, reduce("add", centered, [0]), centered * 2) == [
        "formula",
        "formula",
    ]
    small = apply("tanh", reduce("add", X, [1]))
    assert after(fuse_formula, small * X) == ["formula", "formula", "formula"]


def test_a_long_formula_is_cut():
    y = X
    for _ in range(40):
        y = apply("tanh", y) + X
    assert 1 < len(after(fuse_formula, y)) < 8


def operations(*outputs):
    _, compiled, _ = Executor().prepare(outputs, {X: VALUES})
    return [instruction.summary().operation for instruction in compiled.instructions]


def test_layers_write_straight_into_a_concatenation_and_into_the_result():
    skip = conv(X, 16)
    joined = Concat(1)(conv(skip, 16), skip, conv(skip, 32, taps=1))
    assert operations(conv(joined, 3)) == ["conv 3x3", "conv 3x3", "conv 1x1", "conv 3x3"]
    assert operations(transpose(conv(X, 16), (0, 2, 3, 1))) == ["conv 3x3"]
