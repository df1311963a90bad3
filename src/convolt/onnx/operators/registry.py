"""The table of translators, and what they share.

A translator checks its attributes first, so that a wrong one is refused at load. Then it may ask
for any size or value: if that is not known yet, it is called again when a plan is made.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx

from convolt.arrays import DType
from convolt.errors import ShapeError
from convolt.onnx.reader import Node
from convolt.ops.deferred import deferred
from convolt.ops.tensor import MOST_AXES, Tensor

# Before this, operators broadcast by other rules. Those that it left unchanged work in any opset.
OLDEST_OPSET = 7

_Function = TypeVar("_Function", bound=Callable[..., Tensor | Sequence[Tensor]])

# An input's value, or the attribute that it was in older opsets.
Numbers = Tensor | Sequence[Any]


class _Translator(NamedTuple):
    function: Callable[..., Tensor | Sequence[Tensor]]
    signature: inspect.Signature
    dtypes: Sequence[int | DType]


TRANSLATORS: dict[str, _Translator] = {}


def translates(*names: str, dtypes: Sequence[int | DType] = ()) -> Callable[[_Function], _Function]:
    """The keywords `opset` and `outputs` get the model's opset and the node's number of outputs.

    `dtypes` has each output's, or the number of the input that it shares it with. The default is 0.
    """

    def register(function: _Function) -> _Function:
        translator = _Translator(function, inspect.signature(function), dtypes)
        TRANSLATORS.update(dict.fromkeys(names, translator))
        return function

    return register


def translate(node: Node, inputs: Mapping[str, Tensor], opset: int) -> Sequence[Tensor]:
    function, signature, dtypes = TRANSLATORS[node.operator]
    _check_against_schema(node, opset)
    if unknown := [name for name in node.attributes if name not in signature.parameters]:
        raise ValueError(f"attribute {unknown[0]!r} is not supported")
    context = {"opset": opset, "outputs": len(node.outputs)}
    keywords = node.attributes | {
        key: context[key] for key in context.keys() & signature.parameters
    }
    names, positions = list(inputs), node.inputs

    def build(*tensors: Tensor) -> Sequence[Tensor]:
        given = dict(zip(names, tensors, strict=True))
        results = function(*map(given.get, positions), **keywords)
        return [results] if isinstance(results, Tensor) else results

    if not inputs:
        return build()
    kinds = [*dtypes, *[0] * (len(node.outputs) - len(dtypes))]
    types = [(inputs[positions[k]].dtype if isinstance(k, int) else k, None) for k in kinds]
    return deferred(build, list(inputs.values()), types)


def _check_against_schema(node: Node, opset: int) -> None:
    try:
        schema: Any = onnx.defs.get_schema(node.operator, opset)
    except onnx.defs.SchemaError:
        raise ValueError(f"opset {opset} has no such operator") from None
    if opset < OLDEST_OPSET:
        later = onnx.defs.get_schema(node.operator, OLDEST_OPSET)
        if later.since_version != schema.since_version:
            raise ValueError(
                f"in opset {opset} it is not supported; expected {OLDEST_OPSET} or later"
            )
    for kind, count, least, most in (
        ("inputs", len(node.inputs), schema.min_input, schema.max_input),
        ("outputs", len(node.outputs), schema.min_output, schema.max_output),
    ):
        if not least <= count <= most:
            bound = f"at least {least}" if count < least else f"at most {most}"
            raise ValueError(f"it has {count} {kind}, expected {bound}")
    formal = schema.inputs
    for index, name in enumerate(node.inputs):
        parameter = formal[min(index, len(formal) - 1)]
        # Exporters leave out what the oldest Resize requires, and runtimes accept that.
        if (
            not name
            and parameter.option.name != "Optional"
            and parameter.name not in ("roi", "scales")
        ):
            raise ValueError(f"its input {parameter.name!r} is missing")
    known = schema.attributes
    for name, code in node.attribute_types.items():
        if name not in known:
            raise ValueError(f"in opset {opset} it has no attribute {name!r}")
        if code != known[name].type.value:
            raise ValueError(f"attribute {name!r} is not of type {known[name].type.name.lower()}")
    for name, attribute in known.items():
        if attribute.required and name not in node.attributes:
            raise ValueError(f"attribute {name!r} is missing")


def integers(name: str, values: Numbers, most: int = 2 * MOST_AXES) -> list[int]:
    array = values.known() if isinstance(values, Tensor) else np.array(values, np.int64)
    if array.dtype.kind not in "iu" or array.ndim > 1 or array.size > most:
        raise ShapeError(
            f"{name} is {array.dtype} of shape {array.shape}, expected at most {most} integers"
        )
    return [int(value) for value in array.flat]


def number(name: str, value: Tensor) -> Any:
    if value.known().size != 1:
        raise ShapeError(f"{name} has shape {value.shape}, expected one number")
    return value.known().item()
