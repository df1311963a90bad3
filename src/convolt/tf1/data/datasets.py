"""Data sets from arrays and generators, and their transformations."""

import builtins
import functools
import itertools
from collections.abc import Callable, Iterable
from collections.abc import Iterator as Pass
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.tf1.creation import convert_to_tensor, placeholder
from convolt.tf1.data.iterators import Iterator
from convolt.tf1.data.structures import (
    Element,
    Run,
    Source,
    Structure,
    Structured,
    components,
    skeleton,
)
from convolt.tf1.graphs import get_default_graph, name_scope
from convolt.tf1.tensors import Tensor, convert, convert_integers
from convolt.tf1.values import as_array

Passes = Callable[[], Pass[Element]]


def _values(run: Run, tensors: list[Tensor]) -> list[Array]:
    """Plain values stay out of the session, which would copy them."""
    return [
        x.node.known() if x.graph is None else np.asarray(run(x), x.node.dtype) for x in tensors
    ]


def _structure(like: Any, nodes: list[Node]) -> Structure:
    return Structure(like, [x.dtype for x in nodes], [x.shape for x in nodes])


class Dataset(Structured):
    def __init__(self, structure: Structure, source: Source) -> None:
        self.structure, self._source = structure, source

    def __repr__(self) -> str:
        return f"<Dataset {self.structure}>"

    @staticmethod
    def from_tensors(tensors: Any) -> "Dataset":
        like = skeleton(tensors)
        parts = [convert(x) for x in components(like, tensors)]
        structure = _structure(like, [x.node for x in parts])
        return Dataset(structure, lambda run: [_values(run, parts)].__iter__)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> "Dataset":
        whole = Dataset.from_tensors(tensors)
        counts = {shape[:1] for shape in whole.structure.shapes if shape is not None} - {(None,)}
        if len(counts) > 1 or () in counts:
            raise ValueError(f"the tensors are {whole.structure}, expected one size of axis 0")
        return whole.unbatch()

    @staticmethod
    def range(*args: int) -> "Dataset":
        return Dataset.from_generator(builtins.range(*args).__iter__, np.int64, ())

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
    ) -> "Dataset":
        structure = Structure.declared(output_types, output_shapes)
        arguments = [convert(one) for one in args or ()]

        def checked(value: Any, dtype: Any, shape: shapes.PartialShape) -> Array:
            array = as_array(value, dtype) if dtype.hasobject else np.array(value, dtype)
            if not shapes.compatible(array.shape, shape):
                raise ValueError(
                    f"the generator gave shape {array.shape}, expected {shapes.describe(shape)}"
                )
            return array

        def elements(given: list[Array]) -> Pass[Element]:
            for item in generator(*(x if x.ndim else x[()] for x in given)):
                values = components(structure.skeleton, item)
                yield list(map(checked, values, structure.dtypes, structure.shapes))

        return Dataset(structure, lambda run: functools.partial(elements, _values(run, arguments)))

    @staticmethod
    def zip(datasets: Any) -> "Dataset":
        outer = skeleton(tuple(datasets) if isinstance(datasets, list) else datasets)
        parts: list[Dataset] = components(outer, datasets)
        structures = [part.structure for part in parts]
        structure = Structure(
            Structure(outer, (), ()).nested(one.skeleton for one in structures),
            [dtype for one in structures for dtype in one.dtypes],
            [shape for one in structures for shape in one.shapes],
        )

        def source(run: Run) -> Passes:
            each = [part._source(run) for part in parts]
            return lambda: (
                [x for element in elements for x in element]
                for elements in builtins.zip(*(passes() for passes in each), strict=False)
            )

        return Dataset(structure, source)

    def _with(
        self,
        change: Callable[..., Pass[Element]],
        *numbers: Any,
        structure: Structure | None = None,
    ) -> "Dataset":
        """`change` takes the passes over this data set and the numbers, which may be tensors."""
        tensors = [convert_integers("a count", number) for number in numbers]

        def source(run: Run) -> Passes:
            return functools.partial(change, self._source(run), *map(int, _values(run, tensors)))

        return Dataset(structure or self.structure, source)

    def repeat(self, count: Any = None) -> "Dataset":
        def repeated(passes: Passes, count: int) -> Pass[Element]:
            for _ in itertools.count() if count < 0 else range(count):
                elements = passes()
                if (first := next(elements, None)) is None:
                    return
                yield first
                yield from elements

        return self._with(repeated, -1 if count is None else count)

    def take(self, count: Any) -> "Dataset":
        return self._with(lambda passes, n: itertools.islice(passes(), None if n < 0 else n), count)

    def skip(self, count: Any) -> "Dataset":
        return self._with(
            lambda passes, n: iter(()) if n < 0 else itertools.islice(passes(), n, None), count
        )

    def batch(self, batch_size: Any, drop_remainder: bool = False) -> "Dataset":
        def batches(passes: Passes, size: int) -> Pass[Element]:
            if size < 1:
                raise ValueError(f"batch_size is {size}, expected at least 1")
            elements, least = passes(), size if drop_remainder else 1
            while len(batch := list(itertools.islice(elements, size))) >= least:
                yield [np.stack(column) for column in zip(*batch, strict=True)]

        known = convert(batch_size).node.value
        size = int(known) if drop_remainder and known is not None else None
        structure = self.structure.with_shapes(lambda shape: (size, *shape))
        return self._with(batches, batch_size, structure=structure)

    def unbatch(self) -> "Dataset":
        def rows(passes: Passes) -> Pass[Element]:
            for arrays in passes():
                if len(counts := {len(x) for x in arrays}) > 1:
                    raise ValueError(f"the tensors have {sorted(counts)} rows, expected one number")
                yield from ([x[row, ...] for x in arrays] for row in range(len(arrays[0])))

        return self._with(rows, structure=self.structure.with_shapes(lambda shape: shape[1:]))

    def shuffle(
        self,
        buffer_size: Any,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = None,
    ) -> "Dataset":
        given = [one % 2**63 for one in (get_default_graph().seed, seed) if one is not None]
        size = convert_integers("buffer_size", buffer_size)

        def source(run: Run) -> Passes:
            passes, seeds = self._source(run), np.random.SeedSequence(given or None)
            (count,) = map(int, _values(run, [size]))
            if count < 1:
                raise ValueError(f"buffer_size is {count}, expected at least 1")
            if reshuffle_each_iteration is False:
                return lambda: _shuffled(passes(), count, seeds)
            return lambda: _shuffled(passes(), count, *seeds.spawn(1))

        return Dataset(self.structure, source)

    def _traced(self, function: Callable[..., Any]) -> tuple[list[Tensor], Any]:
        """Placeholders for an element, and what the function makes of them."""
        with name_scope(None, "Dataset"):
            inputs = list(map(placeholder, self.structure.dtypes, self.structure.shapes))
            element = self.structure.nested(inputs)
            return inputs, function(*element) if type(element) is tuple else function(element)

    def map(self, map_func: Callable[..., Any], num_parallel_calls: object = None) -> "Dataset":
        """The function adds to the graph once, and a session runs that for each element."""
        inputs, result = self._traced(map_func)
        like = skeleton(tuple(result) if isinstance(result, list) else result)
        outputs = [convert_to_tensor(x) for x in components(like, result)]
        structure = _structure(like, [x.node for x in outputs])

        def source(run: Run) -> Passes:
            passes = self._source(run)
            return lambda: (
                list(map(np.asarray, run(outputs, zip(inputs, x, strict=True)), structure.dtypes))
                for x in passes()
            )

        return Dataset(structure, source)

    def filter(self, predicate: Callable[..., Any]) -> "Dataset":
        inputs, keeps = self._traced(predicate)

        def source(run: Run) -> Passes:
            passes = self._source(run)
            return lambda: (x for x in passes() if run(keeps, zip(inputs, x, strict=True)))

        return Dataset(self.structure, source)

    def concatenate(self, dataset: "Dataset") -> "Dataset":
        own = self.structure
        order = own.with_shapes(lambda _: None).order_of(dataset.structure)
        others = [dataset.structure.shapes[at] for at in order]
        both = Structure(own.skeleton, own.dtypes, list(map(shapes.common, own.shapes, others)))

        def source(run: Run) -> Passes:
            first, second = self._source(run), dataset.fitted_to(both)(run)
            return lambda: itertools.chain(first(), second())

        return Dataset(both, source)

    def cache(self, filename: str = "") -> "Dataset":
        refuse_arguments("cache", filename=filename or None)

        def source(run: Run) -> Passes:
            passes = self._source(run)
            everything = functools.cache(lambda: list(passes()))
            return lambda: iter(everything())

        return Dataset(self.structure, source)

    def prefetch(self, buffer_size: Any) -> "Dataset":
        """A hint. The cores are busy with the run, so an element is made when it is needed."""
        return self

    def apply(self, transformation_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        return transformation_func(self)

    def fitted_to(self, structure: Structure) -> Source:
        """Its elements in another structure's order. Raises a TypeError unless they fit that."""
        order = structure.order_of(self.structure)
        return self._with(lambda passes: ([x[at] for at in order] for x in passes()))._source

    def make_one_shot_iterator(self) -> Iterator:
        return Iterator.over(self.structure, self._source, is_one_shot=True)

    def make_initializable_iterator(self) -> Iterator:
        return Iterator.over(self.structure, self._source, is_one_shot=False)


def _shuffled(elements: Pass[Element], size: int, seeds: np.random.SeedSequence) -> Pass[Element]:
    """Draws each element from a buffer, which the next one then fills up."""
    generator, buffer = np.random.default_rng(seeds), list(itertools.islice(elements, size))
    for element in elements:
        at = generator.integers(size)
        yield buffer[at]
        buffer[at] = element
    yield from (buffer[at] for at in generator.permutation(len(buffer)))
