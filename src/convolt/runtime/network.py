"""A loaded model, whatever file it came from."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import one_of
from convolt.arrays import Array, DType
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.compiler import evaluate
from convolt.backends.cpu.instructions import Summary
from convolt.errors import ShapeError, error_context
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.ir.node import Node, TensorType
from convolt.ir.ops.sequences import as_sequence, is_sequence, item_dtype
from convolt.ir.passes import simplify
from convolt.ir.precision import request
from convolt.ir.shapes import PartialShape, describe
from convolt.lru import LruCache
from convolt.runtime.executor import Executor
from convolt.runtime.staged import StagedGraph
from convolt.threads import checked_count, own_count

Feed = ArrayLike | Mapping[str, ArrayLike]

# A program feeds the same optional inputs in every call.
_VARIANTS = 4
_MOST_COLOURS = 4


class Overrides(Protocol):
    """How a model is built again when a call gives some of its weights."""

    types: dict[str, TensorType]

    def build(self, names: Collection[str]) -> tuple[dict[str, Node], dict[str, Node]]: ...


class Port(NamedTuple):
    """The type of an input or an output.

    Attributes:
        dtype: Its dtype.
        shape: Its shape, with None for a free size. None if even its rank is not known yet.
    """

    dtype: DType
    shape: PartialShape

    def __str__(self) -> str:
        if is_sequence(self.dtype):
            return f"sequence of {item_dtype(self.dtype)}"
        return f"{self.dtype} {describe(self.shape)}"


class Outputs(tuple[Array, ...]):
    """The results of a network that has several: a tuple that also takes a name as an index.

    Attributes:
        names: The name of each result.
    """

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
    """A loaded model, which you call like a function. `convolt.load` makes one.

    Many threads may call it at once. It can be pickled and copied. A copy shares the weights,
    which never change, but compiles its own graphs.

    Attributes:
        inputs: The dtype and shape of each input, by name.
        outputs: The dtype and shape of each output, by name.
    """

    # So `vars` holds only what a loader or the user has added, which a copy or a pickle keeps.
    __slots__ = (
        "__dict__", "__weakref__", "_algorithm", "_executor", "_fed", "_fetches", "_names",
        "_precision", "_source", "_threads", "_variants", "inputs", "outputs",
    )  # fmt: skip

    data_files: tuple[str, ...] = ()
    """The files of external data that an ONNX model was read from."""
    metadata: Mapping[str, str] = MappingProxyType({})
    """The names and texts that an ONNX model holds, such as those of its classes."""
    overrides: Overrides | None = None
    size_advice = ""
    """What an error adds if an input has another size than the model fixes."""

    def __init__(
        self, source: str, inputs: Mapping[str, Node], outputs: Mapping[str, Node]
    ) -> None:
        fetches = simplify(list(outputs.values()), evaluate)
        self._start(
            source, inputs, dict(zip(outputs, fetches, strict=True)), "auto", "highest", None
        )

    def _start(
        self,
        source: str,
        inputs: Mapping[str, Node],
        outputs: Mapping[str, Node],
        algorithm: str,
        precision: str,
        threads: int | None,
    ) -> None:
        """Initializes the network from a graph that is simplified already."""
        self._source, self._fed = source, dict(inputs)
        self._names, self._fetches = tuple(outputs), tuple(outputs.values())
        self._algorithm = one_of("algorithm", algorithm, CPU_ALGORITHMS)
        self._executor = Executor(algorithm=request(algorithm, precision), is_simplified=True)
        self._precision = precision
        self._threads = None if threads is None else checked_count("threads", threads)
        self._variants: LruCache[Network] = LruCache(_VARIANTS)
        """For each set of optional inputs that calls give."""
        self.inputs = {name: Port(x.dtype, x.shape) for name, x in inputs.items()}
        self.outputs = {name: Port(x.dtype, x.shape) for name, x in outputs.items()}

    @property
    def algorithm(self) -> str:
        """The algorithm that its convolutions use: "auto", "direct", "winograd" or "fft"."""
        return self._algorithm

    @property
    def source(self) -> str:
        """The file that it came from, as errors name it."""
        return self._source

    @property
    def threads(self) -> int | None:
        """The most threads for one call, or None if that follows `set_num_threads`."""
        return self._threads

    @property
    def optional_inputs(self) -> dict[str, Port]:
        """The weights that a call may give by name, in place of those of the file."""
        types = self.overrides.types if self.overrides else {}
        return {name: Port(*one) for name, one in types.items()}

    @property
    def precision(self) -> str:
        """Is "highest", or "high" if float32 layers may run on 16-bit integers."""
        return self._precision

    def with_precision(self, precision: str) -> Self:
        """Makes a network that shares these weights, but has another precision.

        Args:
            precision: "highest" or "high".

        Returns:
            The new network.

        Raises:
            ValueError: There is no such precision.
        """
        return self._copy(self._algorithm, precision, self._threads)

    def with_threads(self, threads: int | None) -> Self:
        """Makes a network that shares these weights, but uses another number of threads.

        Args:
            threads: The most threads for one call, or None to follow `set_num_threads`.

        Returns:
            The new network.

        Raises:
            ValueError: The number is less than 1, or more than the pool can hold.
        """
        return self._copy(self._algorithm, self._precision, threads)

    def with_algorithm(self, algorithm: str) -> Self:
        """Makes a network that shares these weights, but uses another algorithm.

        Args:
            algorithm: "auto", or "direct", "winograd" or "fft" for each convolution that it can
                serve. The others are direct.

        Returns:
            The new network.

        Raises:
            ValueError: There is no such algorithm.
        """
        return self._copy(algorithm, self._precision, self._threads)

    def _copy(self, algorithm: str, precision: str, threads: int | None) -> Self:
        other = object.__new__(type(self))
        outputs = dict(zip(self._names, self._fetches, strict=True))
        other._start(self._source, self._fed, outputs, algorithm, precision, threads)
        vars(other).update(vars(self))
        return other

    def __copy__(self) -> Self:
        return self.with_algorithm(self._algorithm)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        from convolt.ir.serialization import VERSION, stored_graph  # it imports every op

        stored = {
            "version": VERSION,
            "source": self._source,
            "algorithm": self._algorithm,
            "precision": self._precision,
            "threads": self._threads,
            "inputs": list(self._fed),
            "outputs": list(self._names),
            "graph": stored_graph([*self._fed.values(), *self._fetches]),
        }
        return restore_network, (stored,), vars(self)

    def __call__(self, /, *arrays: Feed, **named: ArrayLike) -> Any:
        """Runs the network. The first call with new shapes also compiles it for those.

        Args:
            *arrays: The first inputs, in the order of `inputs`, or one dictionary of them by name.
            **named: The other inputs, by name.

        Returns:
            A new array, or `Outputs` if the model has several. A sequence is a list of arrays.

        Raises:
            TypeError: An input is missing or unknown, or its dtype does not fit.
            ShapeError: An input's shape does not fit the model.
        """
        with error_context(self._source), own_count(self._threads):
            compiled, inputs = self._prepare(arrays, named)
            results = [_listed_items(y) if y.dtype.hasobject else y for y in compiled.run(inputs)]
        return results[0] if len(results) == 1 else Outputs(results, self._names)

    def explain(self, /, *arrays: Feed, **named: ArrayLike) -> list[Summary]:
        """Lists the instructions that a call would run, without running them.

        Args:
            *arrays: The first inputs, as for a call.
            **named: The other inputs, by name.

        Returns:
            A summary of each instruction, in the order in which they run.

        Raises:
            TypeError: An input is missing or unknown, or its dtype does not fit.
            ShapeError: An input's shape does not fit the model.
        """
        with error_context(self._source), own_count(self._threads):
            return self._prepare(arrays, named)[0].summaries()

    def profile(self, /, *arrays: Feed, **named: ArrayLike) -> list[float]:
        """Runs the network once, and times each instruction.

        Args:
            *arrays: The first inputs, as for a call.
            **named: The other inputs, by name.

        Returns:
            The seconds that each instruction took, in the order of `explain`.

        Raises:
            TypeError: An input is missing or unknown, or its dtype does not fit.
            ShapeError: An input's shape does not fit the model.
        """
        seconds: list[float] = []
        with error_context(self._source), own_count(self._threads):
            compiled, inputs = self._prepare(arrays, named)
            compiled.run(inputs, seconds)
        return seconds

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the network as an ONNX file of opset 17, with its `metadata`.

        Args:
            path: The file. An earlier one is replaced only once the new one is complete.

        Raises:
            ValueError: A part has no such form, as a loop or a quantized layer has not.
            OSError: The file cannot be written.
        """
        from convolt.export import write_onnx

        with error_context(self._source):
            write_onnx(
                path, self._fed, dict(zip(self._names, self._fetches, strict=True)), self.metadata
            )

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name!r}: {port}" for name, port in ports.items())
            for ports in (self.inputs, self.outputs)
        )
        return f"<Network {self._source!r}: {inputs} -> {outputs}>"

    def _prepare(
        self, arrays: Sequence[Any], named: Mapping[str, ArrayLike]
    ) -> tuple[CompiledGraph | StagedGraph, list[Array]]:
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):
            named, arrays = dict(**arrays[0], **named), ()
        if self.overrides and (given := frozenset(named.keys() & self.overrides.types)):
            if (variant := self._variants.get(given)) is None:
                built = Network(self._source, *self.overrides.build(given))
                self._variants.put(
                    given, variant := built._copy(self._algorithm, self._precision, None)
                )
            return variant._prepare(arrays, named)
        feeds = self._feeds(arrays, named)
        try:
            return self._executor.prepare(self._fetches, feeds)[1:]
        except ShapeError as error:
            if self.size_advice and any(_could_be_free(x, one) for x, one in feeds.items()):
                error.args = (f"{error}; {self.size_advice}",)
            raise

    def _feeds(
        self, arrays: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> dict[Node, Array]:
        given = dict(zip(self._fed, arrays, strict=False)) | dict(named)
        if given.keys() != self._fed.keys() or len(arrays) + len(named) != len(given):
            found = f"{len(arrays)} by position" + (f" and {_listed(named)}" if named else "")
            raise TypeError(f"the inputs are {_listed(self._fed)}, but the call gives {found}")
        return {x: _checked(name, given[name], x.dtype) for name, x in self._fed.items()}


def restore_network(stored: Mapping[str, Any]) -> Network:
    """Makes the network that a pickle holds. Pickles name this function, so it stays here."""
    from convolt.ir.serialization import READABLE_VERSIONS, VERSION, restored_graph

    if stored["version"] not in READABLE_VERSIONS:
        raise ValueError(
            f"the network was pickled in format version {stored['version']}, expected at most "
            f"{VERSION}"
        )
    ends, count = restored_graph(stored["graph"]), len(stored["inputs"])
    inputs = dict(zip(stored["inputs"], ends[:count], strict=True))
    outputs = dict(zip(stored["outputs"], ends[count:], strict=True))
    network = object.__new__(Network)
    network._start(
        stored["source"],
        inputs,
        outputs,
        stored["algorithm"],
        stored.get("precision", "highest"),
        stored.get("threads"),
    )
    return network


def _listed(names: Any) -> str:
    return ", ".join(map(repr, names)) or "none"


def _listed_items(sequence: Array) -> Any:
    return [np.array(item, order="C") for item in sequence]


def _could_be_free(x: Node, array: Array) -> bool:
    """Whether an input misses a fixed size, and only one of the batch or of an image."""
    if x.shape is None or len(x.shape) != array.ndim:
        return False
    pairs = enumerate(zip(x.shape, array.shape, strict=True))
    missed = [(axis, fixed) for axis, (fixed, size) in pairs if fixed is not None and fixed != size]
    return bool(missed) and all(axis == 0 or fixed > _MOST_COLOURS for axis, fixed in missed)


def _checked(name: str, values: Any, dtype: DType) -> Array:
    """Floats may change their width, and integers too if they fit. Nothing else is converted."""
    if dtype.hasobject:
        item = item_dtype(dtype)
        return as_sequence(_checked(name, one, item).astype(item, copy=False) for one in values)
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
