"""Every op's gradient against finite differences, in float64."""

import importlib
import pkgutil

import numpy as np
import pytest

from convolt import ir
from convolt.ir.branches import cond
from convolt.ir.deferred import deferred
from convolt.ir.gradients import gradients
from convolt.ir.node import Op, constant
from convolt.ir.ops import losses, normalization, views
from convolt.ir.ops.control import ReadVariable
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear, WeightGradient
from convolt.ir.ops.dropout import dropout
from convolt.ir.ops.elementwise import FUNCTIONS, Elementwise, apply, cast, where
from convolt.ir.ops.identity import Identity, StopGradient
from convolt.ir.ops.indexing import Gather, Index, Scatter
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.matrix import MatMul, matmul
from convolt.ir.ops.pooling import MaxPoolGradient, Pool
from convolt.ir.ops.reduction import CumulativeSum, mean, reduce
from convolt.ir.ops.resizing import resize
from convolt.ir.ops.sources import Assign, placeholder, variable
from convolt.ir.resampling import linear_taps
from convolt.ir.walk import walk
from convolt.ir.windows import Window
from convolt.runtime.executor import Executor
from tests.support.reference import normal

IMAGES = 2, 4, 7, 6
WINDOW = Window((2, 3), ((1, 0), (2, 1)), (2, 1))
SIGNAL_WINDOW = Window((2,), ((1, 2),), (2,))
MAX_POOL = Pool("max", (3, 2), Window((2, 1), ((1, 1), (0, 1))), ceil=True)
TAPS = linear_taps(np.linspace(-1, 6, 11), 7)
ROWS, COLUMNS = constant([[2, 0, 2], [-1, 1, 0]]), constant([1, 0, 3])
BINARY = "add subtract multiply divide power floor_divide remainder fmod maximum minimum"
# The others get numbers between -1 and 1.
DOMAINS = {
    **dict.fromkeys(["sqrt", "log", "power", "arccosh"], lambda x: x + 2.1),
    **dict.fromkeys(["relu6", "hard_swish", "floor", "ceil", "rint"], lambda x: x * 9),
}


def elementwise(name):
    def build(x, *others):
        return apply(name, DOMAINS.get(name, Identity())(apply("tanh", x)), *others)

    binary = name in [*BINARY.split(), "leaky_relu", "elu", "gate"]
    return build, (5, 1, 4), *[(3, 1)] * binary


