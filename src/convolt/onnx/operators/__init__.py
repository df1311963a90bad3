"""ONNX's operators, each as a function of tensors whose keywords are its attributes."""

import importlib

from convolt.onnx.operators.registry import TRANSLATORS

# Each module adds its operators to the table. Most models need only the first of these, and the
# others would take a tenth of the time to their first result.
_USUAL = "arithmetic indexing layers normalization pooling resize shapes"
_OTHERS = (
    "audio contractions fusions noise quantized recurrent retired sampling selection sequences"
)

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


def _import(modules: str) -> None:
    for module in modules.split():
        importlib.import_module(f"{__name__}.{module}")


def all_operators() -> frozenset[str]:
    """The names of those that are supported."""
    _import(_OTHERS)
    return frozenset({*TRANSLATORS, *FLOW_ATTRIBUTES})


def is_supported(operator: str) -> bool:
    """If so, its translator is then in the table."""
    return operator in TRANSLATORS or operator in FLOW_ATTRIBUTES or operator in all_operators()


_import(_USUAL)
