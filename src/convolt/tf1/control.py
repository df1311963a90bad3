"""Grouping ops, branches and gradients."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from convolt.compat.refusals import refuse_arguments
from convolt.ir import branches
from convolt.ir import gradients as engine
from convolt.ir.node import Node
from convolt.tf1.building import effect, operation, standing_for
from convolt.tf1.conversion import convert
from convolt.tf1.graphs import graph_of, name_scope
from convolt.tf1.reshaping import either
from convolt.tf1.tensors import Operand, Operation, Tensor

__all__ = ["cond", "gradients", "group", "no_op"]


def leaves(nested: Any) -> Iterator[Any]:
    """Of lists, tuples and dictionaries."""
    if isinstance(nested, list | tuple | Mapping):
        for item in nested.values() if isinstance(nested, Mapping) else nested:
            yield from leaves(item)
    else:
        yield nested


def rebuilt(nested: Any, values: Iterator[Any]) -> Any:
    """The same structure, with these values for its leaves."""
    if isinstance(nested, Mapping):
        copy = nested.copy() if isinstance(nested, dict) else {}
        copy.update((key, rebuilt(item, values)) for key, item in nested.items())
        return copy
    if not isinstance(nested, list | tuple):
        return next(values)
    items = [rebuilt(item, values) for item in nested]
    return type(nested)(*items) if hasattr(nested, "_fields") else type(nested)(items)


def no_op(name: str | None = None) -> Operation:
    return effect("NoOp", name, [])


def group(*inputs: Any, name: str | None = None) -> Operation:
    items = list(leaves(inputs))
    return effect("NoOp", name or "group_deps", list(map(graph_of(items).as_operation, items)))


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """Both functions are called now. A run computes, and assigns, only what one of them built."""
    functions = either("true_fn", true_fn, "fn1", fn1), either("false_fn", false_fn, "fn2", fn2)
    if not all(map(callable, functions)):
        raise TypeError("true_fn and false_fn must both be functions")
    if isinstance(pred, bool):
        raise TypeError("pred is a Python bool, expected a tensor")
    with name_scope(name, "cond", [pred]):
        condition = convert(pred, np.dtype(bool))
        start = convert(False).op.number
        structures = [function() for function in functions]
        if any(structure is None for structure in structures):
            raise ValueError("true_fn and false_fn must both return something")
        first, second = ([_result(leaf) for leaf in leaves(found)] for found in structures)
        if len(first) != len(second):
            raise ValueError(f"true_fn gives {len(first)} results, but false_fn {len(second)}")
        merged = [_merge(condition, a, b, start) for a, b in zip(first, second, strict=True)]
    result = rebuilt(structures[0], iter(merged))
    is_alone = isinstance(result, list | tuple) and len(result) == 1
    return result[0] if is_alone and not strict else result


def _result(leaf: Any) -> Tensor:
    """An op becomes a bool that is there once it has run."""
    if not isinstance(leaf, Operation):
        return convert(leaf)
    with leaf.graph.control_dependencies([leaf]):
        return operation("Identity", "control_dependency", lambda x: x, [convert(True)])


def _merge(condition: Tensor, first: Tensor, second: Tensor, start: int) -> Tensor:
    if first.node.dtype != second.node.dtype:
        raise ValueError(f"true_fn gives {first.dtype.name}, but false_fn {second.dtype.name}")
    captured: dict[Node, Tensor] = {}
    stack, seen = [first, second], set[Operation]()
    while stack:
        tensor = stack.pop()
        if tensor.op.number < start or tensor.op.type == "VariableV2":
            captured[tensor.node] = tensor
        elif tensor.op not in seen:
            seen.add(tensor.op)
            stack += tensor.op.inputs

    def build(chosen: Node, *nodes: Node) -> Node:
        return branches.cond(chosen, first.node, second.node, nodes)

    return operation("Merge", None, build, [condition, *captured.values()])


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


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
    """Of the sum of `ys`. Placing and gating are hints, and change nothing."""
    refuse_arguments("gradients", aggregation_method=aggregation_method)
    if unconnected_gradients not in ("none", "zero"):
        raise ValueError(
            f"unconnected_gradients is {unconnected_gradients!r}, expected none or zero"
        )
    results, sources = [convert(y) for y in _listed(ys)], [_operand(x) for x in _listed(xs)]
    weights = [None] * len(results) if grad_ys is None else _listed(grad_ys)
    if len(weights) != len(results):
        raise ValueError(f"there are {len(weights)} grad_ys for {len(results)} ys")
    given = [
        None if w is None else convert(w, y.node.dtype)
        for y, w in zip(results, weights, strict=True)
    ]
    stops = [] if stop_gradients is None else [_operand(x).node for x in _listed(stop_gradients)]
    nodes = _gradient_nodes(results, given, sources, set(stops))
    if unconnected_gradients == "zero":
        nodes = [
            g or engine.deferred_full_like(x.node, 0) for g, x in zip(nodes, sources, strict=True)
        ]
    inputs = [*results, *(weight for weight in given if weight is not None)]
    with name_scope(name, "gradients", [*inputs, *sources]):
        return [None if node is None else standing_for("Gradient", node, inputs) for node in nodes]


def _operand(x: Any) -> Operand:
    return x if isinstance(x, Operand) else convert(x)


def _gradient_nodes(
    ys: Sequence[Tensor], weights: Sequence[Tensor | None], xs: Sequence[Operand], stops: set[Node]
) -> list[Node | None]:
    pairs = [(y.node, w) for y, w in zip(ys, weights, strict=True) if y.dtype.is_floating]
    seeds = [engine.deferred_full_like(y, 1) if w is None else w.node for y, w in pairs]
    return engine.gradients([y for y, _ in pairs], [x.node for x in xs], seeds, stops)
