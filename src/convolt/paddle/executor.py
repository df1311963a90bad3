"""`Executor`. It lowers a program once for each kind of run, and the engine does the rest."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments
from convolt.errors import ShapeError
from convolt.ir.shapes import compatible, describe
from convolt.lru import LruCache
from convolt.paddle.lowering import Lowered, lower
from convolt.paddle.modes import process
from convolt.paddle.places import checked_place
from convolt.paddle.programs import KEY, Program, default_main_program
from convolt.paddle.scopes import LoDTensor, Scope, global_scope
from convolt.paddle.tensors import Tensor
from convolt.runtime import executor as engine
from convolt.runtime.footprint import array_sizes, graph_cache, graph_sizes

__all__ = ["CompiledProgram", "Executor"]


class CompiledProgram:
    """Every program is compiled, and runs on all threads, so this only holds one."""

    def __init__(self, program_or_graph: Program, build_strategy: None = None) -> None:
        refuse_arguments("CompiledProgram", build_strategy=build_strategy)
        self.program = program_or_graph

    def with_data_parallel(
        self, loss_name: str | None = None, *, share_vars_from: object = None
    ) -> Self:
        return self


def checked_program(program: object) -> Program:
    found = program.program if isinstance(program, CompiledProgram) else program
    if not isinstance(found, Program | None):
        raise TypeError(f"{found!r} is not a Program")
    return found or default_main_program()


def names_of(variables: Any) -> list[str]:
    """From variables or their names, one or in nested lists."""
    if isinstance(variables, list | tuple):
        return [name for item in variables for name in names_of(item)]
    if not isinstance(variables, str | Tensor):
        raise TypeError(f"{variables!r} is neither a variable nor a name")
    return [variables if isinstance(variables, str) else variables.name]


class Executor:
    def __init__(self, place: object = None) -> None:
        self.place = checked_place(place)
        self._engine, self._runs = engine.Executor(), itertools.count()
        self._lowered: LruCache[tuple[Lowered, object]] = graph_cache()

    def close(self) -> None:
        self._engine, self._lowered = engine.Executor(), graph_cache()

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
        refuse_arguments("Executor.run", use_prune=use_prune)
        program, scope = checked_program(program), scope or global_scope()
        fetches = names_of([] if fetch_list is None else fetch_list)
        feeds = dict(self._feeds(program, feed or {}))
        for number, (name, (variable, initializer)) in enumerate(program.initializers.items()):
            seeds = [program.random_seed, number] if program.random_seed else None
            scope.var(name).array = initializer.values(variable, seeds)
        sources, outputs, writes = self._lower(program, feeds, fetches, scope)
        given = {
            x: feeds[name] if name in feeds else scope.read(name) for name, x in sources.items()
        }
        results = self._engine.run(outputs, given) if outputs else []
        for name, array in zip(writes, results[len(fetches) :], strict=True):
            scope.var(name).array = array
        return [array if return_numpy else LoDTensor(array) for array in results[: len(fetches)]]

    def _feeds(self, program: Program, feed: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
        if not isinstance(feed, Mapping):
            raise TypeError(f"feed is a {type(feed).__name__}, expected a dictionary by name")
        for name, value in feed.items():
            if name not in program.vars:
                warnings.warn(
                    f"{name!r} is fed, but the program has no such variable", stacklevel=3
                )
            else:
                yield name, _fed_array(program.vars[name], value)
        if KEY in program.vars:
            seed = program.random_seed
            yield (
                KEY,
                np.array(
                    [seed, next(self._runs)] if seed else process.generator.integers(2**63, size=2)
                ),
            )

    def _lower(
        self, program: Program, feeds: Mapping[str, Array], fetches: Sequence[str], scope: Scope
    ) -> Lowered:
        is_fixed = program.is_loaded and not any(one.trains for one in program.instructions)
        stored = [x.name for x in program.vars.values() if x.persistable] if is_fixed else []
        fixed = {name: scope.read(name) for name in stored if name not in feeds}
        shapes = ((name, array.shape) for name, array in feeds.items())
        key = program, len(program.instructions), *fetches, *shapes, *map(id, fixed.values())
        if known := self._lowered.get(key):
            return known[0]
        lowered = lower(program, feeds, fetches, fixed)
        sizes = graph_sizes(lowered, lowered.outputs) | array_sizes(fixed.values())
        # The arrays are kept, so that no other takes their identity.
        self._lowered.put(key, (lowered, fixed), shared=sizes)
        return lowered


def _fed_array(variable: Tensor, value: Any) -> Array:
    array = np.asarray(value)
    if array.size and not np.can_cast(array.dtype, variable.dtype, "same_kind"):
        raise ValueError(f"{variable.name} is {variable.dtype}, but {array.dtype} is fed")
    if variable.checks_feed and not compatible(array.shape, variable.sizes):
        raise ShapeError(
            f"{variable.name} has shape {describe(variable.sizes)}, but {array.shape} is fed"
        )
    return array.astype(variable.dtype, copy=False)
