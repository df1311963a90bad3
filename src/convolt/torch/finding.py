"""Finds the convolutions that a layer calls itself, without running it."""

import contextlib
import functools
import inspect
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import nn
from torch.ao.nn.quantized.modules.conv import _ConvNd as QuantizedConv

SERVED = frozenset(f"{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in (1, 2, 3))
_FUNCTIONS = SERVED | {"convolution"}
_CLASSES: dict[type, str] = {
    nn.Conv1d: "conv1d",
    nn.Conv2d: "conv2d",
    nn.Conv3d: "conv3d",
    nn.ConvTranspose1d: "conv_transpose1d",
    nn.ConvTranspose2d: "conv_transpose2d",
    nn.ConvTranspose3d: "conv_transpose3d",
    QuantizedConv: "quantized",
}


def convolutions_of(layer: nn.Module) -> set[str]:
    """The names of the functions, such as "conv2d", or else "quantized" or "TorchScript".

    What happens inside a call of one of the layer's children is left out.
    """
    for kind, name in _CLASSES.items():
        if isinstance(layer, kind):
            return {name}
    if isinstance(layer, torch.jit.ScriptModule):
        return _in_torchscript(map(layer._c._get_method, layer._c._method_names()))
    return _reached_from_forward(layer)


def _in_torchscript(functions: Iterable[Any]) -> set[str]:
    graphs = "".join(str(function.graph) for function in functions)
    return {"TorchScript"} if re.search(r"aten::_?conv(\dd|_transpose|olution)", graphs) else set()


def _reached_from_forward(layer: nn.Module) -> set[str]:
    """Follows the names in `forward` through the layer's methods and through helper functions."""
    found: set[str] = set()
    pending: list[Any] = [layer.forward]
    seen: set[FunctionType] = set()
    while pending:
        value = _unwrapped(pending.pop())
        if inspect.isbuiltin(value):
            found |= {value.__name__} & _FUNCTIONS
        elif isinstance(value, torch.jit.ScriptFunction):
            found |= _in_torchscript([value])
        elif isinstance(value, FunctionType) and value not in seen and not _is_pytorchs(value):
            seen.add(value)
            names = set(_names_in(value.__code__))
            # A child or an attribute may well be called "conv2d".
            found |= (names & _FUNCTIONS) - layer._modules.keys() - vars(layer).keys()
            if names & {"forward", "_conv_forward"}:
                # These methods of a child run outside the child's own scope.
                for name, child in layer.named_children():
                    if name in names and isinstance(child, nn.modules.conv._ConvNd):
                        found |= convolutions_of(child)
            pending += _values_named(names, value, layer)
    return found


def _unwrapped(value: Any) -> Any:
    """The function behind a method, a partial application or an autograd function."""
    if isinstance(value, functools.partial):
        return _unwrapped(value.func)
    if isinstance(value, type) and issubclass(value, torch.autograd.Function):
        return value.forward
    if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        value = value.__func__
    return inspect.unwrap(value) if isinstance(value, FunctionType) else value


def _is_pytorchs(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("torch.")


def _names_in(code: CodeType) -> Iterator[str]:
    """Those of the globals and attributes, and the strings that `getattr` might be given."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):
            yield constant


def _values_named(names: set[str], function: FunctionType, layer: nn.Module) -> list[Any]:
    """All that the function might mean by the names, and what it has captured."""
    values = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the variable is not yet assigned
            values.append(cell.cell_contents)
    namespaces = [function.__globals__, vars(layer), *map(vars, type(layer).__mro__)]
    modules: set[ModuleType] = set()
    while namespaces:
        namespace = namespaces.pop()
        for value in [namespace[name] for name in names if name in namespace]:
            values.append(value)
            if isinstance(value, ModuleType) and value not in modules:
                modules.add(value)
                namespaces.append(vars(value))
    return values
