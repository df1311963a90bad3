"""Sessions. Each wraps an executor, which holds the compiled graphs and the variables' values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments
from convolt.errors import UnsetVariableError
from convolt.ir.node import Node
from convolt.ir.shapes import compatible
from convolt.ir.walk import walk
from convolt.lru import LruCache
from convolt.runtime.executor import Executor
from convolt.tf1 import errors
from convolt.tf1.arguments import leaves, with_leaves
from convolt.tf1.graphs import Graph, Prologue, defaults, get_default_graph, pushed
from convolt.tf1.sampling import fresh_entropy
from convolt.tf1.tensors import Operand, Operation, Tensor
from convolt.tf1.values import as_array
from convolt.threads import get_num_threads, set_num_threads

__all__ = ["ConfigProto", "GPUOptions", "InteractiveSession", "Session"]

# A program has a few: for training, for testing, and for each function that a data set maps.
_KINDS_OF_RUN = 64


@dataclass(slots=True, kw_only=True)
class GPUOptions:
    allow_growth: bool = False
    per_process_gpu_memory_fraction: float = 0.0
    visible_device_list: str = ""
    allocator_type: str = ""
    force_gpu_compatible: bool = False


@dataclass(slots=True, kw_only=True)
class ConfigProto:
    """Only `intra_op_parallelism_threads` has an effect. The others are placement hints."""

    intra_op_parallelism_threads: int = 0
    inter_op_parallelism_threads: int = 0
    allow_soft_placement: bool = False
    log_device_placement: bool = False
    use_per_session_threads: bool = False
    device_count: dict[str, int] = field(default_factory=dict)
    gpu_options: GPUOptions = field(default_factory=GPUOptions)


class Session:
    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        refuse_arguments("Session", target=target or None)
        if not isinstance(graph, Graph | None) or not isinstance(config, ConfigProto | None):
            raise TypeError("graph must be a tf.Graph, and config a tf.ConfigProto")
        self.graph = graph or get_default_graph()
        self._executor: Executor | None = Executor()
        self._executor.variables[self.graph.entropy] = fresh_entropy()
        self._needed_prologues: LruCache[list[Prologue]] = LruCache(_KINDS_OF_RUN)
        self._until_closed = ExitStack()
        if config and config.intra_op_parallelism_threads:
            self._until_closed.callback(set_num_threads, get_num_threads())
            set_num_threads(config.intra_op_parallelism_threads)

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    def as_default(self) -> AbstractContextManager[Self]:
        return pushed(defaults.sessions, self)

    def __enter__(self) -> Self:
        self._until_closed.enter_context(self.graph.as_default())
        return self._until_closed.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._executor = None
        self._until_closed.close()

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: None = None,
        run_metadata: None = None,
    ) -> Any:
        """The results have the structure of `fetches`, with None for each op."""
        refuse_arguments("Session.run", options=options, run_metadata=run_metadata)
        executor = self._open_executor()
        feeds = self._feeds(feed_dict or {})
        elements = [self._element(fetch, ValueError) for fetch in leaves(fetches)]
        try:
            for op, compute in self._prologues(elements, feeds):
                feeds = dict(zip(op.nodes, compute(self, feed_dict or {}), strict=True)) | feeds
            values = _evaluate(executor, elements, feeds)
        except NotImplementedError as error:
            raise errors.UnimplementedError(None, None, str(error)) from None
        except UnsetVariableError as error:
            raise errors.FailedPreconditionError(None, None, f"uninitialized: {error}") from None
        except ValueError as error:
            raise errors.InvalidArgumentError(None, None, str(error)) from None
        except MemoryError as error:
            raise errors.ResourceExhaustedError(None, None, str(error)) from None
        return with_leaves(fetches, (_result(element, values) for element in elements))

    def get_variables(self, variables: Iterable[Operand]) -> list[Array]:
        """Returns a copy of each variable's value. TensorFlow has no such method."""
        return [np.asarray(value) for value in self.run(list(variables))]

    def set_variables(self, values: Mapping[Any, Any]) -> None:
        """Sets all these variables, or none if a value does not fit. It adds no op."""
        executor = self._open_executor()
        arrays = self._feeds(values)
        executor.variables.update({node: array.copy() for node, array in arrays.items()})

    def _open_executor(self) -> Executor:
        if self._executor is None:
            raise RuntimeError("Attempted to use a closed Session.")
        return self._executor

    def _prologues(self, elements: Sequence[Any], feeds: Mapping[Node, Array]) -> list[Prologue]:
        """Those that a run needs, in the order in which they were made."""
        if not self.graph.prologues:
            return []
        key = *elements, *feeds
        if (needed := self._needed_prologues.get(key)) is None:
            ends = [x for one in elements for x in _nodes(one)]
            nodes = set(walk(ends, feeds.__contains__)).difference(feeds)
            found = {self.graph.prologues[x] for x in nodes & self.graph.prologues.keys()}
            needed = sorted(found, key=lambda prologue: prologue.op.serial_number)
            self._needed_prologues.put(key, needed)
        return needed

    def _element(self, item: object, error_type: type[Exception]) -> Any:
        """The tensor or op for a fetch or a feed. TensorFlow raises another error for each."""
        try:
            return self.graph.as_graph_element(item)
        except (KeyError, ValueError) as error:
            raise error_type(*error.args) from None

    def _feeds(self, feed_dict: Mapping[Any, Any]) -> dict[Node, Array]:
        feeds = {}
        pairs = sorted(self._fed_tensors(feed_dict), key=lambda pair: pair[0].op.serial_number)
        for tensor, value in pairs:
            node = tensor.output_node
            if isinstance(value, Operand):
                raise TypeError(f"the value for {tensor.name} is a tensor, expected plain values")
            if node in self.graph.unfeedable:
                raise ValueError(f"{tensor.name} may not be fed: the graph was built on its value")
            is_text = node.dtype.hasobject
            array = as_array(value, node.dtype) if is_text else np.asarray(value, node.dtype)
            if not compatible(array.shape, tensor.node.shape):
                raise ValueError(
                    f"Cannot feed value of shape {array.shape} for Tensor {tensor.name!r}, which "
                    f"has shape {tensor.shape}"
                )
            feeds[node] = array
        return feeds

    def _fed_tensors(self, feed_dict: Mapping[Any, Any]) -> Iterator[tuple[Tensor, Any]]:
        """Yields each tensor with its value. A key may be a tuple of tensors."""
        for key, value in feed_dict.items():
            if isinstance(key, tuple):
                yield from self._fed_tensors(dict(zip(key, value, strict=True)))
                continue
            element = self._element(key, TypeError)
            if not isinstance(element, Tensor):
                raise TypeError(f"{element.name} is an op, and only a tensor can be fed")
            yield element, value


