"""Switches a model's layers over. Each gets a subclass that differs only in what it calls."""

import functools
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from convolt.arguments import one_of
from convolt.torch.functional import ALGORITHMS, conv2d, conv_transpose2d

_Model = TypeVar("_Model", bound=nn.Module)


def accelerate(model: _Model, algorithm: str = "auto") -> _Model:
    """Switches the model's `Conv2d` and `ConvTranspose2d` layers to convolt, and returns it.

    Parameters, hooks and the `state_dict` stay as they are. On a GPU, "auto" is cuDNN, and
    "triton" is convolt's own kernels.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, expected a torch.nn.Module")
    one_of("algorithm", algorithm, ALGORITHMS)
    for module in model.modules():
        if isinstance(module, tuple(_REPLACEMENTS)):
            vars(module)["convolt_algorithm"] = algorithm
        kind: Any = type(module)
        if parametrize.is_parametrized(module):  # PyTorch needs its own subclass to stay on top
            kind.__bases__ = (_accelerated(kind.__bases__[0]),)
        else:
            module.__class__ = _accelerated(kind)
    return model


def _conv_forward(self: nn.Conv2d, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    padding: Any = self.padding
    if self.padding_mode != "zeros":
        input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        padding = 0
    geometry = self.stride, padding, self.dilation, self.groups
    return conv2d(input, weight, bias, *geometry, **_settings(self, weight))


def _transposed_forward(
    self: nn.ConvTranspose2d, input: Tensor, output_size: list[int] | None = None
) -> Tensor:
    sizes: Any = self.stride, self.padding, self.kernel_size, 2, self.dilation
    extra = self._output_padding(input, output_size, *sizes)
    geometry: Any = *sizes[:2], extra, self.groups, self.dilation
    weight = self.weight
    return conv_transpose2d(input, weight, self.bias, *geometry, **_settings(self, weight))


def _settings(module: Any, weight: Tensor) -> dict[str, Any]:
    # A weight that is computed for each call would never be seen again.
    keeps = not module.training and isinstance(weight, nn.Parameter)
    return {"keeps_weights": keeps, "algorithm": module.convolt_algorithm}


_REPLACEMENTS: dict[type[nn.Module], tuple[str, Any]] = {
    nn.Conv2d: ("_conv_forward", _conv_forward),
    nn.ConvTranspose2d: ("forward", _transposed_forward),
}


@functools.cache
def _accelerated(kind: type[nn.Module]) -> type[nn.Module]:
    """The class itself if it is no such layer, or if it has its own form of the method."""
    for base, (name, method) in _REPLACEMENTS.items():
        if issubclass(kind, base) and getattr(kind, name) is getattr(base, name):
            members = {
                name: method,
                # The subclass has no name that pickle could find.
                "__reduce_ex__": lambda self, _: (_blank, (kind,), self.__getstate__()),
            }
            if later := getattr(kind, "cls_to_become", None):  # a lazy layer changes its class
                members["cls_to_become"] = _accelerated(later)
            return type(kind.__name__, (kind,), members)
    return kind


def _blank(kind: Any) -> nn.Module:
    """Pickled models name this function."""
    return object.__new__(_accelerated(kind))
