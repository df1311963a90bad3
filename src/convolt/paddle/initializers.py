"""First values for parameters, under Paddle 2's names and under fluid's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array, Shape
from convolt.ir.ops.distributions import truncated_normal
from convolt.paddle.modes import process_state
from convolt.paddle.programs import VarDesc, default_startup_program
from convolt.paddle.tensors import Tensor
from convolt.train import initializers

Generator = np.random.Generator


class Initializer:
    seed = 0
    """Zero leaves it to the program's seed, or else to `paddle.seed`."""

    def __call__(self, var: Tensor, block: object = None) -> None:
        if var.program is None:
            var.array = self.values(var)
        else:
            default_startup_program().initializers[var.name] = var, self

    def values(self, variable: VarDesc, seeds: Sequence[int] | None = None) -> Array:
        seed = self.seed or seeds
        generator = np.random.default_rng(seed) if seed else process_state.generator
        return np.array(self.draw(generator, tuple(variable.shape)), variable.dtype)

    def draw(self, generator: Generator, shape: Shape) -> Any:
        raise NotImplementedError


@dataclass
class Constant(Initializer):
    value: float = 0.0
    force_cpu: bool = False

    def draw(self, generator: Generator, shape: Shape) -> Any:
        return np.full(shape, self.value)


class Assign(Initializer):
    def __init__(self, value: Any, name: str | None = None) -> None:
        self._value = np.array(value)

    def draw(self, generator: Generator, shape: Shape) -> Any:
        return self._value.reshape(shape)


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    seed: int = 0

    def draw(self, generator: Generator, shape: Shape) -> Any:
        return generator.uniform(self.low, self.high, shape)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0

    def draw(self, generator: Generator, shape: Shape) -> Any:
        return generator.normal(self.mean, self.std, shape)


@dataclass
class TruncatedNormal(Normal):
    a: float = -2.0
    b: float = 2.0

    def draw(self, generator: Generator, shape: Shape) -> Any:
        low, high = ((bound - self.mean) / self.std for bound in (self.a, self.b))
        return truncated_normal(generator, shape, low, high, np.dtype(float)) * self.std + self.mean


class FluidNormal(Normal):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self.mean, self.std, self.seed = loc, scale, seed


class FluidTruncatedNormal(FluidNormal):
    """A normal distribution that ends at two deviations."""

    def draw(self, generator: Generator, shape: Shape) -> Any:
        return initializers.draw(generator, shape, "truncated_normal", self.std) + self.mean


@dataclass
class Xavier(Initializer):
    uniform: bool = True
    fan_in: float | None = None
    fan_out: float | None = None
    seed: int = 0
    gain: float = 1.0
    fan_mode: ClassVar[str] = "fan_avg"

    def draw(self, generator: Generator, shape: Shape) -> Any:
        # A matrix is (inputs, outputs), but a filter is (outputs, inputs, ...).
        input_axis, output_axis = (1, 0) if len(shape) > 2 else (0, 1)
        fan_in, fan_out = initializers.fans(shape, input_axis=input_axis, output_axis=output_axis)
        distribution = "uniform" if self.uniform else "normal"
        spread = initializers.variance_scaling(
            initializers.Fans(self.fan_in or fan_in, self.fan_out or fan_out),
            scale=self.gain**2,
            mode=self.fan_mode,
            distribution=distribution,
        )
        return initializers.draw(generator, shape, distribution, spread)


class MSRA(Xavier):
    fan_mode = "fan_in"

    def __init__(self, uniform: bool = True, fan_in: float | None = None, seed: int = 0) -> None:
        super().__init__(uniform, fan_in, None, seed, math.sqrt(2))


class XavierUniform(Xavier):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0
    ) -> None:
        super().__init__(self.uniform, fan_in, fan_out, 0, gain)


class XavierNormal(XavierUniform):
    uniform = False


class KaimingUniform(MSRA):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu"
    ) -> None:
        super().__init__(self.uniform, fan_in)
        if one_of("nonlinearity", nonlinearity, ("relu", "leaky_relu")) == "leaky_relu":
            self.gain /= math.hypot(1, negative_slope)


class KaimingNormal(KaimingUniform):
    uniform = False
