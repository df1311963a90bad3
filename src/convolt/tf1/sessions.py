"""Sessions. Each is one of the engine's executors, which holds the plans and the variables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments
from convolt.errors import UnsetVariableError
from convolt.ir.node import Node
from convolt.ir.shapes import compatible
from convolt.runtime.executor import Executor
from convolt.tf1 import errors
from convolt.tf1.control import leaves, rebuilt
from convolt.tf1.conversion import as_array
from convolt.tf1.graphs import Graph, defaults, get_default_graph, pushed
from convolt.tf1.sampling import fresh_entropy
from convolt.tf1.tensors import Operand, Operation, Tensor
from convolt.threads import get_num_threads, set_num_threads

__all__ = ["ConfigProto", "GPUOptions", "InteractiveSession", "Session"]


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
        executor, feeds = self._open(), self._feeds(feed_dict or {})
        wanted = [self._element(fetch, ValueError) for fetch in leaves(fetches)]
        # In the order in which they were made, so that the order of fetches decides nothing.
        ops = sorted(set(map(self.graph.as_operation, wanted)), key=lambda op: op.number)
        asked = {node for x in wanted for node in ([x.node] if isinstance(x, Tensor) else x.nodes)}
        late = {op.nodes[0] for op in ops if op.type == "VariableV2"}.difference(feeds)
        nodes = [node for op in ops for node in op.nodes if node in asked and node not in late]
        try:
            values = dict(zip(nodes, executor.run(nodes, feeds) if nodes else (), strict=True))
            values |= {node: executor.read(node).copy() for node in late}
        except UnsetVariableError as error:
            raise errors.FailedPreconditionError(None, None, f"uninitialized: {error}") from None
        except ValueError as error:
            raise errors.InvalidArgumentError(None, None, str(error)) from None
        except MemoryError as error:
            raise errors.ResourceExhaustedError(None, None, str(error)) from None
        results = (_plain(values[x.node]) if isinstance(x, Tensor) else None for x in wanted)
        return rebuilt(fetches, results)

    def get_variables(self, variables: Iterable[Operand]) -> list[Array]:
        return [np.asarray(value) for value in self.run(list(variables))]

    def set_variables(self, values: Mapping[Any, Any]) -> None:
        """All of them, or none if one does not fit."""
        self._open().variables.update({x: array.copy() for x, array in self._feeds(values).items()})

    def _open(self) -> Executor:
        if self._executor is None:
            raise RuntimeError("Attempted to use a closed Session.")
        return self._executor

    def _element(self, item: object, unknown: type[Exception]) -> Tensor | Operation:
        try:
            return self.graph.as_graph_element(item)
        except (KeyError, ValueError) as error:
            raise unknown(*error.args) from None

    def _feeds(self, feed_dict: Mapping[Any, Any]) -> dict[Node, Array]:
        feeds = {}
        for tensor, value in sorted(self._pairs(feed_dict), key=lambda pair: pair[0].op.number):
            node = tensor.node
            if isinstance(value, Operand):
                raise TypeError(f"the value for {tensor.name} is a tensor, expected plain values")
            if node in self.graph.unfeedable:
                raise ValueError(f"{tensor.name} may not be fed: the graph was built on its value")
            array = (as_array if node.dtype.hasobject else np.asarray)(value, node.dtype)
            if not compatible(array.shape, node.shape):
                raise ValueError(
                    f"Cannot feed value of shape {array.shape} for Tensor {tensor.name!r}, which "
                    f"has shape {tensor.shape}"
                )
            feeds[node] = array
        return feeds

    def _pairs(self, feed_dict: Mapping[Any, Any]) -> Iterator[tuple[Tensor, Any]]:
        for key, value in feed_dict.items():
            if isinstance(key, tuple):
                yield from self._pairs(dict(zip(key, value, strict=True)))
            elif isinstance(tensor := self._element(key, TypeError), Tensor):
                yield tensor, value
            else:
                raise TypeError(f"{tensor.name} is an op, and only a tensor can be fed")


def _plain(array: Array) -> Any:
    return array if array.ndim else array[()]


class InteractiveSession(Session):
    """The default session from now until it is closed."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        super().__init__(target, graph, config)
        self._until_closed.enter_context(self.as_default())
        if graph is not None:
            self._until_closed.enter_context(graph.as_default())