# How to build each, and the shapes of its inputs.
CASES = {
    **{
        name: elementwise(name)
        for name, rule in FUNCTIONS.items()
        if "f" in rule.kinds and not rule.is_comparison
    },
    "fixed slopes": (lambda x: apply("leaky_relu", x, 0.2) + apply("elu", x, -0.5), IMAGES),
    "where": (lambda a, b: where(apply("less", a, b), a, b * b), (4, 1), (5,)),
    "current": (ReadVariable(), (3,)),
    "cast": (lambda x: cast(cast(x, np.longdouble), np.float64), (5,)),
    "conv": (Conv(WINDOW, 2).of, IMAGES, (6, 2, 3, 2), (6,)),
    "same conv": (Conv(Window((2, 2), "same_lower")), IMAGES, (3, 4, 2, 3), ()),
    "transposed": (ConvTranspose(WINDOW, 2).of, IMAGES, (4, 3, 3, 2), (6,)),
    "weight gradient": (
        lambda x, grad: WeightGradient(WINDOW, 2)(x, grad, constant(np.zeros((6, 2, 3, 2)))),
        IMAGES,
        (2, 6, 2, 3),
    ),
    "1-D conv": (Conv(SIGNAL_WINDOW, 2).of, (2, 4, 9), (6, 2, 3), (6,)),
    "1-D transposed": (ConvTranspose(SIGNAL_WINDOW, 2).of, (2, 4, 5), (4, 3, 3), (6,)),
    "1-D max pool": (Pool("max", (3,), SIGNAL_WINDOW), (2, 4, 9)),
    "1-D average": (Pool("average", (3,), SIGNAL_WINDOW), (2, 4, 9)),
    "linear": (Linear().of, IMAGES, (5, 6), (5,)),
    "matrices": (matmul, (3, 1, 4, 5), (2, 5, 3)),
    "vector": (matmul, (4,), (4, 3)),
    "plain product": (MatMul(), (3, 1, 4, 5), (2, 5, 3)),
    "max pool": (MAX_POOL, IMAGES),
    **{kind: (Pool(kind, (3, 2), WINDOW), IMAGES) for kind in ("sum", "average", "padded_average")},
    "unpool": (MaxPoolGradient(MAX_POOL), IMAGES, (2, 4, 4, 6)),
    "resize": (lambda x: resize(x, {2: TAPS}), IMAGES),
    **{
        f"reduce {name}": (lambda x, name=name: reduce(name, x, [0, -1]), (3, 4, 2))
        for name in ("add", "multiply", "maximum", "minimum")
    },
    "mean": (lambda x: mean(x, [1, 2], keep=False), IMAGES),
    "cumulative sum": (CumulativeSum(-2), IMAGES),
    "reshape": (lambda x: views.Unsqueeze((1,))(views.reshape(x, (-1, 6))), IMAGES),
    "transpose": (views.Transpose((2, 0, 3, 1)), IMAGES),
    "expect": (views.EnsureShape((2, None, 7, None)), IMAGES),
    "slice": (views.Slice(-2, 1, -2), IMAGES),
    "strided slice": (views.Slice(2, 5, None, -2), IMAGES),
    "slice gradient": (views.SliceGradient(views.Slice(0, 1, None, 2), 7), (3, 2)),
    "tile": (lambda x: views.tile(x, (2, 3)), (3, 2)),
    "concat": (lambda a, b: Concat(-1)(a, b, a), (3, 2), (3, 4)),
    **{
        f"pad {mode}": (Pad(((0, 0), (4, 1), (0, 2)), mode), (2, 3, 4), ())
        for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
    },
    "gather": (lambda x: Gather(1)(x, ROWS), IMAGES),
    "index": (lambda x: Index()(x, ROWS, COLUMNS), (3, 4, 2)),
    "scatter": (lambda x, new: Scatter()(x, new, COLUMNS), (5, 2), (3, 2)),
    "scatter add": (lambda x, new: Scatter("add")(x, new, ROWS), (3, 2), (2, 3, 2)),
    "softmax": (lambda x: normalization.softmax(x, [1]), IMAGES),
    "log softmax": (lambda x: normalization.log_softmax(x, [1, 3]), IMAGES),
    "log sum exp": (lambda x: normalization.log_sum_exp(x, [1]), IMAGES),
    "batch norm": (
        lambda x, *factors: normalization.normalize(x, [0, 2, 3], 0.01, *factors)[0],
        IMAGES,
        (4, 1, 1),
        (1, 4, 1, 1),
    ),
    "fixed batch norm": (
        lambda x, a, b, c: normalization.batch_norm(x, a, b, c, c * c, 0.5),
        IMAGES,
        *[(4,)] * 3,
    ),
    "group norm": (lambda x: normalization.standardize_groups(x, 2, 0.01), IMAGES),
    "local norm": (lambda x: normalization.local_response_norm(x, 1, 2, 1, 0.3, 0.75), IMAGES),
    "dropout": (lambda x: dropout(x, 0.4, constant(3)), IMAGES),
    "soft targets": (lambda x, p: losses.softmax_cross_entropy(x, p, 1), IMAGES, IMAGES),
    "labels": (lambda x: losses.softmax_cross_entropy(x, COLUMNS, -1), (3, 5)),
    "sigmoid loss": (losses.sigmoid_cross_entropy, (3, 4), (3, 4)),
    "squared error": (losses.squared_error, (3, 4), (3, 4)),
}
# Why an op needs no case.
EXEMPT = {
    "it has no input of floats": "Constant Placeholder Variable IsSet Arange Random Noise",
    "its result is whole numbers": "ShapeOf ArgExtreme ArgSort MaxPoolIndices",
    "no gradient passes it": "Assign HostFunction StopGradient",
    "test_a_choice_gives_the_gradient_of_its_branch has it": "Cond",
    "test_float16.py has it": "Round",
    "it is a base": "WeightedOp Reshaping View Dynamic RegionOp Recurrence",
    "only loaded models have it, and they are not trained": (
        "Choice Repeat Item NonZero Unique NonMaxSuppression SequenceOf SequenceAt SequenceEdit "
        "SequenceConcat Sample RoiAlign RoiAlignMax RoiPool SimpleRecurrence Gru Lstm Fourier "
        "Quantize Dequantize Narrow Lookup IntegerLayer"
    ),
}


def built(name, known):
    build, *shapes = CASES[name]
    xs = [placeholder(np.float64, shape if known else None) for shape in shapes]
    (y,) = deferred(lambda *inputs: [build(*inputs)], xs, [(np.dtype(np.float64), None)])
    return y, {
        x: normal(*shape, dtype=np.float64, seed=seed)
        for seed, (x, shape) in enumerate(zip(xs, shapes, strict=True))
    }


