"""`Layer`, which finds its parameters and sublayers among its attributes, and lists of layers."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from convolt.errors import ShapeError
from convolt.paddle.parameters import parameter
from convolt.paddle.tensors import Tensor
from convolt.paddle.unique_names import generate
from convolt.train.restoring import first_mismatch

__all__ = ["Layer", "LayerList", "Sequential"]


class Layer:
    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        self._full_name, self._dtype = generate(name_scope or words.lower()), dtype
        self.training = True

    def forward(self, *inputs: Any, **named: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        return self.forward(*inputs, **named)

    def full_name(self) -> str:
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:
        if attr is False:
            return None
        dtype = dtype or self._dtype
        return parameter(self._full_name, attr, shape, dtype, default_initializer, is_bias=is_bias)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        setattr(self, name, sublayer)
        return sublayer

    def add_parameter(self, name: str, parameter: Any) -> Any:
        return self.add_sublayer(name, parameter)

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        return ((name, one) for name, one in vars(self).items() if isinstance(one, Layer))

    def children(self) -> Iterator["Layer"]:
        return (layer for _, layer in self.named_children())

    def _descendants(self, prefix: str = "") -> Iterator[tuple[str, "Layer"]]:
        yield prefix, self
        for name, child in self.named_children():
            yield from child._descendants(f"{prefix}{name}.")

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        layers = list(dict.fromkeys(layer for _, layer in self._descendants()))
        return layers if include_self else layers[1:]

    def state_dict(self) -> dict[str, Tensor]:
        return {
            prefix + name: member
            for prefix, layer in self._descendants()
            for name, member in vars(layer).items()
            if isinstance(member, Tensor) and member.is_parameter
        }

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Yields each parameter with its name. A shared one comes once."""
        first: dict[int, tuple[str, Tensor]] = {}
        for name, x in self.state_dict().items():
            first.setdefault(id(x), (name, x))
        return iter(first.values())

    def parameters(self) -> list[Tensor]:
        return [x for _, x in self.named_parameters()]

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Sets the parameters. Returns the missing names, and those that are left over."""
        own = self.state_dict()
        shared = [name for name in own if name in state_dict]
        offered = {name: np.asarray(state_dict[name]) for name in shared}
        if mismatch := first_mismatch(offered, own, allow_missing=True, allow_cast=True):
            name = mismatch.name
            raise ShapeError(
                f"{name} has shape {own[name].sizes}, but the value {offered[name].shape}"
            )
        for name in shared:
            own[name].set_value(offered[name])
        missing = [name for name in own if name not in state_dict]
        if missing:
            warnings.warn(f"the state has no {', '.join(missing)}", stacklevel=2)
        return missing, [name for name in state_dict if name not in own]

    set_dict = load_dict = set_state_dict

    def train(self) -> Self:
        return self._set_training(True)

    def eval(self) -> Self:
        return self._set_training(False)

    def _set_training(self, training: bool) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = training
        return self

    def clear_gradients(self) -> None:
        for x in self.parameters():
            x.clear_grad()


class LayerList(Layer):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def append(self, sublayer: Layer) -> Self:
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for layer in sublayers:
            self.append(layer)
        return self

    def __iter__(self) -> Iterator[Layer]:
        return self.children()

    def __len__(self) -> int:
        return len(list(self.children()))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return dict(self.named_children())[key]
        found = list(self.children())[key]
        return self._of(found) if isinstance(key, slice) else found

    def _of(self, layers: list[Layer]) -> "LayerList":
        return LayerList(layers)


class Sequential(LayerList):
    def __init__(self, *layers: Layer | tuple[str, Layer]) -> None:
        super().__init__()
        for item in layers:
            if isinstance(item, Layer):
                self.append(item)
            else:
                self.add_sublayer(*item)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input

    def _of(self, layers: list[Layer]) -> LayerList:
        return Sequential(*layers)
