"""`Trainer`: a network that is written in `Layers`, on the shared step and loop."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt.arguments import one_of, whole_number, whole_numbers
from convolt.arrays import Array, real_array
from convolt.errors import error_context
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.ir.gradients import gradients
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import reshape
from convolt.ir.walk import rewrite
from convolt.runtime.network import Network
from convolt.train.data import shuffled_batches
from convolt.train.launch import world
from convolt.train.layers import Layers
from convolt.train.loop import Progress, run_loop
from convolt.train.objective import LossLike, Objective, ShapeLike, nodes_of
from convolt.train.optimizers import Optimizer
from convolt.train.ranks import Ranks
from convolt.train.schedules import rate_at
from convolt.train.state import MAX_SEED, State
from convolt.train.step import MiniBatch, Step, StepGraph, StepResult

Targets = ArrayLike | Sequence[ArrayLike]

# In dropout's key, the rank lies above this many bits of the step, which no run outgrows.
_STEP_BITS = 40


class Trainer:
    """A network with its parameters, its optimizer, and all else that decides the next step.

    Args:
        network: A function that takes `Layers` and a batch, and returns the output, or a tuple of
            several. It is called twice, for training and for prediction, and must use the same
            layers in the same order.
        input_shape: The shape of one example, without the batch.
        optimizer: An `SGD` or an `Adam`.
        loss: "cross_entropy" on class numbers, or "binary_cross_entropy" or "squared_error" on
            targets of the output's shape. The first two take logits. Several outputs may each
            have their own, and the losses are added. It may also be a function of the output and
            the target, which are tuples if there are several. Its result is averaged.
        target_shape: For such a function, the shape of one example's target, or a list of those
            for several targets. The default is the outputs' shapes.
        seed: The seed of the first weights, of dropout, and of the order of examples.
        dtype: float32 or float64.
        parallel: Whether the ranks share each batch, if a launcher such as mpiexec started them.

    Raises:
        ValueError: There is no such loss or dtype, or a number is out of range.
        TypeError: The network or the loss returns something other than nodes.
        ShapeError: A layer does not fit its input.
        ImportError: A launcher started several ranks, but MPI cannot be used.
    """

    def __init__(
        self,
        network: Callable[[Layers, Node], Node | Sequence[Node]],
        input_shape: Sequence[int],
        optimizer: Optimizer,
        *,
        loss: LossLike = "cross_entropy",
        target_shape: ShapeLike | None = None,
        seed: int = 0,
        dtype: DTypeLike = np.float32,
        parallel: bool = True,
    ) -> None:
        self._ranks = world() if parallel else Ranks()
        self._is_synchronized = self._ranks.size == 1
        one_of("dtype", np.dtype(dtype).name, ("float32", "float64"))
        seed = whole_number("seed", seed, minimum=0, maximum=MAX_SEED)
        self._optimizer, self._state = optimizer, State()
        self._seed = self._state.variable("seed", lambda: np.array(seed, np.int64))
        self._steps = self._state.variable("step", lambda: np.array(0, np.int64))
        self._x = placeholder(dtype, (None, *whole_numbers("input_shape", input_shape)), "x")
        self._rate = placeholder(dtype, (), "rate")

        layers = Layers(self._state, seed, self._dropout_key())
        y = network(layers, self._x)
        self._objective, self._has_several = (
            Objective(y, loss, target_shape),
            not isinstance(y, Node),
        )
        mean_loss = self._objective.loss
        graph = StepGraph(
            mean_loss, self._gradients(mean_loss), layers.statistics, self._update, is_mean=True
        )
        self._step = Step(graph, self._state.executor, self._ranks)
        self._predictions = nodes_of(network(Layers(self._state, seed, None), self._x))

    @property
    def steps(self) -> int:
        """The number of steps taken so far."""
        return int(self._state.executor.variables[self._steps])

    def step(self, x: ArrayLike, y: Targets) -> float:
        """Learns from one batch.

        Args:
            x: The examples, along the first axis. Every rank passes the whole batch.
            y: Their targets: class numbers, or values in the output's shape. Several are
                a tuple.

        Returns:
            The batch's mean loss before the update.

        Raises:
            ShapeError: The batch is empty, or `x` or `y` has the wrong shape.
            ValueError: A class number is out of range, or the schedule gives a wrong rate.
            RankError: Another rank has failed or ended.
        """
        images, targets = self._checked_examples(x, y)
        own = self._ranks.share(len(images))
        return self._learn(images, targets, own, len(images)).loss

    def fit(
        self,
        x: ArrayLike,
        y: Targets,
        *,
        steps: int,
        batch: int = 64,
        callback: Callable[[int, float], object] | None = None,
    ) -> list[float]:
        """Learns from shuffled batches of a data set.

        Args:
            x: All examples, along the first axis. It may be a memory map.
            y: Their targets: class numbers, or values in the output's shape. Several are
                a tuple.
            steps: The number of steps at which to end, those already taken included.
            batch: The number of examples in a step. An epoch's last short batch is left out.
            callback: It is called after each step, with the number of steps so far and the loss.

        Returns:
            The loss of each step that this call took.

        Raises:
            ShapeError: There are no examples, or `x` or `y` has the wrong shape.
            ValueError: A class number, `steps` or `batch` is out of range.
            RankError: Another rank has failed or ended.
        """
        images, targets = self._checked_examples(x, y)
        batch = min(whole_number("batch", batch, minimum=1), len(images))
        total = whole_number("steps", steps, minimum=0)
        self._synchronize()  # the seed and the step choose the batches
        seed = int(self._state.executor.variables[self._seed])
        history: list[float] = []

        def learn(indices: Array, wants_to_stop: bool) -> StepResult:
            own = indices[self._ranks.share(batch)]
            return self._learn(images, targets, own, batch, wants_to_stop)

        def report(progress: Progress) -> None:
            history.append(progress.loss)
            if callback:
                callback(self.steps, progress.loss)

        batches = shuffled_batches(len(images), batch, seed, self.steps)
        run_loop(learn, batches, done=self.steps, total=total, hooks=[report])
        return history

    def predict(self, x: ArrayLike, batch: int = 256) -> Any:
        """Runs the network without dropout, and with batch norm's running statistics.

        Args:
            x: The examples, along the first axis.
            batch: How many of them go through the network at a time.

        Returns:
            The network's output for all examples, or a tuple of its outputs.

        Raises:
            ShapeError: An example does not have the shape `input_shape`.
            ValueError: `batch` is below 1.
        """
        images = np.atleast_1d(real_array("x", x))
        batch = whole_number("batch", batch, minimum=1)
        outputs = []
        for first in range(0, max(len(images), 1), batch):  # no examples give an empty output
            feeds = {self._x: images[first : first + batch]}
            outputs.append(self._state.executor.run(self._predictions, feeds))
        joined = tuple(map(np.concatenate, zip(*outputs, strict=True)))
        return joined if self._has_several else joined[0]

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes what `predict` computes as an ONNX file, for any batch. Only rank 0 writes.

        Its input is named "input", and its outputs "output", or "output0" and so on for several.

        Args:
            path: The file. An earlier one is replaced only once the new one is complete.

        Raises:
            OSError: The file cannot be written.
        """
        if self._ranks.rank == 0:
            values = {x: constant(array) for x, array in self._state.executor.variables.items()}
            outputs = enumerate(rewrite(self._predictions, given=values))
            named = {f"output{at}" if self._has_several else "output": y for at, y in outputs}
            Network("the trained network", {"input": self._x}, named).export(path)

    def arrays(self) -> dict[str, Array]:
        """Reads the state.

        Returns:
            A copy of each array that a checkpoint holds, by its name there.
        """
        return {name: array.copy() for name, array in self._state.arrays().items()}

    def assign(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Sets some of the state, or none of it if one array does not fit.

        Args:
            arrays: Arrays with the names, shapes and dtypes that `arrays()` gives, in any strides
                and byte order. They are copied.

        Raises:
            ValueError: A name, a shape or a dtype does not fit.
        """
        copies = {}
        for name, values in arrays.items():
            array = np.asarray(values)
            copies[name] = array.astype(array.dtype.newbyteorder("="), order="C")
        self._state.replace(copies, allow_missing=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint. Only rank 0 writes.

        Args:
            path: The file. An earlier one is replaced only once the new one is complete.

        Raises:
            OSError: The file cannot be written.
        """
        if self._ranks.rank == 0:
            write_checkpoint(Path(path), self._state.arrays())

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Sets the whole state from a checkpoint, or changes nothing. Only rank 0 reads.

        Args:
            path: A file that `save` wrote for the same network and kind of optimizer.

        Raises:
            ValueError: The file is damaged, or its names, shapes or dtypes do not fit.
            OSError: The file cannot be opened.
        """
        with error_context(os.fspath(path)):
            self._state.replace(self._ranks.on_rank_zero(lambda: read_checkpoint(Path(path))))

    def _dropout_key(self) -> Node:
        """Whole numbers that differ for each seed, step and rank."""
        stream = self._steps + (self._ranks.rank << _STEP_BITS)
        return Concat(0)(reshape(self._seed, (1,)), reshape(stream, (1,)))

    def _gradients(self, loss: Node) -> dict[Node, Node]:
        """Each parameter that the loss depends on, with its gradient. The last layer is first."""
        variables = self._state.variables
        parameters = [x for name, x in variables.items() if name.startswith("parameters/")]
        pairs = list(zip(parameters, gradients([loss], parameters), strict=True))
        return {x: gradient for x, gradient in reversed(pairs) if gradient is not None}

    def _update(self, batch_gradients: Mapping[Node, Node]) -> dict[Node, Node]:
        new_values = {self._steps: self._steps + 1}
        number = cast(self._steps + 1, np.float64)
        for parameter, gradient in batch_gradients.items():
            slots = [self._slot(parameter, name) for name in self._optimizer.slot_names]
            updated, new_slots = self._optimizer.update(
                parameter, gradient, slots, self._rate, number
            )
            new_values.update(zip(slots, new_slots, strict=True))
            new_values[parameter] = updated
        return new_values

    def _slot(self, parameter: Node, slot_name: str) -> Node:
        name = f"optimizer/{parameter.label.removeprefix('parameters/')}.{slot_name}"
        return self._state.variable(name, lambda: np.zeros(parameter.sizes, parameter.dtype))

    def _synchronize(self) -> None:
        """All ranks start from the state of rank 0, even if they were given other seeds."""
        if not self._is_synchronized:
            self._state.replace(self._ranks.on_rank_zero(self._state.arrays))
            self._is_synchronized = True

    def _learn(
        self,
        images: Array,
        targets: list[Array],
        share: slice | Array,
        batch: int,
        wants_to_stop: bool = False,
    ) -> StepResult:
        """Takes a step, given this rank's share of a batch of `batch` examples."""
        self._synchronize()
        settings = {self._rate: np.array(rate_at(self._optimizer.rate, self.steps))}
        arrays = zip([self._x, *self._objective.targets], [images, *targets], strict=True)
        feeds = {node: array[share] for node, array in arrays}
        own = MiniBatch(feeds, len(feeds[self._x]))
        return self._step.run([own] if own.examples else [], batch, settings, wants_to_stop)

    def _checked_examples(self, x: ArrayLike, y: Targets) -> tuple[Array, list[Array]]:
        images = real_array("x", x)
        return images, self._objective.checked(images, y)
