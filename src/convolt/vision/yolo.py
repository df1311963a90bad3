"""The outputs of Ultralytics' exports, as boxes and the probabilities of their classes."""

import ast
import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from convolt.arrays import Array, Pair, Shape
from convolt.errors import ShapeError

# YOLOv5 has three anchors for each place of grids with these strides. Its larger models add 64.
_ANCHORS, _STRIDES = 3, (8, 16, 32, 64)
# With these tasks, a box comes first and is followed by more, which is left out.
_TASKS = "detect", "segment", "pose"


class Layout(enum.Enum):
    """What the output holds for one picture. Boxes are in the input's pixels."""

    ROWS = "YOLOv5: a row of centre, size, objectness and class scores for each box"
    COLUMNS = "YOLOv8 and 11: a column of centre, size and class scores for each box"
    FINAL = "end to end: a row of corners, score and class for each box that is kept"


def literal(metadata: Mapping[str, str], key: str) -> Any:
    """An entry, which Ultralytics writes as Python would print it. None if it is not there."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise ValueError(
            f"its metadata {key!r} is {metadata[key][:60]!r}, which is no value"
        ) from None


def class_names(metadata: Mapping[str, str]) -> list[str]:
    """Empty if the model has none."""
    names = literal(metadata, "names") or []
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number), number) for number in range(len(names))]
    if not isinstance(names, list | tuple):
        raise ValueError(f"its metadata 'names' is {names!r}, expected a name for each class")
    return list(map(str, names))


def find_layout(metadata: Mapping[str, str], shape: Shape, size: Pair, classes: int) -> Layout:
    """From the output's shape, for an input of this size. `classes` is 0 if it is not known."""
    task = metadata.get("task", "detect")
    if task not in _TASKS:
        raise ValueError(f"its task is {task!r}, expected one of {', '.join(_TASKS)}")
    if len(shape) == 3:
        _, rows, columns = shape
        grids = np.cumsum([-(-size[0] // step) * -(-size[1] // step) for step in _STRIDES])
        arguments = literal(metadata, "args")
        suppresses = isinstance(arguments, dict) and arguments.get("nms")
        is_final = suppresses or metadata.get("end2end") == "True"
        is_older = "task" not in metadata
        has_anchors = rows in _ANCHORS * grids or (classes and columns == 5 + classes and is_older)
        if columns >= 6 and (is_final or (columns == 6 and not has_anchors)):
            return Layout.FINAL
        has_columns = (
            columns in grids or rows == 4 + classes or (rows < columns and not has_anchors)
        )
        if has_columns and rows >= 4 + max(classes, 1):
            return Layout.COLUMNS
        if columns >= 5 + max(classes, 1):
            return Layout.ROWS
    expected = f"{classes} classes" if classes else "a detector"
    raise ShapeError(f"its output has shape {shape}, which is no YOLO layout for {expected}")


def decoded(output: Array, layout: Layout, classes: int, threshold: float) -> tuple[Array, ...]:
    """The boxes as centre and size, their likeliest classes, and the probabilities of those.

    Only boxes above the threshold are given. `classes` is 0 if all further values are scores.
    """
    if layout is Layout.FINAL:
        rows = output[output[:, 4] > threshold].astype(float)
        low, high, class_ids = rows[:, :2], rows[:, 2:4], rows[:, 5]
        if not ((class_ids >= 0) & (class_ids < (classes or 1 << 20))).all():
            raise ValueError(f"its output has a class outside 0 to {(classes or 1 << 20) - 1}")
        return np.hstack([(low + high) / 2, high - low]), class_ids.astype(int), rows[:, 4]
    columns = output if layout is Layout.COLUMNS else output.T
    first = 4 + (layout is Layout.ROWS)
    scores = columns[first : first + classes if classes else None]
    probabilities = scores.max(0).astype(float) * (columns[4] if layout is Layout.ROWS else 1)
    chosen = np.flatnonzero(probabilities > threshold)
    return columns[:4, chosen].T.astype(float), scores[:, chosen].argmax(0), probabilities[chosen]
