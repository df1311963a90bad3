"""`slim.model_analyzer`: the sizes of variables and of ops."""

from collections.abc import Iterable
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.graphs import Graph

__all__ = ["analyze_ops", "analyze_vars", "tensor_description"]


def tensor_description(var: Any) -> str:
    return f"({var.dtype.name} {'x'.join(map(str, var.shape)) if var.shape else '?'})"


def analyze_ops(graph: Graph, print_info: bool = False) -> int:
    """Returns the number of elements in all outputs whose shapes are known."""
    sizes = {
        op: sum(x.shape.num_elements() or 0 for x in op.outputs) for op in graph.get_operations()
    }
    if print_info:
        print("---------\nOperations: name -> (type shapes) [size]\n---------")
        for op, size in sizes.items():
            print(op.name, "\t->", ", ".join(map(tensor_description, op.outputs)), f"[{size}]")
    return sum(sizes.values())


def analyze_vars(variables: Iterable[Any], print_info: bool = False) -> tuple[int, int]:
    """Returns the number of their elements, and of their bytes."""
    sizes = [(x, x.shape.num_elements() or 0) for x in variables]
    totals = sum(size for _, size in sizes), sum(size * x.dtype.size for x, size in sizes)
    if print_info:
        print("---------\nVariables: name (type shape) [size]\n---------")
        for x, size in sizes:
            print(x.name, tensor_description(x), f"[{size}, bytes: {size * x.dtype.size}]")
        print(f"Total size of variables: {totals[0]}\nTotal bytes of variables: {totals[1]}")
    return totals


__getattr__ = refuse_other_names(__name__)
