"""A loaded model, whatever file it came from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import one_of
from convolt.arrays import Array, DType
from convolt.conv.options import ALGORITHMS, GPU_ALGORITHMS
from convolt.errors import blamed_on
from convolt.graph.executor import Executor
from convolt.graph.passes import simplify
from convolt.ops.shapes import PartialShape, describe
from convolt.ops.tensor import Tensor
from convolt.steps.step import Summary

CPU_ALGORITHMS = tuple(name for name in ALGORITHMS if name not in GPU_ALGORITHMS)


class Port(NamedTuple):
    """An input or an output. None stands for a free size, or for a shape that is not known yet."""

    dtype: DType
    shape: PartialShape

    def __str__(self) -> str:
        return f"{self.dtype} {describe(self.shape)}"


class Outputs(tuple[Array, ...]):
    """A tuple whose items can also be looked up by name."""

    names: tuple[str, ...]

    def __new__(cls, arrays: Sequence[Array], names: Sequence[str] = ()) -> Self:
        outputs = super().__new__(cls, arrays)
        outputs.names = tuple(names)
        return outputs

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise KeyError(f"no output is named {key!r}; there are {_listed(self.names)}")
        return super().__getitem__(self.names.index(key))


class Network:
    """Call it with its inputs, by position or by name. It may be called from many threads."""

    def __init__(
        self, source: str, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> None:
        self._source, self._fed = source, dict(inputs)
        self._fetches = tuple(simplify(list(outputs.values())))
        self._algorithm, self._executor = "auto", Executor()
        self.inputs = {name: Port(x.dtype, x.shape) for name, x in inputs.items()}
        self.outputs = {name: Port(x.dtype, x.shape) for name, x in outputs.items()}

    @property
    def algorithm(self) -> str:
        """The one that its convolutions use: "auto", "direct", "winograd" or "fft"."""
        return self._algorithm

    def with_algorithm(self, algorithm: str) -> Self:
        """Returns a network that shares these weights, and makes plans of its own.

        Args:
            algorithm: "auto", or "direct", "winograd" or "fft" for each convolution that it can
                serve. The others are direct.

        Raises:
            ValueError: There is no such algorithm.
        """
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._algorithm = one_of("algorithm", algorithm, CPU_ALGORITHMS)
        other._executor = Executor(algorithm=algorithm)
        return other

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """One array, or `Outputs` if the model has several."""
        with blamed_on(self._source):
            results = self._executor.run(self._fetches, self._feeds(arrays, named))
        return results[0] if len(results) == 1 else Outputs(results, list(self.outputs))

    def explain(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[Summary]:
        """The steps that a call with these inputs takes, without running them."""
        with blamed_on(self._source):
            _, routine, _ = self._executor.prepare(self._fetches, self._feeds(arrays, named))
        return [step.summary() for step in routine.steps]

    def profile(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[float]:
        """Runs once, and gives the seconds that each step of `explain` took."""
        seconds: list[float] = []
        with blamed_on(self._source):
            _, routine, inputs = self._executor.prepare(self._fetches, self._feeds(arrays, named))
            routine.run(inputs, seconds)
        return seconds

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name!r}: {port}" for name, port in ports.items())
            for ports in (self.inputs, self.outputs)
        )
        return f"<Network {self._source!r}: {inputs} -> {outputs}>"

    def _feeds(
        self, arrays: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> dict[Tensor, Array]:
        given = dict(zip(self._fed, arrays, strict=False)) | dict(named)
        if given.keys() != self._fed.keys() or len(arrays) + len(named) != len(given):
            found = f"{len(arrays)} by position" + (f" and {_listed(named)}" if named else "")
            raise TypeError(f"the inputs are {_listed(self._fed)}, but the call gives {found}")
        return {x: _checked(name, given[name], x.dtype) for name, x in self._fed.items()}


def _listed(names: Any) -> str:
    return ", ".join(map(repr, names)) or "none"


def _checked(name: str, values: ArrayLike, dtype: DType) -> Array:
    """Floats may change their width, and integers too if they fit. Nothing else is converted."""
    array = np.asarray(values)
    kinds = {array.dtype.kind, dtype.kind}
    if array.dtype == dtype or kinds == {"f"}:
        return array
    if kinds <= {"i", "u"} and np.array_equal(array.astype(dtype), array):
        return array
    raise TypeError(
        f"input {name!r} has dtype {array.dtype}, expected {dtype}; convert it with "
        f".astype(np.{dtype})"
    )
