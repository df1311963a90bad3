"""The tutorials' MNIST reader."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.io.idx import read_digits
from convolt.tf1.dtypes import as_dtype, float32

__all__ = ["DataSet", "Datasets", "read_data_sets"]

_CLASSES = 10


class DataSet:
    """Like the original, it shuffles with NumPy's global generator, and seeds that."""

    def __init__(
        self,
        images: Array,
        labels: Array,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: object = float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        refuse_arguments("DataSet", fake_data=fake_data)
        if len(images) != len(labels):
            raise ValueError(f"there are {len(images)} images, but {len(labels)} labels")
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        if reshape:
            images = images.reshape(len(images), np.prod(images.shape[1:]))
        if one_of("dtype", as_dtype(dtype).base_dtype.name, ("float32", "uint8")) == "float32":
            images = images.astype(np.float32) * np.float32(1 / 255)
        self.images, self.labels, self.num_examples = images, labels, len(images)
        self.epochs_completed = self._next = 0

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Array, Array]:
        """A batch at the end of an epoch is filled up from the next."""
        refuse_arguments("next_batch", fake_data=fake_data)
        if shuffle and self.epochs_completed == self._next == 0:
            self._shuffle()
        first, self._next = self._next, self._next + batch_size
        images, labels = self.images[first : self._next], self.labels[first : self._next]
        if self._next <= self.num_examples:
            return images, labels
        self.epochs_completed += 1
        self._next = batch_size - len(images)
        if shuffle:
            self._shuffle()
        images = np.concatenate([images, self.images[: self._next]])
        return images, np.concatenate([labels, self.labels[: self._next]])

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)  # noqa: NPY002
        self.images, self.labels = self.images[order], self.labels[order]


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def read_data_sets(
    train_dir: str | os.PathLike[str],
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: object = float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
) -> Datasets:
    """From the four IDX files in the folder. The training file starts with the validation set."""
    refuse_arguments("read_data_sets", fake_data=fake_data)
    (images, labels), test = (read_digits(Path(train_dir), part) for part in ("train", "t10k"))
    held = whole_number("validation_size", validation_size, minimum=0, maximum=len(images))

    def data_set(pictures: Array, numbers: Array) -> DataSet:
        if one_hot and numbers.max(initial=0) >= _CLASSES:
            raise ValueError(
                f"{train_dir} has the label {numbers.max()}, but one_hot is for 0 to 9"
            )
        targets = np.eye(_CLASSES)[numbers] if one_hot else numbers
        return DataSet(pictures[..., None], targets, dtype=dtype, reshape=reshape, seed=seed)

    return Datasets(
        data_set(images[held:], labels[held:]),
        data_set(images[:held], labels[:held]),
        data_set(*test),
    )


__getattr__ = refuse_other_names(__name__)