def _nodes(element: Tensor | Operation) -> Sequence[Node]:
    return [element.output_node] if isinstance(element, Tensor) else element.nodes


def _evaluate(
    executor: Executor, elements: Sequence[Tensor | Operation], feeds: dict[Node, Array]
) -> dict[Node, Array]:
    """Runs the fetched tensors and ops once, and returns the values of their nodes."""
    ops = {element.op if isinstance(element, Tensor) else element for element in elements}
    fetched = {node for element in elements for node in _nodes(element)}
    # A fetched variable has the value that the run leaves, so it is read afterwards.
    variables = {op.nodes[0] for op in ops if op.type == "VariableV2"}.difference(feeds)
    fetched -= variables
    # Ops run in the order in which they were made, so that the order of fetches decides nothing.
    ordered = sorted(ops, key=lambda op: op.serial_number)
    nodes = [node for op in ordered for node in op.nodes if node in fetched]
    values = dict(zip(nodes, executor.run(nodes, feeds), strict=True)) if nodes else {}
    return values | {node: executor.read(node).copy() for node in variables}


def _result(element: Tensor | Operation, values: Mapping[Node, Array]) -> Any:
    """None for an op, a NumPy scalar for a tensor of rank 0, and otherwise an array."""
    if isinstance(element, Operation):
        return None
    array = values[element.output_node]
    return array if array.ndim else array[()]


class InteractiveSession(Session):
    """A session that is the default one from now until it is closed."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        super().__init__(target, graph, config)
        self._until_closed.enter_context(self.as_default())
        if graph is not None:
            self._until_closed.enter_context(graph.as_default())
