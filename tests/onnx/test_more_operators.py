"""Sampling, recurrent, retired and fused operators, with attributes that node tests leave out."""

import itertools

import numpy as np
import onnx
import pytest

import convolt
from convolt import _core
from convolt.ir.ops.indexing import sorted_indices
from tests.support.onnx_files import assert_as_peer, one_node, save
from tests.support.reference import normal

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "axes"), [*itertools.product(["nearest", "linear"], [2, 3]), ("cubic", 2)]
)
def test_grid_sample(mode, axes, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    for channels in 3, 41:
        x, grid = normal(2, channels, *[6, 9, 4][:axes]), normal(2, *[13, 12, 2][:axes], axes) * 1.5
        assert_as_peer(one_node("GridSample", [x, grid], **attributes), x, grid)


def test_grid_sample_keeps_nan_in_place_and_takes_any_coordinate():
    x, grid = (
        np.ones((1, 1, 4, 4), np.float32),
        np.float32([[[[0, 0], [np.nan, 0], [np.inf, 1e30]]]]),
    )
    x[0, 0, 0, 0] = np.nan
    result = convolt.load(one_node("GridSample", [x, grid]))(x, grid)
    np.testing.assert_array_equal(result.ravel(), [1, np.nan, 0])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, samples, coordinates):
    x, starts = normal(2, 19, 14, 17), RNG.uniform(-8, 30, (40, 2))
    inputs = (
        x,
        np.float32(np.hstack([starts, starts + RNG.uniform(0.1, 25, (40, 2))])),
        RNG.integers(0, 2, 40),
    )
    model = one_node(
        "RoiAlign", inputs, opset=16, mode=mode, sampling_ratio=samples, spatial_scale=0.5,
        output_height=3, output_width=4, coordinate_transformation_mode=coordinates,
    )  # fmt: skip
    assert_as_peer(model, *inputs)


def test_roi_align_of_absurd_boxes_ends_and_names_a_wrong_image():
    x, indices = np.ones((1, 1, 8, 8), np.float32), np.zeros(4, int)
    boxes = np.float32([[-96, -96, 104, 104], [0, 0, 1e30, 1e30], [0, 0, np.inf, 1], [np.nan] * 4])
    network = convolt.load(one_node("RoiAlign", [x, boxes, indices]))
    np.testing.assert_allclose(network(x, boxes, indices).ravel(), [0.05**2, 0, 0, 0], atol=1e-7)
    with pytest.raises(ValueError, match="RoiAlign node 'y0': a region lies in image 1, expected"):
        network(x, boxes, indices + 1)


