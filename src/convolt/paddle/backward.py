"""Adds gradients to a program."""

from collections.abc import Sequence
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.paddle import unique_names
from convolt.paddle.primitives import Call
from convolt.paddle.programs import Operator, Program, names_of
from convolt.paddle.tensors import Tensor

__all__ = ["append_backward", "gradients"]


def gradients(
    targets: Any, inputs: Any, target_gradients: None = None, no_grad_set: Any = None
) -> list[Tensor | None]:
    """Returns each input's gradient: None if it has `stop_gradient`, or no target depends on it."""
    refuse_arguments("gradients", target_gradients=target_gradients)
    first_target = targets[0] if isinstance(targets, list | tuple) else targets
    sources = names_of(inputs)
    found = _append_gradients(_program_of(first_target), names_of(targets), sources, no_grad_set)
    return [found.get(name) for name in sources]


def append_backward(
    loss: Tensor, parameter_list: Any = None, no_grad_set: Any = None
) -> list[tuple[Any, Tensor]]:
    """Returns the parameters that the loss depends on, each with its gradient."""
    program = _program_of(loss)
    sources = names_of(program.all_parameters() if parameter_list is None else list(parameter_list))
    found = _append_gradients(program, [loss.name], sources, no_grad_set)
    return [(program.var(name), found[name]) for name in sources if name in found]


def _program_of(target: object) -> Program:
    if not isinstance(target, Tensor) or target.program is None:
        raise TypeError(f"{target!r:.60} is not a program's variable")
    return target.program


def _append_gradients(
    program: Program, targets: Sequence[str], sources: Sequence[str], no_grad_set: Any
) -> dict[str, Tensor]:
    """Adds one operator for all gradients, and returns them by the names of their sources."""
    reached, stops = _trace_back(program, targets, set(names_of(list(no_grad_set or ()))))
    found = {}
    for name in sources:
        if name in reached:
            source = program.var(name)
            gradient_name = f"{name}@GRAD"
            if program.has_var(gradient_name):
                gradient_name = unique_names.generate(gradient_name)
            found[name] = program.declare(Tensor(source.dtype, source.sizes, gradient_name))
    if found:
        call = Call.of("gradients", {"targets": len(targets), "sources": len(found)})
        inputs = *targets, *found, *stops
        outputs = tuple(gradient.name for gradient in found.values())
        program.operators.append(Operator(call, inputs, outputs, is_training=True))
    return found


def _trace_back(
    program: Program, targets: Sequence[str], excluded: set[str]
) -> tuple[set[str], list[str]]:
    """Returns the variables that a gradient of the targets reaches, and those where it stops."""
    reached = set(targets)
    stops: dict[str, None] = {}  # a set that keeps its order
    for operator in reversed(program.operators):
        if operator.is_training or reached.isdisjoint(operator.outputs):
            continue
        for name in operator.inputs:
            if program.vars[name].stop_gradient or name in excluded:
                stops[name] = None
            else:
                reached.add(name)
    return reached, list(stops)
