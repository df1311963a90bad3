"""First values for variables. An initializer is called with a shape, and gives a tensor."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from convolt.arguments import one_of, whole_numbers
from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import creation, sampling
from convolt.tf1.dtypes import float32
from convolt.tf1.tensors import Tensor

__all__ = [
    "Initializer", "constant", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform",
    "lecun_normal", "lecun_uniform", "ones", "random_normal", "random_uniform", "truncated_normal",
    "variance_scaling", "zeros",
]  # fmt: skip

# Of a unit normal distribution that is cut off at two deviations.
TRUNCATED_DEVIATION = 0.87962566103423978


def call(initializer: Callable[..., Any], shape: object, dtype: object) -> Any:
    """Users' own functions may or may not take `partition_info`."""
    takes_parts = "partition_info" in inspect.signature(initializer).parameters
    return initializer(shape, dtype=dtype, **{"partition_info": None} if takes_parts else {})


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
        one_of("mode", self.mode, ("fan_in", "fan_out", "fan_avg"))
        kinds = "truncated_normal", "normal", "untruncated_normal", "uniform"
        one_of("distribution", self.distribution.lower(), kinds)

    def _make(self, shape: Any, dtype: object) -> Tensor:
        sizes = whole_numbers("shape", shape) or (1,)
        *taps, inputs, outputs = sizes if len(sizes) > 1 else sizes * 2
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(1, fan * math.prod(taps)))
        if self.distribution.lower() == "uniform":
            limit = deviation * math.sqrt(3)
            return sampling.random_uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution.lower() == "untruncated_normal":
            return sampling.random_normal(shape, 0, deviation, dtype, self.seed)
        return sampling.truncated_normal(
            shape, 0, deviation / TRUNCATED_DEVIATION, dtype, self.seed
        )


def _preset(scale: float, mode: str, distribution: str) -> type[variance_scaling]:
    class Preset(variance_scaling):
        def __init__(self, seed: int | None = None, dtype: object = float32) -> None:
            super().__init__(scale, mode, distribution, seed, dtype)

    return Preset


glorot_uniform, glorot_normal = _preset(1, "fan_avg", "uniform"), _preset(1, "fan_avg", "normal")
he_uniform, he_normal = _preset(2, "fan_in", "uniform"), _preset(2, "fan_in", "normal")
lecun_uniform, lecun_normal = _preset(1, "fan_in", "uniform"), _preset(1, "fan_in", "normal")

__getattr__ = refuse_other_names(__name__)
