"""`tf.gradients`"""

from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.ir.gradients import deferred_full_like
from convolt.ir.gradients import gradients as node_gradients
from convolt.ir.node import Node
from convolt.tf1.graphs import name_scope
from convolt.tf1.tensors import Operand, Tensor, add_op, convert

__all__ = ["gradients"]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: object = False,
    aggregation_method: object = None,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Tensor | None]:
    """Colocating and gating are hints, and change nothing."""
    refuse_arguments("gradients", aggregation_method=aggregation_method)
    if unconnected_gradients not in ("none", "zero"):
        raise ValueError(
            f"unconnected_gradients is {unconnected_gradients!r}, expected none or zero"
        )
    ys, xs = [convert(y) for y in _as_list(ys)], _operands(xs)
    grad_ys = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    if len(grad_ys) != len(ys):
        raise ValueError(f"there are {len(grad_ys)} grad_ys for {len(ys)} ys")

    inputs, outputs, seeds = list(ys), [], []
    for y, grad_y in zip(ys, grad_ys, strict=True):
        if grad_y is not None:
            grad_y = convert(grad_y, y.node.dtype)
            inputs.append(grad_y)
        if y.dtype.is_floating:
            outputs.append(y.node)
            seeds.append(deferred_full_like(y.node, 1) if grad_y is None else grad_y.node)
    stops = [] if stop_gradients is None else _operands(stop_gradients)
    found = node_gradients(
        outputs, [x.output_node for x in xs], seeds, {x.output_node for x in stops}
    )

    def as_tensor(gradient: Node | None, x: Operand) -> Tensor | None:
        if gradient is None and unconnected_gradients == "none":
            return None
        node = gradient or deferred_full_like(x.node, 0)
        return add_op("Gradient", None, lambda *_: node, inputs, x.node.shape, node.dtype)

    with name_scope(name, "gradients", [*inputs, *xs]):
        return [as_tensor(gradient, x) for gradient, x in zip(found, xs, strict=True)]


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _operands(values: Any) -> list[Operand]:
    """Converts one value or a list. A variable stays one, so that all reads of it count."""
    return [x if isinstance(x, Operand) else convert(x) for x in _as_list(values)]
