"""TensorFlow's stored ops, as calls of the front end's own functions.

Each entry takes a node's attributes and then its inputs. It may ask for a size or a value that only
a run knows, and is then called again.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from convolt.ir.node import Node, constant
from convolt.ir.ops import dynamic, sources, views
from convolt.ir.ops.identity import Identity
from convolt.ir.shape_values import known_elements
from convolt.tf1 import (
    arithmetic,
    blocks,
    creation,
    elementwise,
    image,
    joining,
    nn,
    reductions,
    reshaping,
    slicing,
    variables,
)
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import Graph, get_default_graph
from convolt.tf1.nn.normalization import by_batch, by_statistics
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.tensors import (
    Operation,
    Tensor,
    add_binary_op,
    add_op,
    add_unary_op,
    convert,
    unnamed_tensor,
)

ASSIGNMENTS: dict[str, Callable[..., Tensor]] = {
    "Assign": variables.assign, "AssignVariableOp": variables.assign,
    "AssignAdd": variables.assign_add, "AssignAddVariableOp": variables.assign_add,
    "AssignSub": variables.assign_sub, "AssignSubVariableOp": variables.assign_sub,
}  # fmt: skip
DILATED = "dilated convolution"
"""A convolution between `SpaceToBatchND` and `BatchToSpaceND`. No stored op has this name."""
# All of so many normal numbers lie beyond two deviations once in 10,000 times.
_DRAWS = 3


class Attributes(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise ValueError(f"it has no attribute {name!r}")

    @property
    def data_format(self) -> str:
        return str(self.get("data_format", "NHWC"))

    @property
    def padding(self) -> Any:
        if self["padding"] == "EXPLICIT":
            return np.reshape(self["explicit_paddings"], (-1, 2)).tolist()
        return self["padding"]


class _ScratchGraph(Graph):
    """Takes the ops of which one stored op is made, and gives all of them its name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def unique_name(self, name: str) -> str:
        return self._name


def translate(name: str, op: str, attributes: Mapping[str, Any], *inputs: Node) -> list[Node]:
    """Returns the results of a stored op. Pickles name this function, so it stays here."""
    with _ScratchGraph(name).as_default():
        results = OPERATORS[op](Attributes(attributes), *map(unnamed_tensor, inputs))
    return [x.node for x in (results if isinstance(results, Sequence) else [results])]


def _number(x: Tensor) -> Any:
    return x.node.known().item()


def _conv(a: Attributes, x: Tensor, weight: Tensor) -> Tensor:
    return nn.conv2d(x, weight, a["strides"], a.padding, True, a.data_format, a.get("dilations"))


def _depthwise(a: Attributes, x: Tensor, weight: Tensor) -> Tensor:
    return nn.depthwise_conv2d_native(
        x, weight, a["strides"], a.padding, a.data_format, a.get("dilations")
    )


