"""`Executor`. It lowers a program once for each kind of run, and the engine does the rest."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments
from convolt.errors import ShapeError
from convolt.ir.shapes import compatible, describe
from convolt.lru import LruCache
from convolt.paddle.building import new_key
from convolt.paddle.fetched import as_result
from convolt.paddle.lowering import LoweredProgram, lower
from convolt.paddle.places import checked_place
from convolt.paddle.programs import (
    RANDOM_KEY,
    CompiledProgram,
    Program,
    VarDesc,
    checked_program,
    names_of,
)
from convolt.paddle.scopes import LoDTensor, Scope, global_scope
from convolt.runtime import executor as engine
from convolt.runtime.footprint import array_sizes, graph_cache, graph_sizes

__all__ = ["CompiledProgram", "Executor"]


class Executor:
    """Runs programs on the CPU, whatever the place."""

    def __init__(self, place: object = None) -> None:
        self.place = checked_place(place)
        self._engine = engine.Executor()
        self._run_numbers = itertools.count()
        self._lowered: LruCache[tuple[LoweredProgram, object]] = graph_cache()

    def close(self) -> None:
        """Frees all that was compiled. The executor can still be used."""
        self._engine = engine.Executor()
        self._lowered = graph_cache()

    def run(
        self,
        program: Any = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        *,
        use_prune: bool = False,
    ) -> list[Any]:
        """Runs only the operators that the fetches and the persistable variables need."""
        refuse_arguments("Executor.run", use_prune=use_prune)
        program = checked_program(program)
        scope = scope or global_scope()
        fetches = [] if fetch_list is None else names_of(fetch_list)
        feeds = _checked_feeds(program, feed or {})
        if RANDOM_KEY in program.vars:
            feeds[RANDOM_KEY] = self._random_key(program)
        feeds = {name: np.array(rate()) for name, rate in program.rates.items()} | feeds
        _run_initializers(program, scope)

        sources, outputs, writes = self._lower(program, feeds, fetches, scope)
        inputs = {
            node: feeds[name] if name in feeds else scope.read(name)
            for name, node in sources.items()
        }
        results = self._engine.run(outputs, inputs) if outputs else []
        fetched, written = results[: len(fetches)], results[len(fetches) :]
        for name, array in zip(writes, written, strict=True):
            scope.var(name).array = array
        return [as_result(array) if return_numpy else LoDTensor(array) for array in fetched]

    def _random_key(self, program: Program) -> Array:
        if program.random_seed:
            return np.array([program.random_seed, next(self._run_numbers)])
        return new_key()

    def _lower(
        self, program: Program, feeds: Mapping[str, Array], fetches: Sequence[str], scope: Scope
    ) -> LoweredProgram:
        constants = {
            name: scope.read(name) for name in _constant_names(program) if name not in feeds
        }
        feed_shapes = [(name, array.shape) for name, array in feeds.items()]
        # A program only grows, so its length tells its versions apart.
        key = program, len(program.operators), *fetches, *feed_shapes, *map(id, constants.values())
        cached = self._lowered.get(key)
        if cached is not None:
            return cached[0]
        lowered = lower(program, feeds, fetches, constants)
        sizes = graph_sizes(lowered, lowered.outputs) | array_sizes(constants.values())
        # The entry keeps the arrays alive, so that no other array takes an `id` in its key.
        self._lowered.put(key, (lowered, constants), shared=sizes)
        return lowered


def _constant_names(program: Program) -> list[str]:
    """Lists the variables to treat as constants: those of a loaded model that is not trained."""
    if not program.is_loaded or any(operator.is_training for operator in program.operators):
        return []
    return [x.name for x in program.vars.values() if x.persistable]


def _run_initializers(program: Program, scope: Scope) -> None:
    for number, (name, (variable, initializer)) in enumerate(program.initializers.items()):
        seeds = [program.random_seed, number] if program.random_seed else None
        scope.var(name).array = initializer.values(variable, seeds)


def _checked_feeds(program: Program, feed: Any) -> dict[str, Array]:
    if isinstance(feed, list) and len(feed) == 1:  # a loader gives one for each device
        (feed,) = feed
    if not isinstance(feed, Mapping):
        raise TypeError(f"feed is a {type(feed).__name__}, expected a dictionary by name")
    feeds = {}
    for name, value in feed.items():
        if name in program.vars:
            feeds[name] = _checked_feed(program.vars[name], value)
        else:
            warnings.warn(f"{name!r} is fed, but the program has no such variable", stacklevel=3)
    return feeds


def _checked_feed(variable: VarDesc, value: Any) -> Array:
    array = np.asarray(value)
    # As in Paddle, only Python's own numbers are converted.
    casting: Any = "same_kind" if isinstance(value, list | tuple | int | float) else "equiv"
    if array.size and not np.can_cast(array.dtype, variable.dtype, casting):
        raise ValueError(
            f"{variable.name} is {variable.dtype}, but {array.dtype} is fed; convert it with "
            f".astype(np.{variable.dtype})"
        )
    if variable.checks_feed and not compatible(array.shape, variable.sizes):
        raise ShapeError(
            f"{variable.name} has shape {describe(variable.sizes)}, but {array.shape} is fed"
        )
    return array.astype(variable.dtype, copy=False)
