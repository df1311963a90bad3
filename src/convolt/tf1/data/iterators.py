"""Iterators. Each session has its own position in the data."""

import collections.abc
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.ir.ops.sources import placeholder
from convolt.tf1 import errors
from convolt.tf1.creation import constant
from convolt.tf1.data.structures import Element, Source, Structure, Structured
from convolt.tf1.graphs import Prologue, get_default_graph
from convolt.tf1.tensors import Operation, Tensor

Feeds = Mapping[Any, Any]


class Iterator(Structured):
    def __init__(self, structure: Structure) -> None:
        self.structure, self._graph = structure, get_default_graph()
        self._positions: weakref.WeakKeyDictionary[Any, collections.abc.Iterator[Element]] = (
            weakref.WeakKeyDictionary()
        )
        self._lock = threading.RLock()  # a generator cannot run on two threads
        self._one_shot: Source | None = None
        self._initializer: Operation | None = None
        self._handle: Tensor | None = None
        """Names the iterator that this one stands for."""

    @classmethod
    def over(cls, structure: Structure, source: Source, *, is_one_shot: bool) -> "Iterator":
        """The iterator of one data set. One of one shot starts by itself."""
        iterator = cls(structure)
        if is_one_shot:
            iterator._one_shot = source
        else:
            iterator._initializer = iterator._initializing(source, None)
        return iterator

    @classmethod
    def from_structure(cls, output_types: Any, output_shapes: Any = None) -> "Iterator":
        return cls(Structure.declared(output_types, output_shapes))

    @classmethod
    def from_string_handle(
        cls, string_handle: Tensor, output_types: Any, output_shapes: Any = None
    ) -> "Iterator":
        iterator = cls.from_structure(output_types, output_shapes)
        iterator._handle = string_handle
        return iterator

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("Iterator does not have an initializer.")
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        return self._initializing(dataset.fitted_to(self.structure), name)

    def string_handle(self, name: str | None = None) -> Tensor:
        handles = self._graph.get_collection_ref(Iterator)
        handles.append(self)
        with self._graph.as_default():
            return constant(str(len(handles) - 1), name=name or "IteratorToStringHandle")

    def get_next(self, name: str | None = None) -> Any:
        name = self._graph.unique_name(name or "IteratorGetNext")
        types = zip(self.structure.dtypes, self.structure.shapes, strict=True)
        nodes = [placeholder(*one, f"{name}:{at}") for at, one in enumerate(types)]
        op = Operation(self._graph, name, "IteratorGetNext", (), nodes)
        self._graph.add_prologue(Prologue(op, self._next))
        return self.structure.nested(op.outputs)

    def _initializing(self, source: Source, name: str | None) -> Operation:
        def initialize(session: Any, feeds: Feeds) -> list[Array]:
            self._start(source, session, feeds)
            return [np.array(True)]

        name = self._graph.unique_name(name or "MakeIterator")
        done = placeholder(np.dtype(bool), (), name)
        op = Operation(self._graph, name, "MakeIterator", (), [done], has_outputs=False)
        self._graph.add_prologue(Prologue(op, initialize))
        return op

    def _start(self, source: Source, session: Any, feeds: Feeds) -> None:
        kept = dict(feeds)
        weak = weakref.proxy(session)  # or its own position would keep it alive

        def run(fetches: Any, more: Feeds | None = None) -> Any:
            return weak.run(fetches, kept | dict(more or {}))

        self._positions[session] = source(run)()

    def _next(self, session: Any, feeds: Feeds) -> Element:
        if self._handle is not None:
            chosen = self._chosen(session.run(self._handle, feeds))
            element = chosen._next(session, feeds)
            return [element[at] for at in self.structure.order_of(chosen.structure)]
        with self._lock:
            if session not in self._positions and self._one_shot:
                self._start(self._one_shot, session, {})
            if session not in self._positions:
                message = "the iterator has not been initialized; run its initializer first"
                raise errors.FailedPreconditionError(None, None, message)
            found = next(self._positions[session], None)
        if found is None:
            raise errors.OutOfRangeError(None, None, "End of sequence")
        return found

    def _chosen(self, handle: bytes) -> "Iterator":
        handles: list[Iterator] = self._graph.get_collection_ref(Iterator)
        if not (handle.isdigit() and int(handle) < len(handles)):
            raise ValueError(f"{handle!r} is not the handle of an iterator")
        return handles[int(handle)]
