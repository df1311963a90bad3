"""Slim's end points: outputs that are collected under the names of their layers."""

from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.graphs import add_to_collections, get_collection, get_default_graph
from convolt.tf1.tensor_shapes import TensorShape

__all__ = ["collect_named_outputs", "convert_collection_to_dict", "last_dimension"]


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    if collections:
        vars(outputs).setdefault("aliases", []).append(alias.removesuffix("/"))
        add_to_collections(collections, outputs)
    return outputs


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    found = {
        alias: x
        for x in get_collection(collection)
        for alias in getattr(x, "aliases", [x.name.removesuffix(":0")])
    }
    if clear_collection:
        get_default_graph().clear_collection(collection)
    return found


def last_dimension(shape: TensorShape, min_rank: int = 1) -> int:
    size = shape[-1].value if (shape.ndims or 0) >= min_rank else None
    if size is None:
        raise ValueError(f"the shape is {shape}, expected {min_rank} axes, and a known last size")
    return int(size)


__getattr__ = refuse_other_names(__name__)
