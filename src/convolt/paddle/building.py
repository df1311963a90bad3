"""How every function here applies a primitive: at once, or by adding it to a program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Array, DType, real_array
from convolt.compat.refusals import refuse_arguments
from convolt.ir.shapes import Sizes
from convolt.paddle import eager
from convolt.paddle.modes import generate, process
from convolt.paddle.primitives import Call
from convolt.paddle.programs import KEY, Instruction, Program, default_main_program
from convolt.paddle.tensors import Tensor


def apply(kind: str, /, *inputs: Any, name: str | None = None, **settings: Any) -> Tensor:
    return apply_all(Call.of(kind, settings), inputs, name)[0]


def apply_all(
    call: Call, inputs: Sequence[Any], name: str | None = None, into: Sequence[Tensor | None] = ()
) -> list[Tensor]:
    """The first results go `into` tensors that exist, where those are not None."""
    for x in inputs:
        if not isinstance(x, Tensor):
            raise TypeError(f"{call.kind}: an input is a {type(x).__name__}, expected a tensor")
    if any(x.program for x in inputs) or (not inputs and process.is_static):
        return _append(call, inputs, name, into)
    results = eager.run(call, inputs)
    for target, result in zip(into, results, strict=False):
        if target is not None:
            target.array = result.array
    return results


def _append(
    call: Call, inputs: Sequence[Tensor], name: str | None, into: Sequence[Tensor | None]
) -> list[Tensor]:
    program = default_main_program()
    inputs = [_member(program, x) for x in inputs]
    types = call.infer([(x.dtype, x.sizes) for x in inputs])
    prefix = name or generate(dict(call.settings).get("function", call.kind))
    results = []
    for (dtype, sizes), target in zip(types, [*into, *[None] * len(types)], strict=False):
        if target is None:
            target = declare(program, generate(f"{prefix}.tmp"), dtype, sizes or ())
            target.stop_gradient = dtype.kind != "f" or not inputs
        results.append(target)
    names = (tuple(x.name for x in tensors) for tensors in (inputs, results))
    program.instructions.append(Instruction(call, next(names), next(names), program.adds_training))
    return results


def _member(program: Program, x: Tensor) -> Tensor:
    if x.program is None:
        return constant(x.values(), static=True)
    if x.name in program.vars:
        return program.vars[x.name]
    if not x.persistable:
        raise ValueError(f"{x.name} belongs to another program; use program_guard to add to that")
    shared = declare(program, x.name, x.dtype, x.sizes)
    vars(shared).update(vars(x), program=program)
    return shared


def declare(program: Program, name: str, dtype: DType, sizes: Sizes) -> Tensor:
    variable = program.vars[name] = Tensor(dtype, sizes, name)
    variable.program = program
    return variable


def constant(array: Array, *, static: bool) -> Tensor:
    if not static:
        return Tensor.holding(array)
    call = Call.of("full", {"values": array, "shape": array.shape, "dtype": array.dtype.name})
    return _append(call, [], None, ())[0]


def as_array(data: Any, dtype: Any = None) -> Array:
    """A copy. Python's floats become float32."""
    array = real_array("the data", data)
    if dtype is None and not isinstance(data, np.ndarray | np.generic | Tensor):
        dtype = np.float32 if array.dtype.kind == "f" else None
    return array.astype(np.dtype(dtype or array.dtype).newbyteorder("="))


def operands(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """A number takes the dtype of the tensor beside it, if that can hold it."""
    like = x if isinstance(x, Tensor) else y
    if not isinstance(like, Tensor):
        raise TypeError(f"neither {x!r:.40} nor {y!r:.40} is a tensor")

    def converted(value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        fits = np.isscalar(value) and np.can_cast(np.asarray(value).dtype, like.dtype, "same_kind")
        return Tensor.holding(as_array(value, like.dtype if fits else None))

    return converted(x), converted(y)


def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Tensor:
    """An input of the program. A size of None or -1 is free."""
    refuse_arguments("data", lod_level=lod_level or None)
    if not isinstance(name, str) or not isinstance(shape, list | tuple):
        raise TypeError(f"name is {name!r} and shape is {shape!r}, expected a string and a list")
    sizes = (
        None if size in (None, -1) else whole_number("a size", size, minimum=0) for size in shape
    )
    variable = declare(default_main_program(), name, np.dtype(dtype or "float32"), tuple(sizes))
    variable.is_data = variable.checks_feed = True
    return variable


def random_key(beside: Tensor) -> tuple[Tensor, int]:
    """Whole numbers that are new on each run, and a number that tells apart a run's draws."""
    if beside.program is None:
        return Tensor.holding(process.generator.integers(2**63, size=2)), 0
    program = default_main_program()
    return declare(program, KEY, np.dtype(np.int64), (2,)), len(program.instructions)
