"""Meta graphs: a stored graph with its collections, and with the saver that restores it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from convolt.errors import error_context
from convolt.io import PathLike
from convolt.io.protobuf import DAMAGED, Message, message_bytes
from convolt.tf1.files import schema
from convolt.tf1.files.graph_defs import GraphDef
from convolt.tf1.files.importing import Importer, imported
from convolt.tf1.files.stored_graph import Output, data_inputs
from convolt.tf1.graphs import GraphKeys
from convolt.tf1.train.checkpoints import SUFFIX
from convolt.tf1.train.saver import Saver
from convolt.tf1.variables import Variable

__all__ = ["import_meta_graph"]

_OF_VARIABLES = (
    GraphKeys.GLOBAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES, GraphKeys.LOCAL_VARIABLES,
    GraphKeys.METRIC_VARIABLES, GraphKeys.MODEL_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
)  # fmt: skip


def import_meta_graph(
    meta_graph_or_file: PathLike,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Adds it to the default graph, and returns a saver of its variables if it has any."""
    own = Path(os.fspath(meta_graph_or_file).removesuffix(".meta") + SUFFIX)
    if own.is_file() and not Path(meta_graph_or_file).exists():
        raise NotImplementedError(f"convolt wrote {own} with no meta graph; build the graph again")
    with error_context(os.fspath(meta_graph_or_file)):
        meta = Message(message_bytes(meta_graph_or_file), schema.META_GRAPH)
        graph_def = GraphDef.FromString(bytes(meta.joined("graph_def")))
        if not graph_def.node:
            raise ValueError(f"this is not a meta graph, or {DAMAGED}")
        importer = imported(graph_def, input_map, import_scope or "")
        variables = {
            name: Variable.of_op(op)
            for name, op in importer.operations.items()
            if op.type == "VariableV2" and not op.nodes[0].dtype.hasobject
        }
        for entry in meta.messages("collection_def", schema.MAP_ENTRY):
            _collect(
                importer, variables, entry.text("key"), entry.message("value", schema.COLLECTION)
            )
        saver = meta.message("saver_def", schema.SAVER)
        if not saver.text("restore_op_name"):
            return Saver(variables) if variables else None
        by_key = _restored(importer, variables, Output.named(saver.text("restore_op_name")).node)
        return Saver(
            by_key or variables, max_to_keep=saver.integer("max_to_keep"), allow_empty=True
        )


def _collect(
    importer: Importer, variables: Mapping[str, Variable], key: str, items: Message
) -> None:
    """Restores a collection of tensors, ops or variables. Others describe loops and queues."""
    found: list[Any] = []
    for name in items.message("node_list", schema.VALUES).texts("value"):
        node = Output.named(name).node
        found.append(variables.get(node) or importer.element(name))
    stored = items.message("bytes_list", schema.VALUES)
    for item in stored.messages("value", schema.VARIABLE) if key in _OF_VARIABLES else ():
        if variable := variables.get(Output.named(item.text("variable_name")).node):
            if initializer := importer.operations.get(item.text("initializer_name")):
                variable.initializer = initializer
            variable.trainable |= key == GraphKeys.TRAINABLE_VARIABLES
            found.append(variable)
    importer.graph.get_collection_ref(key).extend(found)


def _restored(
    importer: Importer, variables: Mapping[str, Variable], restore_op: str
) -> dict[str, Variable]:
    """The variables that a saver's op assigns, by their keys in a checkpoint."""
    stored, by_key = importer.stored, {}
    for node in stored.in_order([restore_op] if restore_op in stored.nodes else []):
        if node.op not in ("Assign", "AssignVariableOp") or len(data_inputs(node)) != 2:
            continue
        target, value = map(stored.source, data_inputs(node))
        reader = stored.nodes[value.node]
        if reader.op.startswith("Restore") and len(reader.input) > 1 and target.node in variables:
            keys: Any = stored.nodes[data_inputs(reader)[1].node].attr.get("value")
            if np.size(keys) <= value.port or not isinstance(np.ravel(keys)[value.port], bytes):
                raise ValueError(DAMAGED)
            key = np.ravel(keys)[value.port].decode(errors="backslashreplace")
            if key in by_key:
                raise ValueError(f"{key} is partitioned; read it with tf.train.load_variable")
            by_key[key] = variables[target.node]
    return by_key
