"""`paddle.io`: data sets, and the loader that makes batches of tensors from them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.compat.refusals import refuse_other_names
from convolt.paddle import readers
from convolt.paddle.modes import process_state
from convolt.paddle.programs import names_of
from convolt.paddle.tensors import Tensor

__all__ = [
    "BatchSampler", "DataLoader", "Dataset", "DistributedBatchSampler", "IterableDataset", "Subset",
    "TensorDataset", "random_split",
]  # fmt: skip


class Dataset:
    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no __len__ method")


class IterableDataset(Dataset):
    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")


class TensorDataset(Dataset):
    def __init__(self, tensors: Sequence[Any]) -> None:
        self._arrays = [np.asarray(x) for x in tensors]
        if len({len(x) for x in self._arrays}) != 1:
            raise ValueError("the tensors must have one size on axis 0")

    def __getitem__(self, idx: int) -> tuple[Tensor, ...]:
        return tuple(Tensor.holding(x[idx, ...]) for x in self._arrays)

    def __len__(self) -> int:
        return len(self._arrays[0])


class Subset(Dataset):
    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[int]) -> list[Subset]:
    if sum(lengths) != len(dataset):
        raise ValueError(f"the lengths sum to {sum(lengths)}, but there are {len(dataset)} items")
    order = process_state.generator.permutation(len(dataset))
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(lengths)[:-1])]


class BatchSampler:
    """Yields lists of indices. As in Paddle, NumPy's global generator shuffles them."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("give either a dataset or a sampler")
        self.sampler = range(len(dataset)) if sampler is None else sampler
        self.batch_size = whole_number("batch_size", batch_size, minimum=1)
        self.shuffle, self.drop_last = shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        order = list(self.sampler)
        if self.shuffle:
            np.random.shuffle(order)  # noqa: NPY002
        return iter(readers.batch(order.__iter__, self.batch_size, self.drop_last)())

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """There is one process, which gets all of the data."""

    def __init__(
        self, dataset: Any, batch_size: int, *, shuffle: bool = False, drop_last: bool = False
    ) -> None:
        super().__init__(dataset, None, shuffle, batch_size, drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Every pass is shuffled anew anyway."""


def _collated(examples: Sequence[Any]) -> Any:
    """One example's structure, with a stack of all in the place of each value."""
    first = examples[0]
    if isinstance(first, Mapping):
        return {key: _collated([one[key] for one in examples]) for key in first}
    if isinstance(first, list | tuple):
        return [_collated(column) for column in zip(*examples, strict=True)]
    return list(examples) if isinstance(first, str | bytes) else np.stack(examples)


def _as_tensors(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _as_tensors(value) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return list(map(_as_tensors, batch))
    return Tensor.holding(np.array(batch)) if isinstance(batch, np.ndarray) else batch


class DataLoader:
    """Its workers are threads. The arguments after `num_workers` are hints."""

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: object = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: int = 0,
        *,
        persistent_workers: bool = False,
    ) -> None:
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.num_workers = whole_number("num_workers", num_workers, minimum=0)
        self._names = None if return_list or not feed_list else names_of(feed_list)
        is_batched = batch_size is not None or batch_sampler is not None
        self._collate = collate_fn or (_collated if is_batched else lambda examples: examples[0])
        self.batch_sampler = batch_sampler
        if isinstance(dataset, IterableDataset):
            if shuffle or batch_sampler is not None:
                raise ValueError("an IterableDataset takes neither shuffle nor a batch_sampler")
        elif batch_sampler is None:
            self.batch_sampler = BatchSampler(dataset, None, shuffle, batch_size or 1, drop_last)

    def __len__(self) -> int:
        if self.batch_sampler is None:
            raise TypeError("the loader of an IterableDataset has no length")
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        for examples in self._batches():
            batch = _as_tensors(self._collate(examples))
            listed = batch if isinstance(batch, list) else [batch]
            # For a program, Paddle gives a list with the feeds of each device.
            yield [dict(zip(self._names, listed, strict=True))] if self._names else batch

    __call__ = __iter__

    def _batches(self) -> Iterable[list[Any]]:
        if self.batch_sampler is None:
            yield from readers.batch(self.dataset.__iter__, self.batch_size or 1, self.drop_last)()
        elif not self.num_workers:
            yield from ([self.dataset[at] for at in batch] for batch in self.batch_sampler)
        else:
            with ThreadPoolExecutor(self.num_workers) as pool:
                started = (
                    pool.map(self.dataset.__getitem__, batch) for batch in self.batch_sampler
                )
                # Each batch is handed over once the next one has been started.
                for batch, _ in itertools.pairwise(itertools.chain(started, [None])):
                    yield list(batch or ())


__getattr__ = refuse_other_names(__name__)
