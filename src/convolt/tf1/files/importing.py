"""Adds a stored graph to a live one.

Every node becomes an op. One that cannot be translated gives tensors that may be fed, and that
stop only a run which needs them.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from convolt.ir import branches
from convolt.ir.deferred import Deferred
from convolt.ir.node import Node, NotKnownError, TensorType
from convolt.ir.ops import sources
from convolt.ir.shapes import PartialShape
from convolt.ir.storable import storable
from convolt.tf1 import creation
from convolt.tf1.control_flow import captured_tensors
from convolt.tf1.files.graph_defs import GraphDef, NodeDef
from convolt.tf1.files.operators import ASSIGNMENTS, DILATED, OPERATORS, translate
from convolt.tf1.files.stored_graph import (
    MAX_PORTS,
    MERGES,
    SWITCHES,
    Output,
    StoredGraph,
    control_inputs,
    data_inputs,
)
from convolt.tf1.graphs import get_default_graph
from convolt.tf1.tensors import Operation, Tensor, add_multi_output_op, add_no_op, convert

__all__ = ["import_graph_def"]

VARIABLES = "Variable", "VariableV2", "VarHandleOp"
WITHOUT_RESULT = "Assert", "NoOp"
# A damaged file's attributes can make a translation fail in any of these ways.
_FAILURES = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, NotImplementedError


@dataclass(frozen=True)
class Untranslated:
    """The builder of a node that has no translation."""

    name: str
    op: str
    reason: str = ""
    """Why it has none, if convolt does know the op."""

    def __call__(self, *_: Node) -> NoReturn:
        raise NotImplementedError(f"{self}; feed its result, or fetch what comes before it")

    def __str__(self) -> str:
        return f"{self.name} ({self.op}): {self.reason or 'convolt does not offer this op'}"


class Importer:
    """Adds nodes to the default graph, in the current name scope."""

    def __init__(self, stored: StoredGraph, replaced: Mapping[Output, Tensor]) -> None:
        self.stored, self.replaced = stored, dict(replaced)
        self.graph = get_default_graph()
        self.operations: dict[str, Operation] = {}
        """By their stored names."""
        self._untranslated: dict[str, Untranslated] = {}
        self._assigning: set[str] = set()
        """The nodes that change a variable, or come after one that does."""

    def add(self, ends: Iterable[str]) -> None:
        """Adds these nodes, and all before them."""
        for node in self.stored.in_order(ends):
            self.operations[node.name] = self.operation(node)

    def tensor(self, output: Output) -> Tensor:
        """The tensor that the readers of a stored one get."""
        if output in self.replaced:
            return self.replaced[output]
        outputs = self.operations[output.node].outputs
        if output.port >= len(outputs):
            raise ValueError(f"{output.node} has no output {output.port}")
        return outputs[output.port]

    def element(self, name: str) -> Tensor | Operation:
        """The op or the tensor with this stored name."""
        output = Output.named(name)
        if output.node not in self.operations:
            raise ValueError(f"the graph has nothing named {name!r}")
        return self.tensor(output) if ":" in name else self.operations[name]

    def operation(self, node: NodeDef) -> Operation:
        """Adds one node, whose inputs are there already."""
        # Stored names that differ only in case are kept, where new ones would be numbered.
        name, unused = self.graph.context.prefix + node.name, self.graph.unique_name(node.name)
        name = unused if name in self.graph.operations else name
        inputs = [self.tensor(x) for x in data_inputs(node)]
        try:
            waits_for = self.waits_for(node)
            with self.graph.control_dependencies(waits_for):
                return self._translated(node, name, inputs, waits_for)
        except _FAILURES as error:
            reason = str(error).removeprefix(f"{name}: ")
        lacking = self._untranslated[node.name] = Untranslated(name, node.op, reason)
        nodes = [x.node for x in inputs]
        results = [
            Deferred(lacking, 0, expected)(*nodes) for expected in self._declared_types(node)
        ]
        return Operation(self.graph, name, node.op, inputs, results)

    def waits_for(self, node: NodeDef) -> list[Operation]:
        """Those of its control inputs that change a variable. The others could change nothing."""
        controls = control_inputs(node)
        if lacking := next((x for x in controls if x in self._untranslated), None):
            first = self._untranslated[lacking]
            is_passed_on = first.reason.startswith("it runs after")
            raise ValueError(first.reason if is_passed_on else f"it runs after {first}")
        earlier = [*controls, *(x.node for x in data_inputs(node))]
        if node.op in ASSIGNMENTS or self._assigning.intersection(earlier):
            self._assigning.add(node.name)
        return [self.operations[name] for name in controls if name in self._assigning]

    def _translated(
        self, node: NodeDef, name: str, inputs: list[Tensor], waits_for: list[Operation]
    ) -> Operation:
        if node.op in WITHOUT_RESULT:
            return add_no_op(f"{name}/", waits_for)
        if node.op in VARIABLES:
            dtype, shape = node.attr["dtype"], node.attr["shape"]
            if shape is None or None in shape:
                raise ValueError("the variable's shape is not known")
            variable = sources.variable(dtype, shape, name)
            return Operation(self.graph, name, "VariableV2", (), [variable])
        if node.op in ("Placeholder", "PlaceholderV2"):
            return creation.placeholder(node.attr["dtype"], self._shape(node), f"{name}/").op
        if node.op == "PlaceholderWithDefault":
            return self.with_default(node, name, *inputs)
        results, read = self._results(node, name, inputs)
        unread = Deferred(Untranslated(name, node.op, "convolt lacks this output"), 0, _FLOATS)
        results += [unread() for _ in range(len(results), self.stored.ports.get(node.name, 0))]
        types = [(x.dtype, x.shape) for x in results]
        return add_multi_output_op(node.op, f"{name}/", lambda *_: results, read, types)[0].op

    def _results(
        self, node: NodeDef, name: str, inputs: list[Tensor]
    ) -> tuple[list[Node], list[Tensor]]:
        """A node's results, and the tensors that they are made of."""
        if node.op in SWITCHES:  # both branches are built, and `Merge` picks one
            return [inputs[0].node] * 2, inputs
        if node.op in MERGES:
            return self.merged(*map(self.tensor, self.stored.choice(node)))
        op, attributes = node.op, node.attr
        if dilated := self.stored.dilated_convolution(node, self.replaced):
            op, attributes = DILATED, {"convolution": dilated[0]}
            inputs = [self.tensor(x) for x in dilated[1]]
        if op not in OPERATORS:
            raise NotImplementedError
        build, nodes = functools.partial(translate, name, op, attributes), [x.node for x in inputs]
        try:
            return storable(build, nodes), inputs
        except NotKnownError:
            types = self._declared_types(node)
        return [Deferred(build, at, one)(*nodes) for at, one in enumerate(types)], inputs

    def with_default(self, node: NodeDef, name: str, default: Tensor) -> Operation:
        """Adds a placeholder that has a default."""
        return creation.placeholder_with_default(default, self._shape(node), f"{name}/").op

    def merged(
        self, condition: Tensor, if_true: Tensor, if_false: Tensor
    ) -> tuple[list[Node], list[Tensor]]:
        """The result of a choice between two branches, and the tensors that go into them."""
        captured = captured_tensors([if_true, if_false], lambda op: op.type in SWITCHES)
        nodes = [x.output_node for x in captured]
        chosen = branches.cond(condition.node, if_true.node, if_false.node, nodes)
        return [chosen], [condition, *captured]

    def _shape(self, node: NodeDef) -> PartialShape:
        shape: PartialShape = node.attr.get("shape")
        return shape if shape or self.stored.has_scalar_placeholders else None

    def _declared_types(self, node: NodeDef) -> list[TensorType]:
        """What the attributes tell of a node's results. Most ops keep their inputs' dtype."""
        try:
            attributes = node.attr
        except ValueError:
            attributes = {}

        def listed(keys: Sequence[str], kinds: Any) -> list[Any]:
            given: Any = next((attributes[key] for key in keys if key in attributes), [])
            items = given if isinstance(given, list) else [given]
            return [item for item in items[:MAX_PORTS] if isinstance(item, kinds)]

        dtypes = listed(_DTYPE_ATTRIBUTES, np.dtype) or [_FLOATS[0]]
        shapes = listed(("_output_shapes", "output_shapes", "shapes"), tuple | None)
        count = max(len(dtypes), len(shapes), self.stored.ports.get(node.name, 0))
        dtypes += dtypes[-1:] * (count - len(dtypes))
        return list(zip(dtypes, shapes + [None] * (count - len(shapes)), strict=True))


