"""The ops of Paddle's inference models, in terms of the other primitives."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.compat.data_format import Layout
from convolt.ir.deferred import deferred
from convolt.ir.node import MAX_AXES, Node, constant
from convolt.ir.ops import normalization as norms
from convolt.ir.ops import views
from convolt.ir.ops.convolution import Linear
from convolt.ir.ops.elementwise import apply, cast, clip
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.recurrent import Lstm
from convolt.ir.ops.sources import Arange, ShapeOf
from convolt.ir.shape_values import known_value
from convolt.ir.shapes import replaced
from convolt.paddle.primitives import (
    activations,
    arithmetic,
    convolution,
    indexing,
    normalization,
    pooling,
    resizing,
    shapes,
)
from convolt.paddle.primitives.registry import primitive

_DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8",
}  # fmt: skip
_REQUIRED: Any = object()


def stored_dtype(number: int) -> str:
    """The name of the dtype that has this number in Paddle's files."""
    if number not in _DTYPES:
        raise ValueError(f"a tensor has Paddle's dtype {number}, which convolt lacks")
    return _DTYPES[number]


class StoredOp:
    """An op's inputs by their slots, and its attributes."""

    def __init__(self, inputs: dict[str, Sequence[Node]], attributes: dict[str, Any]) -> None:
        self.inputs, self._attributes = inputs, attributes

    def __getitem__(self, slot: str) -> Node:
        if slot not in self.inputs:
            raise ValueError(f"it has no input {slot!r}")
        return self.inputs[slot][0]

    def __call__(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute."""
        value = self._attributes.get(name, default)
        if value is _REQUIRED:
            raise ValueError(f"it has no attribute {name!r}")
        return value

    def numbers(self, name: str, *slots: str, default: Any = _REQUIRED) -> tuple[Any, ...]:
        """An attribute's numbers, or those of the first of the inputs that may replace it."""
        given = next((self.inputs[slot] for slot in slots if slot in self.inputs), None)
        if given is None:
            return tuple(np.ravel(self(name, default)).tolist())
        values = [x.known() if (value := known_value(x)) is None else value for x in given]
        return tuple(number for value in values for number in value.ravel().tolist())

    def layout(self, name: str = "data_format") -> str:
        return "NHWC" if self(name, "") == "NHWC" else "NCHW"

    def channel_axis(self, name: str = "data_layout") -> int:
        return -1 if self.layout(name) == "NHWC" else 1

    def window(self) -> dict[str, Any]:
        algorithm = self("padding_algorithm", "EXPLICIT")
        padding = self("paddings", 0) if algorithm == "EXPLICIT" else algorithm
        return {"stride": self("strides", 1), "padding": padding, "data_format": self.layout()}


def _conv(op: StoredOp, build: Any = convolution.conv2d, **settings: Any) -> Any:
    settings |= {"groups": op("groups", 1), "dilation": op("dilations", 1), **op.window()}
    return build(op["Input"], op["Filter"], *op.inputs.get("Bias", ()), **settings)


def _transposed_conv(op: StoredOp) -> Any:
    sizes = {name: op(name, None) for name in ("output_size", "output_padding")}
    given = {name: value for name, value in sizes.items() if value}
    return _conv(op, convolution.conv2d_transpose, **given)


def _batch_norm(op: StoredOp) -> Node:
    scale, shift, mean, variance = (op[slot] for slot in ("Scale", "Bias", "Mean", "Variance"))
    epsilon = op("epsilon", 1e-5)
    return norms.batch_norm(op["X"], scale, shift, mean, variance, epsilon, op.channel_axis())


def _scaled(op: StoredOp, y: Node, shape: Sequence[int]) -> Node:
    """With a norm's scale and bias, where it has them."""
    y = y * views.reshape(op["Scale"], shape) if "Scale" in op.inputs else y
    return y + views.reshape(op["Bias"], shape) if "Bias" in op.inputs else y


def _layer_norm(op: StoredOp) -> Node:
    axes = range(op["X"].rank)[op("begin_norm_axis", 1) :]
    y = norms.standardize(op["X"], axes, op("epsilon", 1e-5))
    return _scaled(op, y, [y.size(axis) for axis in axes])


def _group_norm(op: StoredOp) -> Node:
    def normalized(x: Node) -> Node:
        y = norms.standardize_groups(x, op("groups", x.size(1)), op("epsilon", 1e-5))
        return _scaled(op, y, (-1, 1, 1))

    return Layout(op.layout("data_layout")).around(normalized, op["X"])


def _pool(op: StoredOp) -> Any:
    largest = op("pooling_type", "max") == "max"
    if op("global_pooling", False) or op("adaptive", False):
        size = 1 if op("global_pooling", False) else op("ksize")
        return pooling.adaptive_pool2d(op["X"], largest=largest, size=size, data_format=op.layout())
    kind = "max" if largest else "average" if op("exclusive", True) else "padded_average"
    ceil = bool(op("ceil_mode", False))
    return pooling.pool2d(op["X"], kind=kind, size=op("ksize"), ceil=ceil, **op.window())


def _resize(op: StoredOp, *, nearest: bool, rescales: bool) -> Any:
    scale = op.numbers("scale", "Scale", default=())
    size = op.numbers("", "SizeTensor", "OutSize", default=())
    by_scale = not size and min(scale, default=0) > 0
    return resizing.resize(
        op["X"],
        nearest=nearest,
        size=None if by_scale else size or (op("out_h"), op("out_w")),
        scale=(scale[0], scale[-1]) if by_scale else None,
        rescales=rescales,
        corners=op("align_corners", True),
        centers=not op("align_mode", 1),
        data_format=op.layout("data_layout"),
    )


def _activation(op: StoredOp, function: str) -> Node:
    names = activations.setting_names(function)
    settings = {name: op(name) for name in names if op(name, None) is not None}
    if function == "softplus" and op("beta", 1) != 1:
        return apply("softplus", op["X"] * op("beta")) / float(op("beta"))
    y: Node = activations.FUNCTIONS[function](op["X"], **settings)
    return y


def _scale(op: StoredOp) -> Node:
    x, bias = op["X"], float(op("bias", 0))
    factor = cast(op["ScaleTensor"], x.dtype) if "ScaleTensor" in op.inputs else op("scale", 1)
    is_after = op("bias_after_scale", True)
    y = x if x.dtype.kind == "f" else cast(x, np.float64)
    y = y + bias if bias and not is_after else y
    y = y if factor == 1 else y * (cast(factor, y.dtype) if isinstance(factor, Node) else factor)
    return cast(y + bias if bias and is_after else y, x.dtype)


def _dropout(op: StoredOp) -> Node:
    is_scaled = op("dropout_implementation", "") == "upscale_in_train"
    return op["X"] if is_scaled else op["X"] * (1 - float(op("dropout_prob", 0.5)))


def _divide(op: StoredOp) -> Node:
    return _binary(op, "divide" if op["X"].dtype.kind == "f" else "truncating_divide")


def _binary(op: StoredOp, function: str) -> Node:
    return arithmetic.binary(op["X"], op["Y"], function=function, axis=op("axis", -1))


def _as_matrices(x: Node, first_column_axis: int) -> Any:
    is_matrix = first_column_axis == x.rank - 1
    return x if is_matrix else shapes.flatten(x, first=first_column_axis, last=-1)


def _matmul(op: StoredOp) -> Any:
    flips = op("trans_x", op("transpose_X", False)), op("trans_y", op("transpose_Y", False))
    y = arithmetic.matmul(op["X"], op["Y"], flips=flips)
    return y if op("alpha", 1) == 1 else y * op("alpha")


def _reduce(op: StoredOp, function: str) -> Any:
    axis = None if op("reduce_all", False) else op("dim", 0)
    y = arithmetic.reduce(op["X"], function=function, axis=axis, keeps=op("keep_dim", False))
    return y if op["X"].dtype.kind == "b" else cast(y, op["X"].dtype)


def _arg_extreme(op: StoredOp, *, largest: bool) -> Node:
    axis, keeps = None if op("flatten", False) else op("axis"), op("keepdims", False)
    y = arithmetic.arg_extreme(op["X"], axis=axis, keeps=keeps, largest=largest)
    return cast(y, np.int32) if op("dtype", -1) == 2 else y


def _norm(op: StoredOp) -> Node:
    """Divides by the length along an axis."""
    squares = arithmetic.reduce(op["X"] * op["X"], function="add", axis=op("axis"), keeps=True)
    return op["X"] / apply("sqrt", squares + op("epsilon", 1e-10))


def _p_norm(op: StoredOp) -> Node:
    order, axis = op("porder", 2), None if op("asvector", False) else op("axis", -1)
    if not 0 < order < math.inf:
        raise ValueError(f"porder is {order}, expected a finite number above 0")
    powers = apply("power", apply("absolute", op["X"]), order)
    sums = arithmetic.reduce(powers, function="add", axis=axis, keeps=op("keepdim", False))
    return apply("power", sums, 1 / order)


def _flatten(op: StoredOp) -> Node:
    sizes, axis = op["X"].sizes, op("axis", 1)
    return views.reshape(op["X"], (math.prod(sizes[:axis]), math.prod(sizes[axis:])))


def _slice(op: StoredOp) -> Node:
    x, axes = op["Input"], op("axes")
    starts, ends, steps = (
        op.numbers(name.lower(), f"{name}Tensor", f"{name}TensorList", default=[1] * len(axes))
        for name in ("Starts", "Ends", "Strides")
    )
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # An index of -1 is stored as the slice from there to 0.
        is_last = (start, end) == (-1, 0) and axis in op("decrease_axis", ())
        x = views.Slice(axis, start, None if is_last else end, step)(x)
    return views.Squeeze(op("decrease_axis"))(x) if op("decrease_axis", ()) else x


def _split(op: StoredOp) -> Any:
    parts = op("num", 0) or op.numbers("sections", "SectionsTensorList")
    return shapes.split(op["X"], parts=parts, axis=op.numbers("axis", "AxisTensor", default=0)[0])


def _unstack(op: StoredOp) -> list[Node]:
    x, axis = op["X"], op("axis", 0)
    return [views.Squeeze((axis,))(part) for part in views.split(x, axis, [1] * x.size(axis))]


def _expand(op: StoredOp) -> Node:
    shape = op.numbers("shape", "Shape", "expand_shapes_tensor")
    sizes = (op["X"].size(at - len(shape)) if n < 0 else n for at, n in enumerate(shape))
    return views.Broadcast(tuple(sizes))(op["X"])


def _tile(op: StoredOp, *names: str) -> Node:
    x, repeats = op["X"], op.numbers(*names)
    x = views.reshape(x, (1,) * (len(repeats) - x.rank) + x.sizes)
    return views.tile(x, (1,) * (x.rank - len(repeats)) + repeats)


def _filled(op: StoredOp, shape: Sequence[int], like: Node | None = None) -> Node:
    dtype = like.dtype if like and op("dtype", -1) < 0 else stored_dtype(op("dtype", 5))
    if "ValueTensor" in op.inputs:
        return views.Broadcast(tuple(shape))(views.reshape(cast(op["ValueTensor"], dtype), ()))
    text = op("str_value", "")  # which has more digits than the attribute's float
    value = int(text) if text.removeprefix("-").isdecimal() else float(text or op("value", 0))
    with np.errstate(all="ignore"):
        return views.Broadcast(tuple(shape))(constant(np.array(value).astype(dtype)))


def _filled_like_batch(op: StoredOp) -> Node:
    size = op["Input"].size(op("input_dim_idx", 0))
    return _filled(op, replaced(op("shape"), op("output_dim_idx", 0), size))


def _assigned_value(op: StoredOp) -> Node:
    kinds = "", "bool_", "fp32_", "fp64_", "int32_", "int64_"
    values = next(filter(None, (op(f"{kind}values", ()) for kind in kinds)), ())
    return views.reshape(constant(values, stored_dtype(op("dtype"))), op("shape"))


def _range(op: StoredOp) -> Node:
    (start,), (end,), (step,) = (op.numbers("", slot) for slot in ("Start", "End", "Step"))
    counts = Arange(max(math.ceil((end - start) / step), 0), op["Start"].dtype)()
    return apply("add", counts * step, start)


def _clip(op: StoredOp) -> Node:
    (low,), (high,) = op.numbers("min", "Min"), op.numbers("max", "Max")
    return clip(op["X"], low, high)


def _pad(op: StoredOp, *, is_last_axis_first: bool) -> Any:
    """Pads all axes but the batch and the channels."""
    numbers = op.numbers("paddings", "Paddings")
    pairs = list(zip(numbers[::2], numbers[1::2], strict=True))
    pairs = pairs[::-1] if is_last_axis_first else pairs
    pairs.insert(len(pairs) if op("data_format", "").endswith("C") else 0, (0, 0))
    value = op("pad_value", op("value", 0))
    return shapes.pad(op["X"], widths=((0, 0), *pairs), mode=op("mode", "constant"), value=value)


def _rearranged(op: StoredOp, move: Callable[..., Node]) -> Node:
    return Layout(op.layout()).around(lambda x: move(x, *x.sizes), op["X"])


def _shuffle_channels(op: StoredOp) -> Node:
    def move(x: Node, images: int, _: int, *plane: int) -> Node:
        split = views.reshape(x, (images, op("group", op("groups", 1)), -1, *plane))
        return views.reshape(views.transpose(split, (0, 2, 1, 3, 4)), x.sizes)

    return _rearranged(op, move)


def _shuffle_pixels(op: StoredOp) -> Node:
    def move(x: Node, images: int, _: int, height: int, width: int) -> Node:
        block = op("upscale_factor")
        split = views.reshape(x, (images, -1, block, block, height, width))
        moved = views.transpose(split, (0, 1, 4, 2, 5, 3))
        return views.reshape(moved, (images, -1, height * block, width * block))

    return _rearranged(op, move)


def _lstm(op: StoredOp) -> Node:
    """The list has both weights of each layer and direction, and then all their biases."""
    if op("mode") != "LSTM" or "SequenceLength" in op.inputs:
        raise ValueError("convolt offers it only as an LSTM over whole sequences")

    def in_engine_order(gates: Node) -> Node:
        entry, forget, candidate, exit_ = views.split(gates, 0, [gates.size(0) // 4] * 4)
        return Concat(0)(entry, exit_, forget, candidate)

    x, listed = op["Input"], list(map(in_engine_order, op.inputs["WeightList"]))
    directions, biases = 2 if op("is_bidirec", False) else 1, listed[len(listed) // 2 :]
    functions = ("sigmoid", 0.0, 0.0), *[("tanh", 0.0, 0.0)] * 2
    for layer in range(op("num_layers", 1)):
        outputs = []
        for direction in range(directions):
            at = layer * directions + direction
            first = Concat(0)(*(views.Slice(0, at, at + 1)(one) for one in op.inputs["PreState"]))
            sums = Linear().of(x, listed[2 * at], biases[2 * at] + biases[2 * at + 1])
            mask, peepholes = constant(1, x.dtype), constant(0, x.dtype)
            recurrence = Lstm(functions, None, bool(direction), False)
            states = recurrence(first, sums, mask, listed[2 * at + 1], peepholes)
            outputs.append(views.indexed(states, [slice(None), 0]))
        x = Concat(2)(*outputs)
    return x


_BINARY = {
    "elementwise_add": "add", "elementwise_floordiv": "floor_divide", "elementwise_max": "maximum",
    "elementwise_min": "minimum", "elementwise_mod": "remainder", "elementwise_mul": "multiply",
    "elementwise_pow": "power", "elementwise_sub": "subtract", "equal": "equal",
    "greater_equal": "greater_equal", "greater_than": "greater", "less_equal": "less_equal",
    "less_than": "less", "logical_and": "logical_and", "logical_or": "logical_or",
    "not_equal": "not_equal",
}  # fmt: skip
_FOLDS = {"max": "maximum", "mean": "mean", "min": "minimum", "prod": "multiply", "sum": "add"}

# A key has all the names of the ops that share a function.
_BY_NAMES: dict[str, Callable[[StoredOp], Any]] = {
    "affine_channel": lambda op: norms.scale_and_shift(
        op["X"], op["Scale"], op["Bias"], op.channel_axis()
    ),
    "arg_max": functools.partial(_arg_extreme, largest=True),
    "arg_min": functools.partial(_arg_extreme, largest=False),
    "assign": lambda op: op["X"],
    "assign_value": _assigned_value,
    "batch_norm sync_batch_norm": _batch_norm,
    "bilinear_interp": functools.partial(_resize, nearest=False, rescales=True),
    "bilinear_interp_v2": functools.partial(_resize, nearest=False, rescales=False),
    "bmm matmul matmul_v2": _matmul,
    "cast": lambda op: arithmetic.cast(op["X"], dtype=stored_dtype(op("out_dtype"))),
    "channel_shuffle shuffle_channel": _shuffle_channels,
    "clip": _clip,
    "concat": lambda op: shapes.concat(*op.inputs["X"], axis=op.numbers("axis", "AxisTensor")[0]),
    "conv2d depthwise_conv2d": _conv,
    "conv2d_transpose depthwise_conv2d_transpose": _transposed_conv,
    "dropout": _dropout,
    "elementwise_div": _divide,
    "expand": lambda op: _tile(op, "expand_times", "ExpandTimes", "expand_times_tensor"),
    "expand_v2": _expand,
    "fill_any_like": lambda op: _filled(op, op["X"].sizes, op["X"]),
    "fill_constant": lambda op: _filled(op, op.numbers("shape", "ShapeTensor", "ShapeTensorList")),
    "fill_constant_batch_size_like": _filled_like_batch,
    "flatten flatten2": _flatten,
    "flatten_contiguous_range": lambda op: shapes.flatten(
        op["X"], first=op("start_axis", 1), last=op("stop_axis", 1)
    ),
    "gather": lambda op: indexing.gather(
        op["X"], op["Index"], axis=op.numbers("axis", "Axis", default=0)[0]
    ),
    "group_norm instance_norm": _group_norm,
    "layer_norm": _layer_norm,
    "logical_not": lambda op: apply("logical_not", op["X"]),
    "lrn": lambda op: normalization.lrn(
        op["X"], data_format=op.layout(), **{name: op(name) for name in ("n", "k", "alpha", "beta")}
    ),
    "max_pool2d_with_index pool2d": _pool,
    "mean": lambda op: arithmetic.reduce(op["X"], function="mean", axis=None, keeps=False),
    "mul": lambda op: arithmetic.matmul(_as_matrices(op["X"], op("x_num_col_dims", 1)), op["Y"]),
    "nearest_interp": functools.partial(_resize, nearest=True, rescales=True),
    "nearest_interp_v2": functools.partial(_resize, nearest=True, rescales=False),
    "norm": _norm,
    "p_norm": _p_norm,
    "pad": lambda op: shapes.pad(
        op["X"],
        widths=tuple(zip(op("paddings")[::2], op("paddings")[1::2], strict=True)),
        mode="constant",
        value=op("pad_value", 0),
    ),
    "pad2d": functools.partial(_pad, is_last_axis_first=False),
    "pad3d": functools.partial(_pad, is_last_axis_first=True),
    "pixel_shuffle": _shuffle_pixels,
    "pow": lambda op: norms.power(
        op["X"], constant(op.numbers("factor", "FactorTensor")[0], op["X"].dtype)
    ),
    "prelu": lambda op: activations.prelu(
        op["X"],
        op["Alpha"],
        axis=None if op("mode") == "element" else op.channel_axis("data_format"),
    ),
    "range": _range,
    "reshape reshape2": lambda op: shapes.reshape(
        op["X"], shape=op.numbers("shape", "ShapeTensor", "Shape")
    ),
    "rnn": _lstm,
    "scale": _scale,
    "shape": lambda op: cast(ShapeOf()(op["Input"]), np.int32),
    "slice strided_slice": _slice,
    "split": _split,
    "squeeze squeeze2": lambda op: shapes.squeeze(op["X"], axes=op("axes", ())),
    "stack": lambda op: Concat(op("axis", 0))(
        *map(views.Unsqueeze((op("axis", 0),)), op.inputs["X"])
    ),
    "sum": lambda op: functools.reduce(operator.add, op.inputs["X"]),
    "tile": lambda op: _tile(op, "repeat_times", "RepeatTimes", "repeat_times_tensor"),
    "top_k top_k_v2": lambda op: indexing.top_k(
        op["X"], k=op.numbers("k", "K")[0], axis=op("axis", -1), largest=bool(op("largest", True))
    ),
    "transpose transpose2": lambda op: shapes.transpose(op["X"], axes=op("axis")),
    "unsqueeze unsqueeze2": lambda op: shapes.unsqueeze(
        op["X"], axes=op.numbers("axes", "AxesTensor", "AxesTensorList")
    ),
    "unstack": _unstack,
    "where": lambda op: arithmetic.select(op["Condition"], op["X"], op["Y"]),
}
OPERATORS: dict[str, Callable[[StoredOp], Any]] = {
    **{name: function for names, function in _BY_NAMES.items() for name in names.split()},
    **{name: functools.partial(_activation, function=name) for name in activations.FUNCTIONS},
    **{name: functools.partial(_binary, function=one) for name, one in _BINARY.items()},
    **{f"reduce_{name}": functools.partial(_reduce, function=one) for name, one in _FOLDS.items()},
}


def result_slots(op: str) -> tuple[str, ...]:
    """The slots of the outputs that are computed. An op's others serve training."""
    if op.startswith("top_k"):
        return "Out", "Indices"
    if "conv2d" in op:
        return ("Output",)
    is_named_y = op in ("stack", "unstack") or (op.endswith("_norm") and op != "p_norm")
    return ("Y",) if is_named_y else ("Out",)


@primitive
def stored_op(
    *inputs: Node,
    op: str,
    slots: tuple[tuple[str, int], ...],
    attributes: tuple[tuple[str, Any], ...],
    results: tuple[tuple[str, int], ...],
) -> Sequence[Node]:
    """Applies an op of a Paddle model.

    `slots` has the name and the number of each group of inputs. `results` has the dtype and the
    rank that the model declares for each result.
    """

    def build(*nodes: Node) -> Sequence[Node]:
        remaining = iter(nodes)
        by_slot = {slot: list(itertools.islice(remaining, count)) for slot, count in slots}
        try:
            found = OPERATORS[one_of("the op", op, OPERATORS)](
                StoredOp(dict(by_slot), dict(attributes))
            )
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            NotImplementedError,
            TypeError,
        ) as error:
            raise ValueError(f"{op} cannot run with these inputs and attributes: {error}") from None
        listed = [found] if isinstance(found, Node) else found
        if len(listed) != len(results):
            raise ValueError(f"{op} has {len(results)} outputs, expected {len(listed)}")
        # Before 2.5, Paddle had a vector of one element wherever it now has a scalar.
        return [
            views.reshape(y, (1,)) if (y.rank, rank) == (0, 1) else y
            for y, (_, rank) in zip(listed, results, strict=True)
        ]

    types = [
        (np.dtype(arithmetic.checked_dtype(dtype)), (None,) * min(rank, MAX_AXES + 1))
        for dtype, rank in results
    ]
    return deferred(build, inputs, types)
