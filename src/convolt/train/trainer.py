"""Trains a network, one compiled graph per step."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt.arguments import one_of, whole_number, whole_numbers
from convolt.arrays import Array, real_array
from convolt.errors import ShapeError, error_context
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.ir.gradients import gradients
from convolt.ir.node import Node
from convolt.ir.ops import losses
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.reduction import mean
from convolt.ir.ops.sources import Assign, placeholder
from convolt.ir.ops.views import reshape
from convolt.train.layers import Layers
from convolt.train.optimizers import Optimizer, Step
from convolt.train.ranks import Ranks, world
from convolt.train.schedules import rate_at
from convolt.train.shared_step import SharedStep
from convolt.train.state import State

_LOSSES: dict[str, Callable[[Node, Node], Node]] = {
    "cross_entropy": functools.partial(losses.softmax_cross_entropy, axis=1),
    "binary_cross_entropy": losses.sigmoid_cross_entropy,
    "squared_error": losses.squared_error,
}


class Trainer:
    """A network with its parameters, its optimizer, and all else that decides the next step.

    Args:
        network: Takes `Layers` and a batch, and gives the output.
        input_shape: Of one example, without the batch.
        loss: "cross_entropy" on class numbers, or "binary_cross_entropy" or "squared_error" on
            targets of the output's shape. The first two take logits.
        seed: For the first weights, dropout, and the order of examples.
        parallel: Whether the ranks share each batch, if a launcher such as mpiexec started them.
    """

    def __init__(
        self,
        network: Callable[[Layers, Node], Node],
        input_shape: Sequence[int],
        optimizer: Optimizer,
        *,
        loss: str = "cross_entropy",
        seed: int = 0,
        dtype: DTypeLike = np.float32,
        parallel: bool = True,
    ) -> None:
        self._ranks = world() if parallel else Ranks()
        one_of("dtype", np.dtype(dtype).name, ("float32", "float64"))
        seed = whole_number("seed", seed, minimum=0, maximum=2**63 - 1)
        self._optimizer, self._state = optimizer, State()
        self._seed = self._state.variable("seed", lambda: np.array(seed, np.int64))
        self._step = self._state.variable("step", lambda: np.array(0, np.int64))
        self._x = placeholder(dtype, (None, *whole_numbers("input_shape", input_shape)), "x")
        self._rate = placeholder(dtype, (), "rate")

        # Each rank drops other cells. Steps stay below 2^40.
        draw = self._step + (self._ranks.rank << 40)
        key = Concat(0)(reshape(self._seed, (1,)), reshape(draw, (1,)))
        layers = Layers(self._state, seed, key)
        y = network(layers, self._x)
        if not isinstance(y, Node):
            raise TypeError(f"the network returned {y!r}, expected a tensor")
        self._classes = y.size(1) if one_of("loss", loss, _LOSSES) == "cross_entropy" else None
        shape = tuple(y.shape or ())
        if self._classes:
            self._targets = placeholder(np.int64, shape[:1] + shape[2:], "y")
        else:
            self._targets = placeholder(dtype, shape, "y")
        each = _LOSSES[loss](y, self._targets)
        total = mean(each, range(each.rank), keep=False)
        slopes = self._gradients(total)
        updates = self._updates(slopes)
        self._loss = Identity()(total, *layers.updates, *updates)
        self._shared = SharedStep(self._ranks, self._state, total, slopes, layers.updates, updates)
        self._prediction = network(Layers(self._state, seed, None), self._x)

    @property
    def steps(self) -> int:
        """How many have been taken."""
        return int(self._state.executor.variables[self._step])

    def step(self, x: ArrayLike, y: ArrayLike) -> float:
        """Learns from one batch, and gives its mean loss before the update."""
        images, targets = self._examples(x, y)
        share = self._ranks.share(len(images))
        return self._learn(images[share], targets[share], len(images))

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        steps: int,
        batch: int = 64,
        callback: Callable[[int, float], object] | None = None,
    ) -> list[float]:
        """Steps on shuffled batches until there have been `steps` in all, and gives the losses.

        `callback` gets the number of steps so far and the loss, after each.
        """
        images, targets = self._examples(x, y)
        self._shared.agree()  # on the seed and the step, which choose the batches
        found = []
        for chosen in self._batches(len(images), batch, steps):
            own = chosen[self._ranks.share(len(chosen))]
            found.append(self._learn(images[own], targets[own], len(chosen)))
            if callback:
                callback(self.steps, found[-1])
        return found

    def predict(self, x: ArrayLike, batch: int = 256) -> Array:
        """The output without dropout, and with batch norm's running statistics."""
        images, size = np.atleast_1d(real_array("x", x)), whole_number("batch", batch, minimum=1)
        parts = (images[first : first + size] for first in range(0, max(len(images), 1), size))
        run = self._state.executor.run
        return np.concatenate([run([self._prediction], {self._x: part})[0] for part in parts])

    def arrays(self) -> dict[str, Array]:
        """Copies of all that a checkpoint holds, by name."""
        return {name: array.copy() for name, array in self._state.arrays().items()}

    def assign(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Sets some of the state, or none of it if one array does not fit.

        Args:
            arrays: With the names, shapes and dtypes that `arrays()` gives, in any strides and
                byte order. They are copied.

        Raises:
            ValueError: A name, a shape or a dtype does not fit.
        """
        copies = {}
        for name, values in arrays.items():
            array = np.asarray(values)
            copies[name] = array.astype(array.dtype.newbyteorder("="), order="C")
        self._state.replace(copies)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file is replaced only once the new one is complete. Only rank 0 writes."""
        if self._ranks.rank == 0:
            write_checkpoint(Path(path), self._state.arrays())

    def restore(self, path: str | os.PathLike[str]) -> None:
        """From a checkpoint of the same network and kind of optimizer. Only rank 0 reads."""
        with error_context(os.fspath(path)):
            arrays = self._ranks.by_first(functools.partial(read_checkpoint, Path(path)))
            if missing := [name for name in self._state.variables if name not in arrays]:
                raise ValueError(f"it lacks {missing[0]!r}: it is of another network or optimizer")
            self._state.replace(arrays)

    def _learn(self, images: Array, targets: Array, batch: int) -> float:
        """From this rank's share of the batch."""
        self._shared.agree()
        rate = {self._rate: np.array(rate_at(self._optimizer.rate, self.steps))}
        feeds = {self._x: images, self._targets: targets}
        if self._ranks.size > 1:
            return self._shared.run(feeds, len(images) / batch, rate)
        return float(self._state.executor.run([self._loss], feeds | rate)[0])

    def _gradients(self, loss: Node) -> dict[str, Node]:
        """The last layer first, as the backward pass reaches them."""
        named = {n: x for n, x in self._state.variables.items() if n.startswith("parameters/")}
        found = list(zip(named, gradients([loss], list(named.values())), strict=True))
        return {name: slope for name, slope in reversed(found) if slope is not None}

    def _updates(self, slopes: Mapping[str, Node]) -> list[Node]:
        updates, variables = [Assign(self._step)(self._step + 1)], self._state.variables
        count = cast(self._step + 1, np.float64)

        def remember(owner: str, slot: str, advance: Callable[[Node], Node]) -> Node:
            zeros = functools.partial(np.zeros, variables[owner].sizes, variables[owner].dtype)
            old = self._state.variable(f"optimizer{owner.removeprefix('parameters')}.{slot}", zeros)
            updates.append(Assign(old)(advance(old)))
            return updates[-1]

        for name, slope in slopes.items():
            x = variables[name]
            step = Step(x, slope, self._rate, count, functools.partial(remember, name))
            updates.append(Assign(x)(self._optimizer.updated(step)))
        return updates

    def _examples(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        images, targets = real_array("x", x), real_array("y", y)
        if not (images.ndim and targets.ndim and len(images) == len(targets) > 0):
            raise ShapeError(
                f"x has shape {images.shape} and y has shape {targets.shape}, expected the same "
                "number of examples, and at least one"
            )
        if self._classes and (wrong := targets[~np.isin(targets, range(self._classes))]).size:
            raise ValueError(f"y holds {wrong[0]}, expected classes from 0 to {self._classes - 1}")
        return images, targets

    def _batches(self, examples: int, batch: int, steps: int) -> Iterator[Array]:
        """They follow from the seed and the step alone, so a resumed run sees the same."""
        size = min(whole_number("batch", batch, minimum=1), examples)
        per_epoch, seed = examples // size, int(self._state.arrays()["seed"])

        @functools.lru_cache(1)
        def order(epoch: int) -> Array:
            return np.random.default_rng([seed, epoch]).permutation(examples)

        for step in range(self.steps, whole_number("steps", steps, minimum=0)):
            epoch, index = divmod(step, per_epoch)
            yield order(epoch)[index * size : (index + 1) * size]