def _transposed_conv(a: Attributes, sizes: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    return nn.conv2d_transpose(
        x, weight, sizes, a["strides"], a.padding, a.data_format, dilations=a.get("dilations")
    )


def _dilated(
    a: Attributes, x: Tensor, block: Tensor, paddings: Tensor, weight: Tensor, crops: Tensor
) -> Tensor:
    """The crops take back what was added only to make whole blocks."""
    widths = paddings.node.known().reshape(2, 2) - crops.node.known().reshape(2, 2)
    settings = {
        "strides": 1,
        "padding": [[0, 0], *np.maximum(widths, 0).tolist(), [0, 0]],
        "dilations": known_integers(block.node),
    }
    y: Tensor = OPERATORS[a["convolution"]](Attributes(settings), x, weight)
    rows, columns = (slice(-before, after or None) for before, after in np.minimum(widths, 0))
    return y[:, rows, columns] if widths.min() < 0 else y


def _padded_conv(a: Attributes, x: Tensor, paddings: Tensor, weight: Tensor) -> Tensor:
    return _conv(a, joining.pad(x, paddings, a["mode"]), weight)


def _batch_norm(a: Attributes, x: Tensor, *vectors: Tensor) -> list[Tensor]:
    axis, epsilon = DataFormat(a.data_format).channel_axis, a.get("epsilon", 1e-4)
    scale, offset, *statistics = vectors
    if a.get("is_training", True):
        found = by_batch(x, scale, offset, axis, epsilon, unbiased=True)
        # With another factor, the statistics would be moving averages.
        return found if a.get("exponential_avg_factor", 1) == 1 else found[:1]
    return [by_statistics(x, axis, epsilon, *vectors), *statistics]


def _global_norm(
    a: Attributes, x: Tensor, mean: Tensor, variance: Tensor, offset: Tensor, scale: Tensor
) -> Tensor:
    factor = scale if a["scale_after_normalization"] else None
    return nn.batch_normalization(x, mean, variance, offset, factor, a["variance_epsilon"])


def _strided_slice(a: Attributes, x: Tensor, begin: Tensor, end: Tensor, steps: Tensor) -> Tensor:
    def has(mask: str, at: int) -> bool:
        return bool(a.get(f"{mask}_mask", 0) >> at & 1)

    def bound(vector: Tensor, at: int) -> Any:
        known = known_elements(vector.node)
        return vector[at] if known is None or known[at] is None else known[at]

    def item(at: int) -> Any:
        if has("ellipsis", at):
            return ...
        if has("new_axis", at):
            return None
        if has("shrink_axis", at):
            return bound(begin, at)
        start = None if has("begin", at) else bound(begin, at)
        return slice(start, None if has("end", at) else bound(end, at), bound(steps, at))

    return x[tuple(map(item, range(begin.node.size(0))))]


def _in_blocks(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def entry(a: Attributes, x: Tensor) -> Tensor:
        if a.data_format == "NHWC":
            return function(x, a["block_size"])
        y = function(reshaping.transpose(x, [0, 2, 3, 1]), a["block_size"])
        return reshaping.transpose(y, [0, 3, 1, 2])

    return entry


def _list_difference(a: Attributes, x: Tensor, y: Tensor) -> list[Tensor]:
    is_kept = ~np.isin(x.node.known(), y.node.known())
    positions = np.flatnonzero(is_kept).astype(a.get("out_idx", np.int32))
    return [convert(x.node.known()[is_kept]), convert(positions)]


def _noise(a: Attributes, sizes: Tensor, *leading: int, is_normal: bool) -> Tensor:
    seed = (a.get("seed", 0) << 32 ^ a.get("seed2", 0)) % 2**63 or None
    noise = sources.Noise(is_normal, (*leading, *known_integers(sizes.node)), seed)()
    return reshaping.cast(unnamed_tensor(noise), a["dtype"])


def _truncated_normal(a: Attributes, sizes: Tensor) -> Tensor:
    """Takes the first of some draws that lies within two deviations."""
    x, *others = slicing.unstack(_noise(a, sizes, _DRAWS, is_normal=True))
    for other in others:
        x = arithmetic.where(abs(x) < 2, x, other)
    return arithmetic.clip_by_value(x, -2, 2)


def _where(_: Attributes, x: Tensor) -> Tensor:
    return unnamed_tensor(views.transpose(dynamic.NonZero()(x.node), (1, 0)))


def _suppression(a: Attributes, boxes: Tensor, scores: Tensor, *limits: Tensor) -> Tensor:
    nodes = [x.node for x in limits]
    if len(nodes) == 1:
        nodes.append(constant(a.get("iou_threshold", 0.5), boxes.node.dtype))
    batch = views.Unsqueeze((0,))(boxes.node), views.Unsqueeze((0, 1))(scores.node)
    kept = unnamed_tensor(dynamic.NonMaxSuppression(False)(*batch, *nodes))
    return reshaping.to_int32(kept[:, 2])


def _variable(reference: Tensor) -> Tensor:
    """The variable behind a reference, which may have gone through the switches of branches."""
    node = reference.node
    while isinstance(node.op, Identity):
        node = node.inputs[0]
    if not isinstance(node.op, sources.Variable):
        raise ValueError("its first input is not a variable")
    return Operation(get_default_graph(), node.label, "VariableV2", (), [node]).outputs[0]


def _calling(function: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """An entry that passes on the inputs, and these attributes under their own names."""
    return lambda a, *inputs: function(
        *inputs, **{name: a.get(name, default) for name, default in defaults.items()}
    )


def _elementwise(op: str) -> Callable[..., Tensor]:
    return lambda _, *inputs: (add_unary_op if len(inputs) == 1 else add_binary_op)(
        op, None, *inputs
    )


def _pooling(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, x: function(x, a["ksize"], a["strides"], a.padding, a.data_format)


def _assignment(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, reference, value: function(_variable(reference), value)


_SIZES = {"out_type": np.int32}
_CENTERS = {"align_corners": False, "half_pixel_centers": False}
_PASSING = "CheckNumerics", "EnsureShape", "Identity", "ReadVariableOp", "Snapshot"
_ACTIVATIONS = {
    "Elu": nn.elu, "LogSoftmax": nn.log_softmax, "Relu": nn.relu, "Relu6": nn.relu6,
    "Selu": nn.selu, "Softmax": nn.softmax, "Softplus": nn.softplus, "Softsign": nn.softsign,
    "swish_f32": nn.swish,
}  # fmt: skip
_REDUCTIONS = {
    "All": reductions.reduce_all, "Any": reductions.reduce_any, "Max": reductions.reduce_max,
    "Mean": reductions.reduce_mean, "Min": reductions.reduce_min, "Prod": reductions.reduce_prod,
    "Sum": reductions.reduce_sum,
}  # fmt: skip

OPERATORS: dict[str, Callable[..., Any]] = {
    **{op: _elementwise(op) for op in elementwise.BUILDERS},
    **{op: _calling(function) for op, function in _ACTIVATIONS.items()},
    **{op: _calling(function, keep_dims=False) for op, function in _REDUCTIONS.items()},
    **{op: _assignment(function) for op, function in ASSIGNMENTS.items()},
    **dict.fromkeys(_PASSING, lambda _, x: x),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _batch_norm),
    **{f"NonMaxSuppression{version}": _suppression for version in ("", "V2", "V3")},
    **{
        f"BatchMatMul{version}": lambda a, x, y: arithmetic.matmul(
            x, y, a.get("adj_x", False), a.get("adj_y", False)
        )
        for version in ("", "V2")
    },
    DILATED: _dilated,
    "AddN": lambda _, *inputs: arithmetic.add_n(inputs),
    "AddV2": _elementwise("Add"),
    "ArgMax": _calling(reductions.argmax, output_type=np.int64),
    "ArgMin": _calling(reductions.argmin, output_type=np.int64),
    "AvgPool": _pooling(nn.avg_pool),
    "BatchNormWithGlobalNormalization": _global_norm,
    "BatchToSpaceND": _calling(blocks.batch_to_space_nd),
    "BiasAdd": _calling(nn.bias_add, data_format="NHWC"),
    "BiasAddV1": _calling(nn.bias_add),
    "BroadcastTo": _calling(reshaping.broadcast_to),
    "Cast": lambda a, x: reshaping.cast(x, a["DstT"]),
    "ClipByValue": _calling(arithmetic.clip_by_value),
    "Concat": lambda _, axis, *parts: joining.concat(parts, axis),
    "ConcatV2": lambda _, *inputs: joining.concat(inputs[:-1], inputs[-1]),
    "Const": lambda a: unnamed_tensor(constant(a["value"])),
    "Conv2D": _conv,
    "Conv2DBackpropInput": _transposed_conv,
    "DepthToSpace": _in_blocks(blocks.depth_to_space),
    "DepthwiseConv2dNative": _depthwise,
    "Div": lambda _, x, y: add_op("Div", None, elementwise.c_divide, [x, y]),
    "DivNoNan": lambda _, x, y: arithmetic.where_v2(arithmetic.equal(y, 0), y, x / y),
    "ExpandDims": _calling(reshaping.expand_dims),
    "Fill": _calling(creation.fill),
    "FusedPadConv2D": _padded_conv,
    "Gather": _calling(slicing.gather),
    "GatherNd": _calling(slicing.gather_nd),
    "GatherV2": lambda a, x, indices, axis: slicing.gather(
        x, indices, axis=_number(axis), batch_dims=a.get("batch_dims", 0)
    ),
    "IdentityN": lambda _, *inputs: inputs,
    "Inv": _elementwise("Reciprocal"),
    "L2Loss": _calling(nn.l2_loss),
    "LRN": _calling(nn.lrn, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5),
    "LeakyRelu": _calling(nn.leaky_relu, alpha=0.2),
    "ListDiff": _list_difference,
    "MatMul": _calling(arithmetic.matmul, transpose_a=False, transpose_b=False),
    "MaxPool": _pooling(nn.max_pool),
    "MirrorPad": _calling(joining.pad, mode=""),
    "OneHot": _calling(creation.one_hot, axis=-1),
    "OnesLike": _calling(creation.ones_like),
    "Pack": lambda a, *parts: joining.stack(parts, a.get("axis", 0)),
    "Pad": _calling(joining.pad),
    "PadV2": lambda _, x, widths, fill: joining.pad(x, widths, constant_values=fill),
    "PreventGradient": _calling(reshaping.stop_gradient),
    "RandomStandardNormal": lambda a, sizes: _noise(a, sizes, is_normal=True),
    "RandomUniform": lambda a, sizes: _noise(a, sizes, is_normal=False),
    "Range": _calling(creation.range),
    "Rank": _calling(reshaping.rank),
    "Reshape": _calling(reshaping.reshape),
    "ResizeArea": _calling(image.resize_area, align_corners=False),
    "ResizeBicubic": _calling(image.resize_bicubic, **_CENTERS),
    "ResizeBilinear": _calling(image.resize_bilinear, **_CENTERS),
    "ResizeNearestNeighbor": _calling(image.resize_nearest_neighbor, **_CENTERS),
    "ResourceGather": _calling(slicing.gather, batch_dims=0),
    "ReverseV2": _calling(slicing.reverse),
    "Select": _calling(arithmetic.where),
    "SelectV2": _calling(arithmetic.where_v2),
    "Shape": _calling(reshaping.shape, **_SIZES),
    "ShapeN": lambda a, *inputs: [OPERATORS["Shape"](a, x) for x in inputs],
    "Size": _calling(reshaping.size, **_SIZES),
    "Slice": _calling(slicing.slice),
    "SoftmaxCrossEntropyWithLogits": lambda _, logits, labels: (
        nn.softmax_cross_entropy_with_logits_v2(labels=labels, logits=logits)
    ),
    "SpaceToBatchND": _calling(blocks.space_to_batch_nd),
    "SpaceToDepth": _in_blocks(blocks.space_to_depth),
    "SparseSoftmaxCrossEntropyWithLogits": lambda _, logits, labels: (
        nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    ),
    "Split": lambda a, axis, x: slicing.split(x, a["num_split"], axis),
    "SplitV": lambda a, x, sizes, axis: slicing.split(x, sizes, axis, a["num_split"]),
    "Squeeze": _calling(reshaping.squeeze, squeeze_dims=None),
    "StopGradient": _calling(reshaping.stop_gradient),
    "StridedSlice": _strided_slice,
    "Tile": _calling(joining.tile),
    "TopK": _calling(nn.top_k, k=1),
    "TopKV2": _calling(nn.top_k),
    "Transpose": _calling(reshaping.transpose),
    "TruncatedNormal": _truncated_normal,
    "Unpack": _calling(slicing.unstack, num=None, axis=0),
    "Where": _where,
    "ZerosLike": _calling(creation.zeros_like),
}
