"""ONNX's operators, each as a function of tensors whose keywords are its attributes."""

from convolt.onnx.operators import arithmetic, indexing, layers, normalization, resize, shapes
from convolt.onnx.operators.registry import TRANSLATORS, result_dtypes, translate

OPERATORS = frozenset({*TRANSLATORS, "If"})
"""The names of those that are supported."""

__all__ = [
    "OPERATORS",
    "arithmetic",
    "indexing",
    "layers",
    "normalization",
    "resize",
    "result_dtypes",
    "shapes",
    "translate",
]
