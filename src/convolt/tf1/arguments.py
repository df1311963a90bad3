"""TensorFlow's conventions for arguments: deprecated aliases, and nested structures."""

from collections.abc import Iterator, Mapping
from typing import Any


def aliased(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """Returns an argument that may be given under either of two names, or None if it is not.

    Raises:
        ValueError: If both are given.
    """
    if value is not None and old_value is not None:
        raise ValueError(f"both {name} and {old_name} are given, expected one")
    return old_value if value is None else value


def leaves(nested: Any) -> Iterator[Any]:
    """Yields the items of nested lists, tuples and dictionaries, depth first."""
    if isinstance(nested, Mapping):
        nested = list(nested.values())
    if isinstance(nested, list | tuple):
        for item in nested:
            yield from leaves(item)
    else:
        yield nested


def with_leaves(nested: Any, values: Iterator[Any]) -> Any:
    """Returns a copy of a nested structure whose leaves are the next `values`."""
    if isinstance(nested, Mapping):
        copy = nested.copy() if isinstance(nested, dict) else {}
        copy.update((key, with_leaves(item, values)) for key, item in nested.items())
        return copy
    if not isinstance(nested, list | tuple):
        return next(values)
    items = [with_leaves(item, values) for item in nested]
    is_named_tuple = hasattr(nested, "_fields")
    return type(nested)(*items) if is_named_tuple else type(nested)(items)