_FLOATS: TensorType = np.dtype(np.float32), None
_DTYPE_ATTRIBUTES = (
    "output_types", "component_types", "Tout", "dtypes", "out_type", "dtype", "Tparams", "T",
)  # fmt: skip


def imported(graph_def: GraphDef, input_map: Mapping[str, Any] | None, scope: str) -> Importer:
    """Adds all of a stored graph to the default one, in a name scope unless that is empty."""
    if not isinstance(graph_def, GraphDef):
        raise TypeError(f"graph_def is a {type(graph_def).__name__}, expected one read from a file")
    stored, graph = StoredGraph(graph_def), get_default_graph()
    graph.check_open()
    replaced = {Output.named(name): convert(x) for name, x in (input_map or {}).items()}
    if unknown := [str(x) for x in replaced if x.node not in stored.nodes]:
        raise ValueError(f"input_map has {', '.join(unknown)}, but the graph has no such tensor")
    importer = Importer(stored, replaced)
    with graph.name_scope(scope or graph.context.prefix):
        importer.add(stored.nodes)
    return importer


def import_graph_def(
    graph_def: GraphDef,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: object = None,
    producer_op_list: object = None,
) -> list[Tensor | Operation] | None:
    """TensorFlow does not use `op_dict` either, and the list of ops only drops attributes."""
    importer = imported(graph_def, input_map, "import" if name is None else name)
    return None if return_elements is None else [importer.element(x) for x in return_elements]
