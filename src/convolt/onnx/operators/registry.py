"""The table of translators, and what they share.

A translator's signature says what a node may have: inputs by position, and attributes by name and
type. It checks its attributes first, so that a wrong one is refused at load. Then it may ask for
any size or value: if that is not known yet, it is called again when the graph is compiled.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from convolt.arrays import DType
from convolt.errors import ShapeError
from convolt.ir.node import MAX_AXES, Node
from convolt.lru import LruCache
from convolt.onnx.reader import OnnxNode

_Function = TypeVar("_Function", bound=Callable[..., Node | Sequence[Node]])

# An input's value, or the attribute that it was in older opsets.
Numbers = Node | Sequence[int]
_DTypeRule = int | DType | Callable[..., DType]


class _Translator(NamedTuple):
    function: Callable[..., Node | Sequence[Node]]
    dtypes: Sequence[_DTypeRule]
    is_layer: bool


_CONTEXT = "operator", "opset", "draws", "outputs"
TRANSLATORS: dict[str, _Translator] = {}
# Checking a node takes longer than translating it, and a model has only a few dozen forms.
_CHECKED_FORMS: LruCache[bool] = LruCache(1024)


def translates(
    *names: str, dtypes: Sequence[_DTypeRule] = (), is_layer: bool = False
) -> Callable[[_Function], _Function]:
    """The keywords `operator`, `opset` and `draws` get the node's, and `outputs` their number.

    `dtypes` has each output's, or the number of the input that it shares it with, or a function
    that finds it from the inputs and the attributes. The default is 0.
    """

    def register(function: _Function) -> _Function:
        TRANSLATORS.update(dict.fromkeys(names, _Translator(function, dtypes, is_layer)))
        return function

    return register


def translate(node: OnnxNode, inputs: Mapping[str, Node]) -> Sequence[Node]:
    """The node's results. It raises NotKnownError if they need a size or a value too early."""
    function = TRANSLATORS[node.operator].function
    parameters = _parameters(function)
    context = dict(
        zip(_CONTEXT, (node.operator, node.opset, node.draws, len(node.outputs)), strict=True)
    )
    tensors = list(map(inputs.get, node.inputs))
    takes_sequence = next(iter(parameters), "") == "sequence" or node.operator == "Identity"
    if any(x and x.dtype.hasobject for x in tensors[takes_sequence:]):
        raise TypeError("an input is a sequence, expected a tensor")
    attribute_types = tuple([(name, _type_of(value)) for name, value in node.attributes.items()])
    form = function, tuple(map(bool, node.inputs)), bool(node.outputs), attribute_types
    if _CHECKED_FORMS.get(form) is None:
        _check(
            node, [one for name, one in parameters.items() if takes_attribute(node.operator, name)]
        )
        _CHECKED_FORMS.put(form, True)
    keywords = {key: context[key] for key in context.keys() & parameters} | node.attributes
    results = function(*tensors, **keywords)
    return [results] if isinstance(results, Node) else results


def result_dtypes(node: OnnxNode, inputs: Mapping[str, Node]) -> list[DType]:
    """What `translate` will give, once it can."""

    def dtype(rule: _DTypeRule) -> DType:
        if isinstance(rule, int):
            return inputs[node.inputs[rule]].dtype
        return (
            rule
            if isinstance(rule, np.dtype)
            else rule(*map(inputs.get, node.inputs), **node.attributes)
        )

    rules = TRANSLATORS[node.operator].dtypes
    return [dtype(rule) for rule in [*rules, *[0] * (len(node.outputs) - len(rules))]]


def takes_attribute(operator: str, name: str) -> bool:
    is_own_opset = (operator, name) == ("com.microsoft.QLinearSoftmax", "opset")
    return is_own_opset or (
        name in _parameters(TRANSLATORS[operator].function) and name not in _CONTEXT
    )


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    return inspect.signature(function).parameters


def _check(node: OnnxNode, parameters: Sequence[Parameter]) -> None:
    slots = [one for one in parameters if one.kind is not one.KEYWORD_ONLY]
    if slots and slots[-1].kind is Parameter.VAR_POSITIONAL:
        slots += slots[-1:] * (len(node.inputs) - len(slots))
    if len(node.inputs) > len(slots):
        raise ValueError(f"it has {len(node.inputs)} inputs, expected at most {len(slots)}")
    for slot, name in zip(slots, node.inputs, strict=False):
        if not name and slot.default is not None:
            raise ValueError(f"its input {slot.name!r} is missing")
    others = {one.name: one for one in parameters if one not in slots[: len(node.inputs)]}
    for name, value in node.attributes.items():
        if name not in others:
            raise ValueError(f"attribute {name!r} is not supported")
        annotation, default = others[name].annotation, others[name].default
        if not _fits(value, type(default) if annotation is Parameter.empty else annotation):
            raise ValueError(f"attribute {name!r} has the wrong type")
    for name, one in others.items():
        if one.default is one.empty and name not in node.attributes:
            raise ValueError(f"its {'input' if one in slots else 'attribute'} {name!r} is missing")
    if not node.outputs:
        raise ValueError("it has no outputs")


def _type_of(value: object) -> object:
    """All items of a list have one type, since they come from one field."""
    return (type(value[0]),) if type(value) is tuple and value else type(value)


def _fits(value: object, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return any(_fits(value, one) for one in arguments)
    if origin is Sequence:
        return isinstance(value, tuple) and all(isinstance(item, arguments) for item in value)
    return isinstance(value, origin or annotation)


def integers(name: str, values: Numbers, most: int = 2 * MAX_AXES) -> list[int]:
    array = values.known() if isinstance(values, Node) else np.array(values, np.int64)
    if array.dtype.kind not in "iu" or array.ndim > 1 or array.size > most:
        raise ShapeError(
            f"{name} is {array.dtype} of shape {array.shape}, expected at most {most} integers"
        )
    return list(map(int, array.ravel().tolist()))


def number(name: str, value: Node) -> Any:
    if value.known().size != 1:
        raise ShapeError(f"{name} has shape {value.shape}, expected one number")
    return value.known().item()
