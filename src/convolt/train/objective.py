"""What a `Trainer` minimizes: its targets, and the loss of its outputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of, whole_numbers
from convolt.arrays import Array, real_array
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.ops.sources import placeholder
from convolt.ir.shapes import compatible, describe
from convolt.train import functions
from convolt.train.data import check_class_numbers

LossLike = str | Sequence[str] | Callable[[Any, Any], Node]
ShapeLike = Sequence[int] | Sequence[Sequence[int]]

_LOSSES = {
    "cross_entropy": functions.cross_entropy,
    "binary_cross_entropy": functions.binary_cross_entropy,
    "squared_error": functions.squared_error,
}


def nodes_of(result: Any) -> list[Node]:
    """The outputs of a network, which has returned one or several."""
    found = list(result) if isinstance(result, tuple | list) else [result]
    if not found or not all(isinstance(one, Node) for one in found):
        raise TypeError(
            f"the network returned {result!r}, expected the output of a layer, or a tuple of such"
        )
    return found


class Objective:
    """Takes what the network has returned, and the arguments of a `Trainer`."""

    def __init__(self, result: Any, loss: LossLike, target_shape: ShapeLike | None) -> None:
        outputs = nodes_of(result)
        self.targets: list[Node] = []
        self._classes: dict[Node, int] = {}
        self._has_several = not isinstance(result, Node)
        if callable(loss):
            terms = [self._own_loss(result, outputs, loss, target_shape)]
        elif target_shape is not None:
            raise ValueError("target_shape is only for a loss that is a function")
        else:
            names = list(loss) if isinstance(loss, tuple | list) else [loss] * len(outputs)
            if len(names) != len(outputs):
                raise ValueError(f"there are {len(names)} losses for {len(outputs)} outputs")
            terms = list(map(self._named_loss, outputs, names))
        self.loss = functools.reduce(Node.__add__, map(functions.mean, terms))

    def _named_loss(self, y: Node, name: Any) -> Node:
        shape = tuple(y.shape or ())
        if one_of("loss", name, _LOSSES) == "cross_entropy":
            target = placeholder(np.int64, shape[:1] + shape[2:], "y")
            self._classes[target] = y.size(1)
        else:
            target = placeholder(y.dtype, shape, "y")
        self.targets.append(target)
        return _LOSSES[name](y, target)

    def _own_loss(
        self, result: Any, outputs: list[Node], loss: Callable[[Any, Any], Node], target_shape: Any
    ) -> Node:
        shapes = [y.shape for y in outputs]
        if target_shape is not None:
            self._has_several = any(isinstance(one, Sequence) for one in target_shape)
            given = target_shape if self._has_several else [target_shape]
            shapes = [(None, *whole_numbers("target_shape", one)) for one in given]
        self.targets = [placeholder(outputs[0].dtype, shape, "y") for shape in shapes]
        value = loss(result, tuple(self.targets) if self._has_several else self.targets[0])
        if not isinstance(value, Node):
            raise TypeError(f"the loss returned {value!r}, expected a node")
        return value

    def checked(self, images: Array, y: Any) -> list[Array]:
        """Returns an array for each target, or raises if they do not fit."""
        if self._has_several and not (isinstance(y, tuple | list) and len(y) == len(self.targets)):
            raise ShapeError(f"y is no tuple of {len(self.targets)} arrays, one for each target")
        arrays = [real_array("y", one) for one in (y if self._has_several else [y])]
        for target, array in zip(self.targets, arrays, strict=True):
            if not (images.ndim and array.ndim and len(images) == len(array) > 0):
                raise ShapeError(
                    f"x has shape {images.shape} and y has shape {array.shape}, expected the same "
                    "number of examples, and at least one"
                )
            if target in self._classes:
                check_class_numbers(array, self._classes[target])
            if not compatible(array.shape, target.shape):
                raise ShapeError(f"y has shape {array.shape}, expected {describe(target.shape)}")
        return arrays