def check(y, feeds):
    """Along random directions, each of which tries every cell. It gives the gradients."""
    run, random = Executor().run, np.random.default_rng(0)
    seed = constant(random.standard_normal(run([y], feeds)[0].shape))
    found = gradients([y], list(feeds), [seed])
    for x, gradient in zip(feeds, found, strict=True):
        values = np.zeros_like(feeds[x]) if gradient is None else run([gradient], feeds)[0]
        assert values.shape == feeds[x].shape
        for direction in random.standard_normal((3, *values.shape)):
            above, below = (
                run([y], feeds | {x: feeds[x] + step * direction})[0] for step in (1e-6, -1e-6)
            )
            slope = np.vdot(above - below, seed.value) / 2e-6
            assert np.vdot(values, direction) == pytest.approx(slope, 1e-6, 1e-6)
    return [gradient for gradient in found if gradient is not None]


@pytest.mark.parametrize("known", [True, False], ids=["shapes known", "ranks unknown"])
@pytest.mark.parametrize("name", CASES)
def test_first_and_second_gradients(name, known):
    y, feeds = built(name, known)
    for gradient in check(y * y, feeds):
        check(gradient, feeds)


@pytest.mark.parametrize("limit", [-9, 9])
def test_a_choice_gives_the_gradient_of_its_branch(limit):
    a, b = (placeholder(np.float64, (None,)) for _ in "ab")
    y = cond(apply("less", mean(a, [0], keep=False), limit), a * a * b, b * b * b, [a, b])
    feeds = {x: normal(4, dtype=np.float64, seed=seed) for seed, x in enumerate((a, b))}
    for gradient in check(y, feeds):
        check(gradient, feeds)


def test_every_op_has_a_case_or_a_reason():
    for module in pkgutil.iter_modules(ir.ops.__path__):
        importlib.import_module(f"convolt.ir.ops.{module.name}")

    def descendants(kind):
        return {one for child in kind.__subclasses__() for one in {child} | descendants(child)}

    ops = [x.op for name in CASES for known in (True, False) for x in walk([built(name, known)[0]])]
    covered = {type(op).__name__ for op in ops} | set(" ".join(EXEMPT.values()).split())
    engines = {kind for kind in descendants(Op) if kind.__module__.startswith("convolt.ir")}
    assert {kind.__name__ for kind in engines} == covered
    functions = {op.function for op in ops if isinstance(op, Elementwise)}
    assert functions >= {
        name for name, rule in FUNCTIONS.items() if "f" in rule.kinds and not rule.is_comparison
    }


def test_where_nothing_flows_there_is_none():
    x, other = (placeholder(np.float32, (3,)) for _ in "ab")
    blocked = [
        StopGradient()(x),
        Assign(variable(np.float32, (3,)))(x),
        cast(cast(x, np.int32), np.float32),
        apply("floor", x),
        other * 2,
    ]
    assert gradients(blocked, [x]) == [None]
    with pytest.raises(TypeError, match="a gradient does not take int32"):
        gradients([cast(x, np.int32)], [x])


def slope(build, values):
    x = placeholder(np.float64, (None,))
    return Executor().run(gradients([build(x)], [x]), {x: values})[0].tolist()


def test_corners_zeros_and_infinities():
    assert slope(lambda x: apply("relu", x), [-1, 0, 1]) == [0, 0, 1]
    assert slope(lambda x: reduce("maximum", x, [0]), [2, 1, 2]) == [0.5, 0, 0.5]
    assert slope(lambda x: reduce("multiply", x, [0]), [2, 0, 3]) == [0, 6, 0]
    assert slope(lambda x: reduce("multiply", x, [0]), [0, 0, 3]) == [0, 0, 0]
    assert slope(lambda x: apply("power", x, constant([0.0, 2.0])), [0, 0]) == [0, 0]
    targets = constant([0.0, 1.0, 0.0])
    entropy = slope(lambda x: losses.softmax_cross_entropy(x, targets, 0), [-np.inf, 1e4, 1e4])
    assert entropy == pytest.approx([0, -0.5, 0.5])


def test_gradients_reach_constants_and_tensors_in_the_middle():
    weight, x = constant([1.0, 2.0]), placeholder(np.float64, (2,))
    middle = weight * x
    found = gradients([middle * middle], [weight, middle])
    np.testing.assert_array_equal(Executor().run(found, {x: [3, 4]}), [[18, 64], [6, 16]])
