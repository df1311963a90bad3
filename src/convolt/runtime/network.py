"""A loaded model, whatever file it came from."""

import copy
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import one_of
from convolt.arrays import Array, DType
from convolt.backends.cpu.instructions import Summary
from convolt.conv.options import ALGORITHMS, GPU_ALGORITHMS
from convolt.errors import error_context
from convolt.ir.node import Node
from convolt.ir.passes import simplify
from convolt.ir.serialization import VERSION, Restorers, restored_graph, stored_graph
from convolt.ir.shapes import PartialShape, describe
from convolt.runtime.executor import Executor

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
    """Call it with its inputs, by position or by name. It may be called from many threads.

    It can be pickled and copied. A copy shares the weights, which never change, but no plans.
    """

    # So `vars` holds only what a loader or the user has added, which a copy or a pickle keeps.
    __slots__ = (
        "__dict__", "__weakref__", "_algorithm", "_executor", "_fed", "_fetches", "_names",
        "_source", "inputs", "outputs",
    )  # fmt: skip

    data_files: tuple[str, ...] = ()
    """The files of external data that an ONNX model was read from."""

    def __init__(
        self, source: str, inputs: Mapping[str, Node], outputs: Mapping[str, Node]
    ) -> None:
        fetches = simplify(list(outputs.values()))
        self._start(source, inputs, dict(zip(outputs, fetches, strict=True)), "auto")

    def _start(
        self,
        source: str,
        inputs: Mapping[str, Node],
        outputs: Mapping[str, Node],
        algorithm: str,
    ) -> None:
        """With a graph that is simplified already."""
        self._source, self._fed = source, dict(inputs)
        self._names, self._fetches = tuple(outputs), tuple(outputs.values())
        self._algorithm = one_of("algorithm", algorithm, CPU_ALGORITHMS)
        self._executor = Executor(algorithm=algorithm)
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
        outputs = dict(zip(self._names, self._fetches, strict=True))
        other._start(self._source, self._fed, outputs, algorithm)
        vars(other).update(vars(self))
        return other

    def __copy__(self) -> Self:
        return self.with_algorithm(self._algorithm)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        stored = {
            "version": VERSION,
            "source": self._source,
            "algorithm": self._algorithm,
            "inputs": list(self._fed),
            "outputs": list(self._names),
            "graph": stored_graph([*self._fed.values(), *self._fetches]),
        }
        # Found by name, since it knows the front ends, which are built on this module.
        restore = pkgutil.resolve_name("convolt.loading:restore_network")
        return restore, (stored,), vars(self)

    @classmethod
    def restored(cls, stored: Mapping[str, Any], restorers: Restorers) -> Self:
        """The network that `__reduce__` stored. Users call `pickle.loads`."""
        if stored["version"] != VERSION:
            raise ValueError(
                f"the network was pickled in format version {stored['version']}, expected {VERSION}"
            )
        ends, count = restored_graph(stored["graph"], restorers), len(stored["inputs"])
        inputs = dict(zip(stored["inputs"], ends[:count], strict=True))
        outputs = dict(zip(stored["outputs"], ends[count:], strict=True))
        network = object.__new__(cls)
        network._start(stored["source"], inputs, outputs, stored["algorithm"])
        return network

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """One array, or `Outputs` if the model has several."""
        with error_context(self._source):
            results = self._executor.run(self._fetches, self._feeds(arrays, named))
        return results[0] if len(results) == 1 else Outputs(results, self._names)

    def explain(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[Summary]:
        """The steps that a call with these inputs takes, without running them."""
        with error_context(self._source):
            _, routine, _ = self._executor.prepare(self._fetches, self._feeds(arrays, named))
        return [step.summary() for step in routine.steps]

    def profile(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[float]:
        """Runs once, and gives the seconds that each step of `explain` took."""
        seconds: list[float] = []
        with error_context(self._source):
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
    ) -> dict[Node, Array]:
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
