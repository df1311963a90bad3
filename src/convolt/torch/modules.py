"""Switches a model's layers to convolt, and back."""

import warnings
from typing import TypeVar

import torch
from torch import nn

from convolt.arguments import one_of
from convolt.ir.precision import request
from convolt.torch import running, scope
from convolt.torch.finding import SERVED, convolutions_of
from convolt.torch.routing import ALGORITHMS

_Model = TypeVar("_Model", bound=nn.Module)
# The warning names this many layers, to stay within a few lines.
_MAX_NAMED = 5


def accelerate(model: _Model, algorithm: str = "auto", precision: str = "highest") -> _Model:
    """Switches the model's convolutions to convolt, in place.

    These are its `Conv1d`, `Conv2d` and `Conv3d` layers and the transposed ones, their subclasses,
    and the layers that call those functions themselves. Classes, parameters, hooks and the
    `state_dict` stay as they are. One `UserWarning` names the layers whose convolutions remain
    PyTorch's.

    Args:
        model: Any module.
        algorithm: "auto", or "triton" to run CUDA tensors on convolt's kernels.
        precision: "high" lets float32 layers on the CPU run on 16-bit integers where that is
            faster, which takes `eval` mode. Gradients stay in float32.

    Returns:
        The model itself.

    Raises:
        TypeError: If the model is not a module.
        ValueError: If the algorithm or the precision is unknown.
    """
    _check_model(model)
    requested = request(one_of("algorithm", algorithm, ALGORITHMS), precision)
    remaining = []
    for name, layer in model.named_modules():
        called = convolutions_of(layer)
        reasons = called - SERVED
        if called & SERVED:
            scope.mark(layer, requested)
            reasons |= _unserved_dtypes(layer)
        if reasons:
            remaining.append(f"{name or type(layer).__name__} ({', '.join(sorted(reasons))})")
    if remaining:
        listed = ", ".join(remaining[:_MAX_NAMED])
        if len(remaining) > _MAX_NAMED:
            listed += f" and {len(remaining) - _MAX_NAMED} more"
        warnings.warn(
            f"convolt leaves these layers' convolutions to PyTorch: {listed}", stacklevel=2
        )
    return model


def restore(model: _Model) -> _Model:
    """Undoes `accelerate` in place, and frees the packed weights.

    Args:
        model: Any module: a whole accelerated model, or a part of one.

    Returns:
        The model itself, which no longer needs convolt, even when it is pickled.

    Raises:
        TypeError: If the model is not a module.
    """
    _check_model(model)
    for layer in model.modules():
        scope.unmark(layer)
    for parameter in model.parameters():
        if type(parameter) is nn.Parameter and parameter.layout == torch.strided:
            running.forget(parameter)
    return model


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, expected a torch.nn.Module")


def _unserved_dtypes(layer: nn.Module) -> set[str]:
    dtypes = {parameter.dtype for parameter in layer.parameters(recurse=False)}
    return {str(dtype) for dtype in dtypes if dtype not in running.DTYPES}


def _blank(kind: type[_Model]) -> _Model:
    """Starts a layer from a pickle of convolt 0.1, whose state then gives the algorithm."""
    layer = object.__new__(kind)
    scope.mark(layer, "auto")
    return layer
