"""Adds gradients to a program."""

from collections.abc import Sequence
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.paddle.building import declare
from convolt.paddle.executor import names_of
from convolt.paddle.modes import generate
from convolt.paddle.primitives import Call
from convolt.paddle.programs import Instruction, Program
from convolt.paddle.tensors import Tensor

__all__ = ["append_backward", "gradients"]


def _program_of(loss: object) -> Program:
    if not isinstance(loss, Tensor) or loss.program is None:
        raise TypeError(f"{loss!r:.60} is not a program's variable")
    return loss.program


def _append(
    program: Program, targets: Sequence[str], sources: Sequence[str], no_grad_set: Any
) -> list[Tensor | None]:
    frozen = set(names_of(list(no_grad_set or ())))
    reached, stops = set(targets), []
    for one in reversed(program.instructions):
        if not one.trains and reached.intersection(one.outputs):
            for name in one.inputs:
                if not (program.vars[name].stop_gradient or name in frozen):
                    reached.add(name)
                elif name not in stops:
                    stops.append(name)
    found = {}
    for x in (program.var(name) for name in sources if name in reached):
        name = f"{x.name}@GRAD"
        found[x.name] = declare(
            program, generate(name) if name in program.vars else name, x.dtype, x.sizes
        )
    if found:
        call = Call.of("gradients", {"targets": len(targets), "sources": len(found)})
        outputs = tuple(x.name for x in found.values())
        program.instructions.append(Instruction(call, (*targets, *found, *stops), outputs, True))
    return [found.get(name) for name in sources]


def gradients(
    targets: Any, inputs: Any, target_gradients: None = None, no_grad_set: Any = None
) -> list[Tensor | None]:
    """None for an input that has `stop_gradient`, or that the targets do not depend on."""
    refuse_arguments("gradients", target_gradients=target_gradients)
    program = _program_of(targets[0] if isinstance(targets, list | tuple) else targets)
    return _append(program, names_of(targets), names_of(inputs), no_grad_set)


def append_backward(
    loss: Tensor, parameter_list: Any = None, no_grad_set: Any = None
) -> list[tuple[Tensor, Tensor]]:
    program = _program_of(loss)
    names = names_of(program.all_parameters() if parameter_list is None else list(parameter_list))
    found = zip(names, _append(program, [loss.name], names, no_grad_set), strict=True)
    return [(program.var(name), gradient) for name, gradient in found if gradient is not None]
