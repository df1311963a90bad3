"""Grouping ops, and branches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.ir import branches
from convolt.ir.node import Node
from convolt.tf1.arguments import aliased, leaves, with_leaves
from convolt.tf1.graphs import graph_of, name_scope
from convolt.tf1.tensors import Operation, Tensor, add_no_op, add_op, convert, serial_numbers

__all__ = ["cond", "group", "no_op"]


def no_op(name: str | None = None) -> Operation:
    return add_no_op(name, [])


def group(*inputs: Any, name: str | None = None) -> Operation:
    members = list(leaves(inputs))
    graph = graph_of(members)
    return add_no_op(name or "group_deps", [graph.as_operation(member) for member in members])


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
    true_fn = aliased("true_fn", true_fn, "fn1", fn1)
    false_fn = aliased("false_fn", false_fn, "fn2", fn2)
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("true_fn and false_fn must both be functions")
    if isinstance(pred, bool):
        raise TypeError("pred is a Python bool, expected a tensor")
    with name_scope(name, "cond", [pred]):
        condition = convert(pred, np.dtype(bool))
        branches_start = next(serial_numbers)
        true_structure, false_structure = true_fn(), false_fn()
        if true_structure is None or false_structure is None:
            raise ValueError("true_fn and false_fn must both return something")
        if_true = [_as_tensor(leaf) for leaf in leaves(true_structure)]
        if_false = [_as_tensor(leaf) for leaf in leaves(false_structure)]
        if len(if_true) != len(if_false):
            raise ValueError(f"true_fn gives {len(if_true)} results, but false_fn {len(if_false)}")
        merged = [
            _merge(condition, *pair, branches_start) for pair in zip(if_true, if_false, strict=True)
        ]
    result = with_leaves(true_structure, iter(merged))
    is_singleton = isinstance(result, list | tuple) and len(result) == 1
    return result[0] if is_singleton and not strict else result


def _as_tensor(result: Any) -> Tensor:
    """Converts a branch's result. An op becomes a bool that depends on it."""
    if not isinstance(result, Operation):
        return convert(result)
    with result.graph.control_dependencies([result]):
        return add_op("Identity", "control_dependency", lambda x: x, [convert(True)])


def _merge(condition: Tensor, if_true: Tensor, if_false: Tensor, branches_start: int) -> Tensor:
    if if_true.node.dtype != if_false.node.dtype:
        raise ValueError(f"true_fn gives {if_true.dtype.name}, but false_fn {if_false.dtype.name}")
    captured = captured_tensors([if_true, if_false], lambda op: op.serial_number < branches_start)
    true_node, false_node = if_true.node, if_false.node

    def build(predicate: Node, *_: Node) -> Node:
        return branches.cond(predicate, true_node, false_node, [x.output_node for x in captured])

    return add_op("Merge", None, build, [condition, *captured])


def captured_tensors(
    results: list[Tensor], is_outside: Callable[[Operation], bool]
) -> list[Tensor]:
    """The variables that the branches read, and the tensors that they take from outside."""
    captured: dict[Tensor, None] = {}  # an ordered set
    visited: set[Operation] = set()
    pending = list(results)
    while pending:
        tensor = pending.pop()
        if is_outside(tensor.op) or tensor.op.type == "VariableV2":
            captured[tensor] = None
        elif tensor.op not in visited:
            visited.add(tensor.op)
            pending += tensor.op.inputs
    return list(captured)
