"""Quantized layers give the bits of a reference in int64, on every instruction set."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convolt import _core
from convolt.backends.cpu.memory import native_dtype
from convolt.backends.cpu.problems import convolution_problem
from convolt.ir.activation import NO_ACTIVATION
from convolt.ir.geometry import resolve_geometry
from convolt.ir.ops.quantization import BIAS_RECORD, ByteSum, Requantization, Rounding
from tests.native.test_kernels import LANE_EDGES
from tests.support import reference
from tests.support.chosen_kernels import forced_options

DIRECT = ["dense", "int16", "int8"]
WINOGRAD = ["winograd4-int16", "winograd6-int16"]
NO_DOT_PRODUCTS = "a CPU with dot products"


@pytest.fixture(scope="module")
def isa(any_build):
    return any_build


class Layer(NamedTuple):
    x: np.ndarray  # NHWC
    weight: np.ndarray
    records: np.ndarray
    how: Requantization
    options: dict
    residual: np.ndarray | None = None


def integers(rng, dtype, *shape):
    low, high = (-255, 255) if dtype == np.int16 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(low, high, shape, dtype, endpoint=True)


def random_layer(seed, shape, weight_shape, dtypes=("u1", "i1", "u1"), extras=(), **options):
    rng = np.random.default_rng(seed)
    x, weight = (
        integers(rng, np.dtype(dtypes[0]), *shape),
        integers(rng, np.dtype(dtypes[1]), *weight_shape),
    )
    dtype, depth = np.dtype(dtypes[2]), weight[0].size
    records = np.empty(len(weight), BIAS_RECORD)
    records["offset"] = rng.integers(-9999, 9999, len(weight))
    records["scale"] = rng.uniform(0.2, 2, len(weight)) / 80 / depth**0.5  # a few saturate

    def rounding():
        return Rounding(*map(int, (rng.integers(256), rng.integers(40), rng.integers(200, 256))))

    zero_point = 0 if x.dtype == np.int16 else int(integers(rng, x.dtype))
    largest_sum = 255 * int(np.abs(weight.reshape(len(weight), -1).astype(int)).sum(1).max())
    how = Requantization(zero_point, largest_sum, dtype, rounding())
    layer = Layer(x, weight, records, how, options | {"layout": "NHWC"})
    if dtype.itemsize == 1 and "table" in extras:
        how = how._replace(table=integers(rng, np.uint8, 256).tobytes())
    if dtype.itemsize == 1 and "residual" in extras:
        how = how._replace(sum=ByteSum(how.rounding.zero_point, 0.75, 99, 0.4, rounding()))
        layer = layer._replace(residual=integers(rng, dtype, *exact_sums(layer).shape))
    return layer._replace(how=how)


def exact_sums(layer):
    x, weight = layer.x.astype(float) - layer.how.zero_point, layer.weight.astype(float)
    return reference.conv2d(x, weight, **layer.options).astype(np.int64) + layer.records["offset"]


def expected(layer):
    def rounded(steps, rounding):
        return np.clip(np.rint(steps) + rounding.zero_point, rounding.low, rounding.high)

    how, sums = layer.how, exact_sums(layer)
    steps = sums.astype(np.float32) * layer.records["scale"]
    if how.dtype.itemsize == 4:
        return sums.astype(np.int32) if how.dtype == np.int32 else steps
    lowest, values = np.iinfo(how.dtype).min, rounded(steps, how.rounding)
    if how.table:
        values = np.frombuffer(how.table, np.uint8)[values.astype(int)].astype(np.float32)
    if how.sum:
        other = layer.residual.astype(np.float32) - lowest - how.sum.residual_zero_point
        total = (values - how.sum.own_zero_point) * how.sum.own_scale
        values = rounded(total + other * how.sum.residual_scale, how.sum.rounding)
    return (values + lowest).astype(how.dtype)


def computed(kernel, isa, layer):
    """Raises ValueError if the kernel cannot serve."""
    x, weight, records, how, options, residual = layer
    geometry = resolve_geometry(x.shape, weight.shape, forced_options(kernel, **options))
    out = np.full(geometry.output_shape, 123, how.dtype)
    arrays = [x, weight, records.view(np.int64), residual, out]
    if not isinstance(isa, str):
        dtypes = tuple(native_dtype(one.dtype) for one in (x, weight, out))
        byte_sum = how.sum or (0, 0, 0, 0, how.rounding)
        settings = how.zero_point, how.largest_sum, how.rounding, list(how.table or b""), byte_sum
        if message := isa.request("integers", kernel, geometry[:6], dtypes, settings, *arrays):
            raise ValueError(message)
        return out
    strides = geometry.input_strides, geometry.output_strides
    view = geometry.weight_view(geometry.weight_strides(False))
    problem = convolution_problem(
        geometry, x.dtype, *strides, view, NO_ACTIVATION, 0, (weight.dtype, how)
    )
    arrays = [one for one in arrays if one is not None]
    slots = [(slot, 0, native_dtype(one.dtype), ()) for slot, one in enumerate(arrays)]
    instruction = _core.ConvolutionInstruction(
        convolution=_core.Convolution(problem, kernel, False, isa),
        x=slots[0],
        weights=tuple(slots[1:3]),
        residual=None if residual is None else slots[3],
        out=slots[-1],
    )
    _core.Program([instruction], isa).run(arrays)
    return out


def check(kernel, isa, layer):
    try:
        found = computed(kernel, isa, layer)
    except ValueError as error:
        # The portable vectors always have quadruples, so every machine tests their code.
        if kernel != "int8" or NO_DOT_PRODUCTS not in str(error) or isa == "portable":
            raise
        found = computed("int16", isa, layer)
    note = f"{kernel}: {layer.x.shape} * {layer.weight.shape}, {layer.options}"
    np.testing.assert_array_equal(found, expected(layer), note, strict=True)


@pytest.mark.parametrize("kernel", [*DIRECT, *WINOGRAD, "auto"])
@given(data=st.data())
def test_random_layers(kernel, isa, data):
    def pick(*values):
        return data.draw(st.sampled_from(values))

    def pair(*values):
        return pick(*values), pick(*values)

    is_direct = kernel not in WINOGRAD
    taps, stride, dilation = (
        (pair(1, 2, 3, 5), pair(1, 2, 3), pair(1, 2)) if is_direct else ((3, 3), 1, 1)
    )
    groups = pick(1, 1, 3, 19) if is_direct else 1
    depth = pick(1, 2, 3, 5, 16, 19) if groups == 1 or kernel in ("dense", "auto") else pick(4, 12)
    is_wide = kernel in ("int16", "winograd4-int16")
    dtypes = (
        pick("u1", "i1", *is_wide * ["i2"]),
        pick("i1", *is_wide * ["i2"]),
        pick("u1", "u1", "i1", "i4", "f4"),
    )
    shape = pick(1, 2), pick(9, 10, 14), pick(9, 13, 35), groups * depth
    weight_shape = groups * pick(1, 1, 7, 24, 70), depth, *taps
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    padding = pair(0, 1, 3), pair(0, 1, 2)
    extras = pick("table", ""), pick("residual", "")
    check(
        kernel,
        isa,
        random_layer(
            pick(*range(9)), shape, weight_shape, dtypes, extras, padding=padding, **options
        ),
    )


@pytest.mark.parametrize("kernel", DIRECT + WINOGRAD)
def test_channel_counts_around_every_vector_edge(kernel, isa):
    for count in [*LANE_EDGES, 127, 128, 129]:
        for filters, channels in (count, 5), (3, min(count, 50) if kernel == "dense" else count):
            shapes = (1, 5, 6, channels), (filters, channels, 3, 3)
            check(kernel, isa, random_layer(count, *shapes, extras=["residual"], padding=1))
        if kernel == "dense":
            shapes = (1, 9, 6, count), (count, 1, 3, 3)
            check(
                kernel, isa, random_layer(count, *shapes, extras=["table"], padding=1, groups=count)
            )


@pytest.mark.parametrize(
    ("kernels", "shape", "weight_shape", "options"),
    [
        (["int16", "int8", WINOGRAD[0]], (1, 4, 5, 1500), (70, 1500, 3, 3), {"padding": 1}),
        (DIRECT, (1, 60, 110, 16), (40, 16, 1, 1), {}),
        (DIRECT, (1, 90, 100, 3), (24, 3, 7, 7), {"stride": 2, "padding": 3}),
        (WINOGRAD, (3, 37, 70, 20), (90, 20, 3, 3), {"padding": 1}),
        (["dense"], (2, 40, 41, 300), (300, 1, 3, 3), {"padding": 1, "groups": 300}),
        (DIRECT, (1, 3, 3, 8), (8, 8, 3, 3), {"padding": 9, "dilation": 9}),
    ],
)
def test_layers_of_many_tasks_and_passes(kernels, isa, shape, weight_shape, options):
    for kernel in kernels:
        check(kernel, isa, random_layer(0, shape, weight_shape, extras=["residual"], **options))


@pytest.mark.parametrize("kernel", DIRECT + WINOGRAD)
def test_extreme_values_neither_saturate_nor_wrap(kernel, isa):
    # The most channels that each kernel accepts with these values.
    channels = {"dense": 57, "winograd6-int16": 114, "winograd4-int16": 1827}.get(kernel, 2048)
    checkered = np.indices((6, 6)).sum(0)[None, :, :, None] % 2
    for (value, zero_point), pattern in itertools.product([(255, 0), (0, 255)], [1, checkered]):
        layer = random_layer(0, (1, 6, 6, channels), (4, channels, 3, 3), ("u1", "i1", "i4"))
        layer.x[...] = np.where(pattern, value, zero_point)
        layer.weight[0], layer.weight[1] = -128, 127
        layer.weight[2] = np.where(checkered[0, :3, :3, 0], 127, -128)
        how = layer.how._replace(zero_point=zero_point, largest_sum=255 * 128 * 9 * channels)
        check(kernel, isa, layer._replace(how=how))


def test_a_huge_scale_saturates_towards_its_own_sign(isa):
    layer = random_layer(0, (1, 4, 4, 8), (40, 8, 1, 1))
    layer.records["scale"] = 1e20
    check("int16", isa, layer)


@pytest.mark.parametrize("kernel", ["dense", *WINOGRAD])
def test_a_kernel_refuses_sums_that_it_would_not_keep_exact(kernel):
    layer = random_layer(0, (1, 4, 4, 8), (8, 8, 3, 3))
    with pytest.raises(ValueError, match="too large"):
        computed(kernel, "portable", layer._replace(how=layer.how._replace(largest_sum=1 << 29)))
