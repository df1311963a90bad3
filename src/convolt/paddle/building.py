"""How a function applies a primitive: at once in eager mode, or as an operator of a program."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arrays import Array, real_array
from convolt.paddle import eager, unique_names
from convolt.paddle.eager import AnyTensor, TensorBase
from convolt.paddle.modes import process_state
from convolt.paddle.primitives import Call
from convolt.paddle.programs import RANDOM_KEY, Operator, Program, VarDesc, default_main_program

Name = str | None
"""What the names of a call's results start with, in a program."""


def apply(kind: str, /, *inputs: AnyTensor, name: Name = None, **settings: Any) -> AnyTensor:
    """Applies the primitive of this kind, and returns its first result."""
    return apply_call(Call.of(kind, settings), inputs, name)[0]


def apply_call(
    call: Call,
    inputs: Sequence[AnyTensor],
    name: Name = None,
    into: Sequence[AnyTensor | None] = (),
) -> list[AnyTensor]:
    """Applies a call: in the default program if an input is a variable, and otherwise at once.

    Args:
        call: The primitive and its settings.
        inputs: At least one tensor.
        name: What the names of new variables start with.
        into: For each of the first results, a tensor that takes it as its new value, or None.

    Returns:
        All results of the primitive.
    """
    if not inputs:
        raise ValueError(f"{call.kind}: there is no input")
    for x in inputs:
        if not isinstance(x, TensorBase):
            raise TypeError(f"{call.kind}: an input is a {type(x).__name__}, expected a tensor")
    tensor_class = type(inputs[0])
    if any(x.program for x in inputs):
        return _append_operator(call, inputs, tensor_class, name, into)
    results = eager.run(call, inputs, tensor_class)
    for target, result in zip(into, results, strict=False):
        if target is not None:
            target.array = result.array
    return results


def create(call: Call, tensor_class: type[AnyTensor], name: Name = None) -> AnyTensor:
    """Applies a call that has no inputs, in whichever mode is on."""
    if process_state.is_static:
        return _append_operator(call, [], tensor_class, name)[0]
    return eager.run(call, [], tensor_class)[0]


def constant_variable(array: Array, tensor_class: type[AnyTensor]) -> AnyTensor:
    """Adds a variable with these values to the default program."""
    call = Call.of("full", {"values": array, "shape": array.shape, "dtype": array.dtype.name})
    return _append_operator(call, [], tensor_class)[0]


def _append_operator(
    call: Call,
    inputs: Sequence[TensorBase],
    tensor_class: type[AnyTensor],
    name: Name = None,
    into: Sequence[AnyTensor | None] = (),
) -> list[AnyTensor]:
    program = default_main_program()
    variables = [_variable_in(program, x) for x in inputs]
    types = call.infer([(x.dtype, x.sizes) for x in variables])
    prefix = name or unique_names.generate(dict(call.settings).get("function", call.kind))
    results = []
    for index, (dtype, sizes) in enumerate(types):
        result = into[index] if index < len(into) else None
        if result is None:
            result_name = unique_names.generate(f"{prefix}.tmp")
            result = program.declare(tensor_class(dtype, sizes, result_name))
            result.stop_gradient = dtype.kind != "f" or not inputs
        results.append(result)
    input_names = tuple(x.name for x in variables)
    output_names = tuple(y.name for y in results)
    program.operators.append(Operator(call, input_names, output_names, program.adds_training))
    return results


def _variable_in(program: Program, x: TensorBase) -> VarDesc:
    """Returns the program's own variable for a tensor, which it adds if need be."""
    if x.program is None:
        return constant_variable(x.values(), type(x))
    if x.name in program.vars:
        return program.vars[x.name]
    if not x.persistable:
        raise ValueError(f"{x.name} belongs to another program; use program_guard to add to that")
    return program.declare(copy.copy(x))


def as_array(data: Any, dtype: Any = None) -> Array:
    """Copies data into an array of native byte order. Python's floats become float32."""
    array = real_array("the data", data)
    has_own_dtype = isinstance(data, np.ndarray | np.generic | TensorBase)
    if dtype is None and not has_own_dtype and array.dtype.kind == "f":
        dtype = np.float32
    return array.astype(np.dtype(dtype or array.dtype).newbyteorder("="))


def operands(x: AnyTensor | float, y: AnyTensor | float) -> tuple[AnyTensor, AnyTensor]:
    """Makes tensors of both operands, of which one may be a number or an array."""
    if isinstance(x, TensorBase):
        return x, y if isinstance(y, TensorBase) else _tensor_beside(x, y)
    if isinstance(y, TensorBase):
        return _tensor_beside(y, x), y
    raise TypeError(f"neither {x!r:.40} nor {y!r:.40} is a tensor")


def _tensor_beside(other: AnyTensor, value: Any) -> AnyTensor:
    """Converts an operand. A number takes the dtype of the other one, if that can hold it."""
    fits = np.isscalar(value) and np.can_cast(np.asarray(value).dtype, other.dtype, "same_kind")
    return other.holding(as_array(value, other.dtype if fits else None))


def random_key(x: AnyTensor) -> tuple[AnyTensor, int]:
    """Returns what a random primitive on `x` draws from.

    That is a key of whole numbers which are new on each run, and the number of a stream, which
    tells apart the draws within one run.
    """
    if x.program is None:
        return x.holding(new_key()), 0
    program = default_main_program()
    return declare_random_key(program, type(x)), len(program.operators)


def new_key() -> Array:
    """Draws a value for a random key from the generator that `paddle.seed` sets."""
    return process_state.generator.integers(2**63, size=2)


def declare_random_key(program: Program, tensor_class: type[AnyTensor]) -> AnyTensor:
    """Adds the variable that the executor feeds with a new key on each run."""
    return program.declare(tensor_class(np.dtype(np.int64), (2,), RANDOM_KEY))
