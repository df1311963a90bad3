"""First values for variables. An initializer is called with a shape, and gives a tensor."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from convolt.arguments import one_of, whole_numbers
from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import creation, sampling
from convolt.tf1.dtypes import float32
from convolt.tf1.tensors import Tensor
from convolt.train import initializers as shared

__all__ = [
    "Initializer", "constant", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform",
    "lecun_normal", "lecun_uniform", "ones", "random_normal", "random_uniform", "truncated_normal",
    "variance_scaling", "zeros",
]  # fmt: skip

# From TensorFlow's names, among which "normal" is a truncated one.
_DISTRIBUTIONS = {
    "truncated_normal": "truncated_normal",
    "normal": "truncated_normal",
    "untruncated_normal": "normal",
    "uniform": "uniform",
}


def call(initializer: Callable[..., Any], shape: object, dtype: object) -> Any:
    """Calls an initializer. Users' own functions may or may not take `partition_info`."""
    takes_parts = "partition_info" in inspect.signature(initializer).parameters
    if takes_parts:
        return initializer(shape, dtype=dtype, partition_info=None)
    return initializer(shape, dtype=dtype)


class Initializer:
    dtype: object

    def __call__(self, shape: Any, dtype: object = None, partition_info: None = None) -> Tensor:
        return self._make(shape, self.dtype if dtype is None else dtype)

    def _make(self, shape: Any, dtype: object) -> Tensor:
        raise NotImplementedError


@dataclass
class zeros(Initializer):
    dtype: object = float32

    def _make(self, shape: Any, dtype: object) -> Tensor:
        return creation.zeros(shape, dtype)


@dataclass
class ones(Initializer):
    dtype: object = float32

    def _make(self, shape: Any, dtype: object) -> Tensor:
        return creation.ones(shape, dtype)


@dataclass
class constant(Initializer):
    value: Any = 0
    dtype: object = float32
    verify_shape: bool = False

    def _make(self, shape: Any, dtype: object) -> Tensor:
        return creation.constant(self.value, dtype, shape, verify_shape=self.verify_shape)


@dataclass
class random_uniform(Initializer):
    minval: Any = 0
    maxval: Any = None
    seed: int | None = None
    dtype: object = float32

    def _make(self, shape: Any, dtype: object) -> Tensor:
        return sampling.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclass
class random_normal(Initializer):
    mean: Any = 0.0
    stddev: Any = 1.0
    seed: int | None = None
    dtype: object = float32

    def _make(self, shape: Any, dtype: object) -> Tensor:
        return sampling.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class truncated_normal(random_normal):
    def _make(self, shape: Any, dtype: object) -> Tensor:
        return sampling.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass
class variance_scaling(Initializer):
    """The variance is `scale` over the number of inputs, of outputs, or their mean."""

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None
    dtype: object = float32

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise ValueError(f"scale is {self.scale!r}, expected a number above 0")
        one_of("mode", self.mode, shared.FAN_MODES)
        one_of("distribution", self.distribution.lower(), _DISTRIBUTIONS)

    def _make(self, shape: Any, dtype: object) -> Tensor:
        fans = shared.fans(whole_numbers("shape", shape), input_axis=-2, output_axis=-1)
        distribution = _DISTRIBUTIONS[self.distribution.lower()]
        spread = shared.variance_scaling(
            fans, scale=self.scale, mode=self.mode, distribution=distribution
        )
        if distribution == "uniform":
            return sampling.random_uniform(shape, -spread, spread, dtype, self.seed)
        draw = sampling.random_normal if distribution == "normal" else sampling.truncated_normal
        return draw(shape, 0, spread, dtype, self.seed)


def _preset(scale: float, mode: str, distribution: str) -> type[variance_scaling]:
    class Preset(variance_scaling):
        def __init__(self, seed: int | None = None, dtype: object = float32) -> None:
            super().__init__(scale, mode, distribution, seed, dtype)

    return Preset


glorot_uniform, glorot_normal = _preset(1, "fan_avg", "uniform"), _preset(1, "fan_avg", "normal")
he_uniform, he_normal = _preset(2, "fan_in", "uniform"), _preset(2, "fan_in", "normal")
lecun_uniform, lecun_normal = _preset(1, "fan_in", "uniform"), _preset(1, "fan_in", "normal")

__getattr__ = refuse_other_names(__name__)