def test_roi_pool():
    x, starts = normal(2, 3, 14, 17), RNG.uniform(-4, 30, (20, 2))
    rois = np.float32(
        np.hstack([RNG.integers(0, 2, (20, 1)), starts, starts + RNG.uniform(0, 25, (20, 2))])
    )
    assert_as_peer(
        one_node("MaxRoiPool", [x, rois], opset=16, pooled_shape=[2, 3], spatial_scale=0.5), x, rois
    )


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (3, 2)])
def test_deformable_convolution(group, offset_group):
    x, weight, taps = normal(2, 6, 9, 11), normal(6, 6 // group, 3, 2), 6 * offset_group
    inputs = x, weight, normal(2, 2 * taps, 4, 10) * 2, normal(6), normal(2, taps, 4, 10)
    window = {"pads": [1, 0, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    assert_as_peer(
        one_node("DeformConv", inputs, group=group, offset_group=offset_group, **window), *inputs
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.7, "input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "Tanh"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
    ],
)
def test_recurrent_layers(operator, attributes, has_lengths, direction):
    count, rows = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[operator] * 11
    inputs = [
        normal(7, 3, 5),
        normal(count, rows, 5),
        normal(count, rows, 11) / 3,
        normal(count, 2 * rows),
    ]
    inputs += [np.int32([7, 2, 5]) if has_lengths else None, normal(count, 3, 11)]
    if operator == "LSTM":
        inputs += [normal(count, 3, 11) * 2, normal(count, 33)]
    attributes = {
        key: one * count if isinstance(one, list) else one for key, one in attributes.items()
    }
    options = {"outputs": 2 + (operator == "LSTM"), "hidden_size": 11, "direction": direction}
    assert_as_peer(one_node(operator, inputs, **options, **attributes), *inputs)
    model = one_node(operator, inputs, constants=[1, 2, 3], **options, **attributes)
    network = assert_as_peer(model, inputs[0], *inputs[4:])
    steps = network.explain(*(x for x in [inputs[0], *inputs[4:]] if x is not None))
    assert [one.algorithm for one in steps].count("steps") == count


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("nchw,ndhw->ncd", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("bqc,bchw->bqhw", [(1, 3, 4), (1, 4, 5, 6)]),
        ("...ij,jk", [(2, 3, 4, 5), (5, 6)]),
        ("...i,...i->...", [(2, 1, 4), (1, 3, 4)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,k->kj", [(3, 2, 3), (4,)]),
        ("i,j", [(3,), (4,)]),
        ("ij,ij->", [(3, 4), (3, 4)]),
        ("ij,jk->ik", [(3, 1), (4, 2)]),
        ("ij,jk->ik", [(3, 0), (0, 2)]),
        ("bA->Ab", [(3, 2)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [normal(*shape) for shape in shapes]
    result = convolt.load(one_node("Einsum", inputs, equation=equation))(*inputs)
    np.testing.assert_allclose(result, np.einsum(equation, *inputs), atol=1e-5, strict=True)


@pytest.mark.parametrize("kernel", [[2, 2], [3, 2], [6, 5], [3], [2, 3, 2]])
def test_pooling_indices_take_the_first_of_equal_values(kernel):
    x = RNG.integers(0, 3, (2, 5, *[9] * len(kernel))).astype(np.float32)
    window = {"kernel_shape": kernel, "strides": [2] * len(kernel), "pads": [1, 1] * len(kernel)}
    assert_as_peer(one_node("MaxPool", [x], outputs=2, **window), x)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling_of_volumes(operator):
    x, window = normal(2, 5, 7, 8, 9), {"kernel_shape": [3, 2, 3], "strides": [2, 1, 3]}
    assert_as_peer(one_node(operator, [x], pads=[1, 0, 1, 1, 1, 0], **window), x)


def test_a_window_that_overhangs_the_padding_counts_as_in_onnx_runtime():
    x, window = normal(1, 1, 11, 11, 11), {"kernel_shape": [3] * 3, "strides": [3] * 3}
    assert_as_peer(one_node("AveragePool", [x], ceil_mode=1, count_include_pad=1, **window), x)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_of_volumes(mode):
    inputs = [normal(2, 5, 4, 6, 7), None, None, np.array([2, 5, 9, 4, 10])]
    assert_as_peer(one_node("Resize", inputs, mode=mode), *inputs)


# With antialiasing, ONNX Runtime clips signed bytes at zero.
@pytest.mark.parametrize(("dtype", "antialias"), [(np.uint8, 0), (np.uint8, 1), (np.int8, 0)])
def test_resizing_of_bytes(dtype, antialias):
    x = RNG.integers(0, 256, (1, 3, 8, 8)).astype(dtype)
    inputs = [x, None, None, np.array([1, 3, 16, 4])]
    model = one_node("Resize", inputs, mode="linear", antialias=antialias)
    assert_as_peer(model, *inputs, tolerance=1.5 / 255 * antialias)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 4]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", {"across_channels": 1, "normalize_variance": 0}),
        ("MeanVarianceNormalization", {"across_channels": 0, "normalize_variance": 1}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("Upsample", {"scales": [1.0, 1.0, 2.0, 3.0]}),
        ("Upsample", {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "linear"}),
        ("Slice", {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Hardmax", {"axis": 2}),
    ],
)
def test_operators_of_opset_7(operator, attributes):
    x = normal(2, 3, 6, 7)
    assert_as_peer(one_node(operator, [x], opset=7, **attributes), x)


def test_batch_norm_with_a_number_for_each_element():
    inputs = [normal(2, 3, 4, 5), *(np.abs(normal(3, 4, 5)) + at for at in range(4))]
    assert_as_peer(one_node("BatchNormalization", inputs, opset=7, spatial=0), *inputs)


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("FusedConv", [(1, 3, 6, 6), (4, 3, 3, 3), (4,), (1, 4, 4, 4)], {"activation": "Relu"}),
        (
            "FusedConv",
            [(1, 3, 6, 6), (4, 3, 3, 3)],
            {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        ),
        (
            "FusedConv",
            [(1, 3, 6, 6), (4, 3, 3, 3)],
            {"activation": "HardSigmoid", "activation_params": [0.1, 0.3]},
        ),
        (
            "FusedGemm",
            [(2, 3), (4, 3), (4,)],
            {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        ("FusedMatMul", [(4, 2, 3), (2, 4, 5)], {"transA": 1, "transBatchA": 1, "alpha": 0.5}),
        ("BiasGelu", [(2, 3), (3,)], {}),
        ("FastGelu", [(2, 3), (3,)], {}),
        ("QuickGelu", [(2, 3)], {"alpha": 1.5}),
        ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)], {"epsilon": 1e-3}),
    ],
)
def test_fusions(operator, shapes, attributes):
    inputs = [normal(*shape) + at for at, shape in enumerate(shapes)]
    assert_as_peer(one_node(operator, inputs, domain="com.microsoft", **attributes), *inputs)


def test_a_model_that_was_laid_out_for_one_cpu_is_refused_with_advice():
    model = one_node("ReorderInput", [normal(1, 8, 2, 2)], domain="com.microsoft.nchwc")
    with pytest.raises(ValueError, match=r"nchwc\.ReorderInput; .* ORT_ENABLE_EXTENDED"):
        convolt.load(model)


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize(
    ("most", "overlap"), [(5, 0.5), (9999, 0.0), (9999, 0.3), (9999, 1.0), (0, 0.5)]
)
def test_suppression(centres, most, overlap):
    first, sides = RNG.uniform(0, 100, (2, 700, 2)), RNG.lognormal(2, 1, (2, 700, 2))
    second = sides if centres else first + sides * RNG.choice([-1, 1], sides.shape)
    boxes, scores = np.float32(np.dstack([first, second])), normal(2, 3, 700).round(2)
    inputs = boxes, scores, np.array([most]), np.float32([overlap]), np.float32([-0.5])
    assert_as_peer(
        one_node("NonMaxSuppression", inputs, center_point_box=centres), *inputs, tolerance=0
    )


def test_a_box_that_is_not_finite_suppresses_nothing():
    boxes = np.float32(
        [[[0, 0, np.inf, 9], [np.nan, 0, 9, 9], [0, 0, 9, 9], [0, 0, 9, 9], [0, 0, 9, 8]]]
    )
    inputs = boxes, np.float32([[[5, 4, np.nan, 3, 2]]]), np.array([9]), np.float32([0.5])
    assert convolt.load(one_node("NonMaxSuppression", inputs))(*inputs)[:, 2].tolist() == [0, 1, 3]


@pytest.mark.parametrize("descending", [False, True])
def test_the_quick_sort_of_floats_is_the_stable_one(descending):
    x = RNG.choice(np.float32([-np.inf, -2, -0.0, 0, 1e-42, 3, np.inf, np.nan, -np.nan]), (3, 999))
    for count in 0, 400, 999:
        slow = sorted_indices(x.astype(float), count, descending=descending)
        np.testing.assert_array_equal(
            sorted_indices(x, count, descending=descending), slow, strict=True
        )


@pytest.mark.parametrize("axis", [0, 1])
def test_elements_that_move_as_whole_rows(tmp_path, axis):
    text = f"""(float[40,40,9] x, int64[?,?,?] i) => (a, b) {{
        all = Expand(i, shape) a = GatherElements<axis={axis}>(x, all)
        twice = Add(a, a) b = ScatterElements<axis={axis}>(x, all, twice) }}"""
    indices = np.expand_dims(RNG.permutation(40)[:25], [1 - axis, 2])
    path = save(tmp_path, text, shape=[1, 40, 9] if axis == 0 else [40, 1, 9])
    assert_as_peer(path.read_bytes(), normal(40, 40, 9), indices)


def test_random_operators_have_their_distributions_and_never_repeat():
    def draw(operator, inputs, **attributes):
        network = convolt.load(one_node(operator, inputs, **attributes))
        first, second = network(*inputs), network(*inputs)
        assert not np.array_equal(first, second)
        return first

    like = np.full(40_000, 0.3, np.float32)
    for values in (
        draw("RandomNormal", [], shape=[40_000], mean=2.0, scale=3.0, seed=1.0),
        draw("RandomNormalLike", [like], mean=2.0, scale=3.0, seed=2.0),
    ):
        np.testing.assert_allclose([values.mean(), values.std()], [2, 3], atol=0.1)
    values = draw("RandomUniformLike", [like], low=-1.0, high=3.0, dtype=onnx.TensorProto.DOUBLE)
    assert values.dtype == float
    np.testing.assert_allclose(np.quantile(values, [0, 0.5, 1]), [-1, 1, 3], atol=0.1)
    assert draw("Bernoulli", [like], seed=3.0).mean() == pytest.approx(0.3, abs=0.02)
    classes = draw("Multinomial", [np.log(np.float32([[1, 3, 6]]))], sample_size=40_000, seed=4.0)
    np.testing.assert_allclose(np.bincount(classes[0]) / 40_000, [0.1, 0.3, 0.6], atol=0.02)


def test_a_seed_gives_the_same_numbers_to_each_network():
    model = one_node("RandomUniform", [], shape=[5], seed=7.0)
    first, second = ([network(), network()] for network in map(convolt.load, [model, model]))
    np.testing.assert_array_equal(first, second)


def test_the_core_refuses_arrays_that_are_too_small():
    x, options = np.zeros(8, np.float32), {"dtype": _core.DType.float32, "instruction_set": ""}
    with pytest.raises(ValueError, match="bytes, expected at least"):
        _core.sample_points(
            x, x, None, x, sizes=[3, 3], out_shape=[1, 1, 1], border=_core.Border.constant,
            interpolation=_core.Interpolation.linear, **options,
        )  # fmt: skip
    with pytest.raises(ValueError, match="bytes, expected at least"):
        _core.align_regions(
            x, x, x, x, x_shape=[1, 2, 2, 2], regions=1, bins=[3, 3], samples=0, **options
        )
