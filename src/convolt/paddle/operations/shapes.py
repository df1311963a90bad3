"""Functions that rearrange elements."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.paddle.building import Name, apply, apply_call
from convolt.paddle.eager import AnyTensor
from convolt.paddle.primitives import Call


def clone(x: AnyTensor) -> AnyTensor:
    return apply("identity", x)


def reshape(x: AnyTensor, shape: Sequence[int], name: Name = None) -> AnyTensor:
    return apply("reshape", x, name=name, shape=[operator.index(size) for size in shape])


def flatten(x: AnyTensor, start_axis: int = 0, stop_axis: int = -1, name: Name = None) -> AnyTensor:
    return apply("flatten", x, name=name, first=start_axis, last=stop_axis)


def transpose(x: AnyTensor, perm: Sequence[int], name: Name = None) -> AnyTensor:
    return apply("transpose", x, name=name, axes=perm)


def squeeze(x: AnyTensor, axis: Any = None, name: Name = None) -> AnyTensor:
    return apply("squeeze", x, name=name, axes=axis)


def unsqueeze(x: AnyTensor, axis: Any, name: Name = None) -> AnyTensor:
    return apply("unsqueeze", x, name=name, axes=axis)


def concat(x: Sequence[AnyTensor], axis: int = 0, name: Name = None) -> AnyTensor:
    return apply("concat", *x, name=name, axis=axis)


def stack(x: Sequence[AnyTensor], axis: int = 0, name: Name = None) -> AnyTensor:
    return concat([unsqueeze(part, axis) for part in x], axis, name)


def split(x: AnyTensor, num_or_sections: Any, axis: int = 0, name: Name = None) -> list[AnyTensor]:
    return apply_call(Call.of("split", {"parts": num_or_sections, "axis": axis}), [x], name)


def gather(x: AnyTensor, index: AnyTensor, axis: int | None = None, name: Name = None) -> AnyTensor:
    return apply("gather", x, index, name=name, axis=int(axis or 0))


def topk(
    x: AnyTensor,
    k: int,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: Name = None,
) -> tuple[AnyTensor, AnyTensor]:
    settings = {"k": operator.index(k), "axis": -1 if axis is None else axis, "largest": largest}
    values, indices = apply_call(Call.of("top_k", settings), [x], name)
    return values, indices


def index(x: AnyTensor, key: Any) -> AnyTensor:
    """Returns `x[key]`."""
    items = key if isinstance(key, tuple) else [key]
    return apply("index", x, items=[_encoded(item) for item in items])


def _encoded(item: Any) -> Any:
    """Converts one item of an index to the plain values that the primitive takes."""
    if item is None:
        return None
    if item is Ellipsis:
        return "..."
    if isinstance(item, slice):
        return _encoded(item.start), _encoded(item.stop), _encoded(item.step)
    if np.ndim(item):
        raise NotImplementedError("convolt indexes only with numbers, slices, ... and None")
    return operator.index(item)
