"""A frozen graph as a `Network`."""

from collections.abc import Collection, Sequence

from convolt.arguments import check_tensor_names
from convolt.ir.deferred import Deferred
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops.sources import Placeholder, Variable, placeholder
from convolt.ir.passes.constants import drop_identity
from convolt.ir.shapes import common
from convolt.ir.walk import rewrite, walk
from convolt.runtime.network import Network
from convolt.tf1.files.graph_defs import GraphDef, NodeDef
from convolt.tf1.files.importing import VARIABLES, WITHOUT_RESULT, Importer, Untranslated
from convolt.tf1.files.stored_graph import Output, StoredGraph
from convolt.tf1.graphs import Graph
from convolt.tf1.reshaping import identity
from convolt.tf1.tensors import Operation, Tensor, unnamed_tensor

_NO_OUTPUTS = *WITHOUT_RESULT, *VARIABLES, "Const", "Placeholder", "PlaceholderWithDefault"
_MOST_FAULTS = 8  # in one message


def chosen(condition: Node, if_true: Node, if_false: Node) -> list[Node]:
    """The builder of a `Merge`. Pickles name this function, so it stays here."""
    return [if_true if condition.known() else if_false]


class _FrozenImporter(Importer):
    """A network has no variables to assign, and is compiled for each value of a flag."""

    def __init__(self, stored: StoredGraph, cuts: Collection[Output]) -> None:
        super().__init__(stored, {})
        self._cuts = cuts

    def operation(self, node: NodeDef) -> Operation:
        op = super().operation(node)
        for cut in self._cuts:
            if cut.node == node.name and cut.port < len(op.nodes):
                like = op.nodes[cut.port]
                fed = placeholder(like.dtype, like.shape, f"input {str(cut)!r}")
                self.replaced[cut] = unnamed_tensor(fed)
        return op

    def waits_for(self, node: NodeDef) -> list[Operation]:
        return []

    def with_default(self, node: NodeDef, name: str, default: Tensor) -> Operation:
        if Output(node.name) in self._cuts:
            return super().with_default(node, name, default)
        return identity(default, f"{name}/").op

    def merged(
        self, condition: Tensor, if_true: Tensor, if_false: Tensor
    ) -> tuple[list[Node], list[Tensor]]:
        inputs = [condition, if_true, if_false]
        flag, first, second = (x.node for x in inputs)
        if flag.value is not None:
            return chosen(flag, first, second), inputs
        expected = common_dtype("Merge", "", first, second), common(first.shape, second.shape)
        return [Deferred(chosen, 0, expected)(flag, first, second)], inputs


def load_frozen(
    source: str, data: memoryview, inputs: Sequence[str], outputs: Sequence[str]
) -> Network:
    """Makes the network between some tensors. See `convolt.load`."""
    stored = StoredGraph(GraphDef.FromString(data))
    cuts = {name: Output.named(name) for name in inputs}
    ends = {name: Output.named(name) for name in outputs} or _unread(stored)
    ends_and_cuts = [x.node for x in (*cuts.values(), *ends.values())]
    check_tensor_names(ends_and_cuts, stored.nodes)
    with Graph().as_default():
        importer = _FrozenImporter(stored, cuts.values())
        importer.add(ends_and_cuts)
    results = rewrite([importer.tensor(x).node for x in ends.values()], drop_identity)
    nodes = list(walk(results))
    _refuse_gaps(nodes)
    fed = {name: importer.tensor(x).node for name, x in cuts.items()}
    needed = {x for x in nodes if isinstance(x.op, Placeholder)}.difference(fed.values())
    for name in stored.nodes:  # in the file's order
        op = importer.operations.get(name)
        if op and op.nodes[0] in needed:
            fed[str(Output(name))] = op.nodes[0]
    return Network(source, fed, dict(zip(ends, results, strict=True)))


def _unread(stored: StoredGraph) -> dict[str, Output]:
    """The results that no node reads, apart from what is left over in branches."""
    last = {node.name for node in stored.in_order(stored.nodes) if node.op not in _NO_OUTPUTS}
    ends = [Output(name) for name in stored.nodes if name in last and name not in stored.ports]
    found = {str(x): x for x in ends if not stored.branches(x)}
    if not found:
        raise ValueError("the graph has no outputs")
    return found


def _refuse_gaps(nodes: Sequence[Node]) -> None:
    """Raises a ValueError that names all that the outputs need and a network cannot have."""
    if variables := [x.label for x in nodes if isinstance(x.op, Variable)]:
        raise ValueError(
            f"the graph is not frozen, since {variables[0]} is a variable; restore its checkpoint "
            "with convolt.tf1.train.import_meta_graph"
        )
    builders = (x.op.build for x in nodes if isinstance(x.op, Deferred))
    by_kind = {(x.op, x.reason): x for x in builders if isinstance(x, Untranslated)}
    if not by_kind:
        return
    unknown = sorted(op for op, reason in by_kind if not reason)
    faults = [f"unsupported ops: {', '.join(unknown)}"] if unknown else []
    faults += [str(x) for x in by_kind.values() if x.reason][:_MOST_FAULTS]
    first = next(iter(by_kind.values())).name
    raise ValueError(f"{'; '.join(faults)}; inputs= or outputs= can leave out a node like {first}")
