"""Sends the convolutions of a marked layer to convolt, for the length of each of its calls.

Tools read a layer's class, `forward` and hooks, and copy its attributes to other layers. So the
mark is plain data that names no layer, and what acts on it sits where no tool looks: in
`_call_impl`, the method between `__call__` and the hooks.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch.overrides import _get_current_function_mode, _pop_mode_temporarily

from convolt.torch.functional import try_conv, try_conv_transpose
from convolt.torch.routing import OwnMode, is_recording

# Pickled models hold both attributes.
_ALGORITHM = "convolt_algorithm"
_INSTALLER = "_convolt_installer"

_aten = torch.ops.aten
# Each with its number of spatial axes. A module from torch.export calls those of aten.
_REPLACEMENTS: dict[object, tuple[Callable[..., Tensor | None], int]] = {
    torch.conv1d: (try_conv, 1),
    torch.conv2d: (try_conv, 2),
    torch.conv3d: (try_conv, 3),
    torch.conv_transpose1d: (try_conv_transpose, 1),
    torch.conv_transpose2d: (try_conv_transpose, 2),
    torch.conv_transpose3d: (try_conv_transpose, 3),
    _aten.conv1d.default: (try_conv, 1),
    _aten.conv1d.padding: (try_conv, 1),
    _aten.conv2d.default: (try_conv, 2),
    _aten.conv2d.padding: (try_conv, 2),
    _aten.conv3d.default: (try_conv, 3),
    _aten.conv3d.padding: (try_conv, 3),
    _aten.conv_transpose1d.default: (try_conv_transpose, 1),
    _aten.conv_transpose2d.input: (try_conv_transpose, 2),
    _aten.conv_transpose3d.input: (try_conv_transpose, 3),
}


def mark(layer: nn.Module, algorithm: str) -> None:
    """Accelerates the convolutions that the layer calls."""
    vars(layer).update({_ALGORITHM: algorithm, _INSTALLER: _Installer(_family_of(layer))})


def unmark(layer: nn.Module) -> None:
    """Undoes `mark`, if the layer has one."""
    vars(layer).pop(_ALGORITHM, None)
    vars(layer).pop(_INSTALLER, None)


def _family_of(layer: nn.Module) -> type:
    """The layer's most basic class below `Module` that pickle can name.

    It stays a base when a lazy or a parametrized layer changes its class.
    """
    for kind in reversed(type(layer).__mro__):
        is_below_module = issubclass(kind, nn.Module) and kind is not nn.Module
        if is_below_module and "<locals>" not in kind.__qualname__:
            return kind
    return type(layer)


class _Installer:
    """Makes a family of layers heed the mark, here and in any process that unpickles this."""

    def __init__(self, family: Any) -> None:
        self._family = family
        own = vars(family).get("_call_impl")
        if getattr(own, "__module__", None) != __name__:
            # torch.compile checks that an attribute stays None, but not that one stays absent.
            setattr(family, _ALGORITHM, None)
            family._call_impl = _heeding_marks(own)
            # What torch.compile made until now does not check for marks.
            torch._dynamo.reset_code_caches()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Installer, (self._family,)


def _heeding_marks(own: Callable[..., Any] | None) -> Callable[..., Any]:
    """A `_call_impl` for a family, which wraps the family's own or else the inherited one."""

    def _call_impl(layer: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(_get_current_function_mode(), _Scope):  # type: ignore[no-untyped-call]
            # Inside another layer's call, only this layer's own mark counts.
            with _pop_mode_temporarily():
                return _call_impl(layer, *args, **kwargs)
        call = own or nn.Module._call_impl
        algorithm = getattr(layer, _ALGORITHM)
        if algorithm is None or is_recording():
            return call(layer, *args, **kwargs)
        with _Scope(algorithm, layer.training):
            return call(layer, *args, **kwargs)

    _compile_only_inline(_call_impl, callees=_FrameAction.DEFAULT)
    return _call_impl


def _compile_only_inline(function: Callable[..., Any], callees: _FrameAction) -> None:
    """Keeps torch.compile from starting a graph at the function, as with PyTorch's own layers.

    After a graph break it would otherwise compile the function once for each layer.
    """
    set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, callees))


class _Scope(OwnMode):
    """Sees every PyTorch function that its thread calls, and replaces the convolutions."""

    def __init__(self, algorithm: str, training: bool) -> None:
        self.algorithm = algorithm
        self.training = training

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _REPLACEMENTS:
            weight = args[1] if len(args) > 1 else kwargs.get("weight")
            # A weight that is computed for each call would never be seen again.
            keeps_weights = not self.training and isinstance(weight, nn.Parameter)
            replacement, rank = _REPLACEMENTS[func]
            y = replacement(rank, self.algorithm, keeps_weights, *args, **kwargs)
            if y is not None:
                return y
        return func(*args, **kwargs)


_compile_only_inline(_Scope.__torch_function__, callees=_FrameAction.SKIP)
