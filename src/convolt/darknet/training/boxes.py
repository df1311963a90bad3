"""The label file of each picture: a line of class, centre and size for each box in it."""

import re
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import NUMBER
from convolt.darknet.training.listing import PictureList
from convolt.io.text import QUOTES, read_lines

_PICTURE_FOLDERS = "images", "jpegimages"
_IGNORED = re.compile(rf"[{QUOTES}\x1a]|#.*")
# Tools that round a box's corners may pass the picture's edge by this much.
_ROUNDING = 1e-3
_MAX_REPORTED = 3


def read_all_boxes(pictures: PictureList, classes: int) -> tuple[list[Array], list[Path]]:
    """Returns each picture's rows of centre, size and class, and the files that hold them.

    Raises:
        ValueError: A file is missing or wrong. The message has the first few faults.
    """
    boxes, files, faults = [], [], []
    for index, picture in enumerate(pictures.paths):
        try:
            files.append(_label_file(picture, pictures.about(index)))
            boxes.append(read_boxes(files[-1], classes))
        except ValueError as error:
            faults.append(str(error))
    if len(faults) > _MAX_REPORTED:
        faults[_MAX_REPORTED:] = [f"and {len(faults) - _MAX_REPORTED:,} more pictures have faults"]
    if faults:
        raise ValueError("; ".join(faults))
    return boxes, files


def _label_file(picture: Path, about: str) -> Path:
    """Beside the picture, or else in a folder `labels` in the place of `images` or of its own."""
    if not picture.is_file():
        raise ValueError(f"{about}: there is no picture {picture}")
    beside = picture.with_suffix(".txt")
    if beside.is_file():
        return beside
    *folders, name = beside.absolute().parts
    depths = [at for at, folder in enumerate(folders) if folder.lower() in _PICTURE_FOLDERS]
    for depth in [*reversed(depths), len(folders) - 1]:
        if (parallel := Path(*folders[:depth], "labels", *folders[depth + 1 :], name)).is_file():
            return parallel
    raise ValueError(
        f"{about}: {picture} has no {name} beside it or in a labels folder; a picture of nothing "
        "needs an empty one"
    )


def read_boxes(path: Path, classes: int) -> Array:
    """The rows of centre, size and class in one file, which may be empty."""
    rows = []
    for number, written in read_lines(path)[0]:
        if fields := _fields(written):
            try:
                rows.append(_box(fields, classes))
            except ValueError as error:
                raise ValueError(
                    f"{path}, line {number}: found {written[:60]!r}, {error}"
                ) from None
    return np.array(rows, np.float32).reshape(-1, 5)


def _fields(line: str) -> list[str]:
    """Commas part them, unless there are five without that, which then have decimal commas."""
    text = _IGNORED.sub("", line).lower()
    fields = [field.strip(",") for field in text.replace(";", " ").split()]
    if len(fields) == 5:
        return [field.replace(",", ".") for field in fields]
    return re.findall(r"[^\s,;]+", text)


def _box(fields: list[str], classes: int) -> list[float]:
    if len(fields) != 5 or not all(map(NUMBER.fullmatch, fields)):
        raise ValueError(
            "expected five numbers: the class, the centre's x and y, the width and the height"
        )
    class_id, *box = map(float, fields)
    if not (class_id.is_integer() and 0 <= class_id < classes):
        raise ValueError(f"expected a class from 0 to {classes - 1}")
    if not all(-_ROUNDING <= value <= 1 + _ROUNDING for value in box):
        raise ValueError("expected a centre and a size from 0 to 1, as shares of the picture's")
    if np.float32(min(box[2:])) <= 0:
        raise ValueError("expected a width and a height above 0")
    return [*(min(max(value, 0), 1) for value in box), class_id]
