"""ONNX's operators, each as a function of tensors whose keywords are its attributes."""

import importlib

from convolt.onnx.operators.registry import TRANSLATORS

_MODULES = (
    "arithmetic audio contractions fusions indexing layers noise normalization pooling recurrent "
    "resize retired sampling selection sequences shapes"
)
for _module in _MODULES.split():  # each adds its operators to the table
    importlib.import_module(f"{__name__}.{_module}")

FLOW_ATTRIBUTES = {
    "If": {"else_branch", "then_branch"},
    "Loop": {"body"},
    "Scan": {
        "body", "directions", "num_scan_inputs", "scan_input_axes", "scan_input_directions",
        "scan_output_axes", "scan_output_directions",
    },
    "SequenceMap": {"body"},
}  # fmt: skip
"""The operators that hold graphs, which the importer translates itself."""

OPERATORS = frozenset({*TRANSLATORS, *FLOW_ATTRIBUTES})
"""The names of those that are supported."""
