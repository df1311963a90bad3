"""From a graph whose sizes are all known to a compiled graph."""

from collections.abc import Hashable, Mapping, Sequence

from convolt.arrays import Array
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.formulas import fuse_formula
from convolt.backends.cpu.packing import Packings
from convolt.backends.cpu.placement import emit_graph
from convolt.backends.cpu.rows import fuse_rows
from convolt.ir.node import Node
from convolt.ir.ops.convolution import WeightedOp
from convolt.ir.ops.quantization import Dequantize, IntegerLayer, Quantize, expand_quantization
from convolt.ir.ops.recurrent import Recurrence
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import viewed_node
from convolt.ir.passes import simplify
from convolt.ir.passes.layers import fuse_epilogue
from convolt.ir.passes.planes import has_other_rank, to_planar_window
from convolt.ir.passes.reshapes import compose_reshapes
from convolt.ir.passes.slices import join_slices
from convolt.ir.walk import rewrite, walk


def compile_graph(
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    *,
    variables: Mapping[Node, Hashable],
    packings: Packings,
    instruction_set: str,
    algorithm: str,
) -> CompiledGraph:
    """Compiles a simplified graph.

    Args:
        inputs: The placeholders, in the order in which a run takes their arrays.
        outputs: The nodes whose values a run returns.
        variables: A name for each input that seldom changes. Weights among those stay packed for
            as long as a run is given the same array, which nobody may write to.
        packings: The packed weights that the compiled graphs of one model share.
        instruction_set: Empty for the best that the CPU has.
        algorithm: For each convolution that it can serve. The others are direct.
    """
    outputs = _fused(outputs)
    nodes = list(walk(outputs))
    weights = {node.inputs[1] for node in nodes if isinstance(node.op, WeightedOp | IntegerLayer)}
    if any(isinstance(node.op, Recurrence) for node in nodes):
        from convolt.backends.cpu.recurrences import step_compiler

        def compile_step(given: Sequence[Node], state: Node) -> CompiledGraph:
            return compile_graph(
                given,
                simplify([state], evaluate),
                variables={},
                packings=packings,
                instruction_set=instruction_set,
                algorithm="direct",
            )

        outputs = rewrite(outputs, step_compiler(compile_step))
    kept = [node for node in weights if node.value is not None or viewed_node(node) in variables]
    emitter = Emitter(
        packings,
        weight_bytes=sum(node.nbytes for node in kept),
        instruction_set=instruction_set,
        algorithm=algorithm,
    )
    fed = {x: emitter.input(x.sizes, x.dtype, variable=variables.get(x)) for x in inputs}
    emit_graph(emitter, outputs, fed)
    return emitter.finish()


def evaluate(node: Node) -> Array:
    """Computes a node whose inputs are all constants."""
    # It is not known yet which algorithm the graph will be asked to use.
    emitter = Emitter(algorithm="direct")
    sources = [placeholder(source.dtype, source.shape) for source in node.inputs]
    constants = (BufferView.of(source.known()) for source in node.inputs)
    emit_graph(emitter, _fused([node.op(*sources)]), dict(zip(sources, constants, strict=True)))
    return emitter.finish().run([])[0]


def fuse_activations(outputs: Sequence[Node]) -> list[Node]:
    """Does the fusion that needs no sizes, which leaves fewer nodes to compile for each size."""
    return rewrite(outputs, fuse_epilogue)


def _fused(outputs: Sequence[Node]) -> Sequence[Node]:
    nodes = list(walk(outputs))
    if any(isinstance(node.op, (Quantize, Dequantize)) for node in nodes):
        outputs = rewrite(outputs, expand_quantization)
    outputs = rewrite(outputs, join_slices, compose_reshapes, fuse_epilogue, fuse_formula)
    if any(map(has_other_rank, nodes)):
        outputs = rewrite(outputs, to_planar_window)
    return fuse_rows(outputs)
