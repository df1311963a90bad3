"""Batch norm, local response norm and dropout."""

from collections.abc import Sequence

from convolt.arguments import one_of, real_number, whole_number
from convolt.compat.data_format import Layout
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops import dropout as dropout_ops
from convolt.ir.ops import normalization, views
from convolt.ir.ops.elementwise import apply
from convolt.ir.shapes import positive_axis, replaced
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive
from convolt.train.running_statistics import moving_average, normalize_batch

_DROPOUT_MODES = "upscale_in_train", "downgrade_in_infer", "downscale_in_infer"


@primitive
def batch_norm(
    x: Node, *vectors: Node, axis: int, momentum: float, epsilon: float, is_test: bool
) -> Sequence[Node]:
    """Takes the scale, the shift, and both running statistics. Training also returns new ones."""
    axis = positive_axis(axis, x.rank)
    channels = partial_sizes(x)[axis]
    scale, shift, mean, variance = (views.ensure_shape(vector, (channels,)) for vector in vectors)
    x = views.ensure_shape(x, replaced(partial_sizes(x), axis, scale.size(0)))
    if is_test:
        return [normalization.batch_norm(x, scale, shift, mean, variance, epsilon, axis)]
    batch = normalize_batch(x, scale, shift, axis=axis, epsilon=epsilon, unbiased=False)
    return [
        batch.output,
        moving_average(mean, batch.mean, momentum),
        moving_average(variance, batch.variance, momentum),
    ]


@primitive
def lrn(x: Node, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Node:
    before = (whole_number("n", n, minimum=1) - 1) // 2

    def build(x: Node) -> Node:
        return normalization.local_response_norm(x, before, n - 1 - before, k, alpha, beta)

    def normalized(x: Node) -> Node:
        return build_or_defer(build, [x], (common_dtype("lrn", "f", x), partial_sizes(x)))

    return Layout(data_format).around(normalized, x)


@primitive
def dropout(x: Node, key: Node, *, rate: float, mode: str, stream: int, is_test: bool) -> Node:
    upscales = one_of("mode", mode, _DROPOUT_MODES) == "upscale_in_train"
    if rate != 1:
        real_number("the dropout rate", rate, below=1)
    if not is_test and rate == 1:
        x = apply("gate", x, 0)
    elif not is_test and rate:
        x = dropout_ops.dropout(x, rate, key, stream)
    # The engine's dropout scales up what it keeps, which this undoes.
    return x if upscales or not rate else x * (1 - rate)
