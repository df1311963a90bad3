"""Darknet's `network`."""

import functools
import itertools
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convolt import _core
from convolt.arguments import one_of, real_number, whole_number
from convolt.arrays import Array, Shape, float_dtype, real_array
from convolt.backends.cpu.memory import contiguous
from convolt.compat.contexts import temporarily_set
from convolt.darknet import rates
from convolt.darknet.cfg import MAX_BATCH, read_cfg
from convolt.darknet.fusing import fuse
from convolt.darknet.layers import check_kinds, make_layers
from convolt.darknet.layers.heads import Head
from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.losses import Loss
from convolt.darknet.layers.types import FLOAT, State
from convolt.darknet.layers.update import SETTINGS
from convolt.darknet.resizing import resized
from convolt.darknet.sharing import BatchShare
from convolt.darknet.step import CompiledStep, Examples, Parameters
from convolt.darknet.weights import read_for_other_classes, read_weights, write_weights
from convolt.errors import ShapeError
from convolt.io import PathLike
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.ir.precision import PRECISIONS
from convolt.lru import LruCache
from convolt.runtime import network as engine
from convolt.train.ranks import Ranks
from convolt.train.step import StepResult
from convolt.vision import grids, images
from convolt.vision.detection import Detection

_PICKLE_VERSION = 1
_ALONE = Ranks()
# A compiled step holds packed weights, so only a small network keeps one for each random size.
_MAX_KEPT_WEIGHTS, _MAX_KEPT_STEPS = 1 << 24, 16
_FOR_PICTURES = (
    "angle aspect exposure flip hue label_smooth_eps max_crop min_crop mosaic saturation"
)
_LACKING = """adam adversarial_lr attention blur contrastive cutmix dynamic_minibatch ema_alpha
gaussian_noise mixup track unsupervised weights_reject_freq badlabels_rejection_percentage
equidistant_point num_sigmas_reject_badlabels"""
_IDLE = """augment_speed b1 b2 contrastive_color contrastive_jit_flip eps loss_scale max_chart_loss
max_epochs mosaic_bound optimized_memory resize_step seen try_fix_nan use_cuda_graph
workspace_size_limit_mb"""


class Network:
    """A network from a cfg, with the weights of a file or with fresh ones.

    Args:
        cfg: The path of the cfg.
        weights: The path of a weights file, or None for fresh weights.
        partial: Whether the weights file may end after any layer. Later layers start fresh.
        layers: If given, only so many of the file's layers are read, and `seen` starts from zero.
        seed: The seed of fresh weights, of dropout and of [crop].
        algorithm: "auto" picks the fastest for each convolution. "direct", "winograd" or "fft"
            serves each one that it can, and the others are direct.
        other_classes: Whether the weights may be those of this detector for another number of
            classes. What concerns the classes then starts fresh, and `seen` from zero.
        precision: "high" lets `fused` and `detect` run layers on 16-bit integers.

    Raises:
        ValueError: There is no such algorithm, or a file is damaged or needs something that
            convolt lacks. The message names the file and the line.
    """

    stored_classes: int | None = None
    _precision = "highest"  # earlier pickles have none

    def __init__(
        self,
        cfg: PathLike,
        weights: PathLike | None = None,
        partial: bool = False,
        *,
        layers: int | None = None,
        seed: int = 0,
        algorithm: str = "auto",
        other_classes: bool = False,
        precision: str = "highest",
    ) -> None:
        self._precision = one_of("precision", precision, PRECISIONS)
        self._algorithm = one_of("algorithm", algorithm, CPU_ALGORITHMS)
        self.section, *sections = read_cfg(Path(cfg))
        check_kinds(sections)
        net, self.seed = self.section, whole_number("seed", seed, minimum=0, maximum=2**63 - 1)
        net.refuse("time_steps", off=1)
        net.lack_in_training(_LACKING)
        net.accept(f"{_FOR_PICTURES} {_IDLE} {rates.KEYS} inputs")
        if "inputs" in net.options and "width" not in net.options:
            self.c, self.h, self.w = net.whole("inputs", minimum=1), 1, 1
        else:
            self.c, self.h, self.w = (
                net.whole(key, minimum=1) for key in ("channels", "height", "width")
            )
        self.subdivisions = net.whole("subdivisions", 1, 1, MAX_BATCH)
        mini_batch = max(net.whole("batch", 1, 1, MAX_BATCH) // self.subdivisions, 1)
        self.batch = mini_batch * self.subdivisions
        """The images of one update."""
        self.learning_rate = net.real("learning_rate", 0.001)
        self.momentum = net.real("momentum", 0.9)
        self.decay, self.max_batches = net.real("decay", 0.0001), net.whole("max_batches", 0)
        self.letter_box = net.flag("letter_box")
        net.warn_of_unknown()

        self.layers = make_layers(sections, self.shape, mini_batch, self.seed, algorithm)
        self.heads = [layer for layer in self.layers if isinstance(layer, Head)]
        self._last = next((x for x in reversed(self.layers) if x.type != "cost"), self.layers[0])
        self.inputs, self.outputs = self.c * self.h * self.w, self._last.outputs
        self.seen = 0
        """The images that it has been trained on."""
        if layers is not None:
            whole_number("layers", layers, minimum=0, maximum=len(self.layers))
        self.stored_classes = None
        """The number of classes that the weights were made for, if that is not the cfg's."""
        if weights is not None and other_classes and layers is None:
            self.stored_classes = read_for_other_classes(Path(weights), self.layers)
        if weights is not None and self.stored_classes is None:
            self.seen = read_weights(Path(weights), self.layers, partial, layers)
        self._input: Array | None = None
        self._snapshot: tuple[list[int], engine.Network] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the graphs and the rate policy, which are made again when needed."""
        self.layers[0].catch_up()
        state = vars(self) | {"_snapshot": None, "version": _PICKLE_VERSION}
        state.pop("_policy", None)
        state.pop("_steps", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("version")
        if version != _PICKLE_VERSION:
            raise ValueError(
                f"the pickled network is version {version}, expected {_PICKLE_VERSION}"
            )
        vars(self).update(state)
        for head in self.heads:  # earlier pickles lack it
            head.image_size = self.w, self.h

    @property
    def algorithm(self) -> str:
        """The algorithm that its convolutions use."""
        return self._algorithm

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width of an input image."""
        return self.c, self.h, self.w

    @property
    def updates(self) -> int:
        """The number of updates that it has had."""
        return self.seen // self.batch

    @property
    def cost(self) -> float:
        """The cost of the last forward pass: the mean over the layers that have one."""
        costs = [float(layer.cost) for layer in self.layers if layer.has_cost]
        return sum(costs) / max(len(costs), 1)

    @property
    def current_rate(self) -> float:
        """The learning rate that the cfg's policy gives for `updates`."""
        return self._policy(self.learning_rate, self.updates)

    @functools.cached_property
    def _policy(self) -> rates.Policy:
        """First used when training starts, which is the time to say what it lacks."""
        for layer in self.layers:
            layer.check_training()
        if not self.heads:
            self.section.lack_in_training("mosaic")
        policy = rates.read_policy(self.section, self.max_batches)
        for section in (self.section, *(layer.section for layer in self.layers)):
            for message in section.lacking:
                warnings.warn(message, stacklevel=5)
        return policy

    def check_training(self) -> None:
        """Warns once of the cfg's training options that convolt lacks.

        Raises:
            ValueError: The network cannot be trained.
        """
        self._policy(0, 0)

    def forward(self, x: ArrayLike, truth: ArrayLike | None = None, train: bool = False) -> Array:
        """Runs the layers one by one, and fills their fields.

        Args:
            x: Any number of images, as floats in (N, C, H, W).
            truth: What the [softmax] and [cost] layers compare their outputs with, or in training
                the boxes for [yolo] layers.
            train: Whether batch norm, dropout and [crop] behave as in training.

        Returns:
            The output of the last layer that is not a [cost].

        Raises:
            ShapeError: `x` or `truth` does not fit the network.
            ValueError: `train` is true, but the network cannot be trained.
        """
        if train:
            self.check_training()
        self._input = self._images(x, self.shape)
        for layer in self.layers:
            layer.replay = None
        state = State(self._input, None, None if truth is None else np.asarray(truth), train)
        for layer in self.layers:
            layer.forward(state)
            state.input = layer.output
        return self._last.output

    def backward(self) -> None:
        """Adds the last forward pass's deltas to the updates, and counts its images as seen.

        Raises:
            RuntimeError: There was no forward pass.
            ValueError: The network cannot be trained.
        """
        self.layers[0].catch_up()
        if self._input is None:
            raise RuntimeError("backward needs a forward pass first")
        self.check_training()
        for layer in self._backward_layers():
            before = self.layers[layer.index - 1] if layer.index else None
            share = layer.propagate(before.output if before else self._input, bool(before))
            if before and share is not None:
                before.receive(share)
        self.seen += len(self._input)

    def _backward_layers(self) -> Iterator[Layer]:
        """A `stopbackward` of 1 ends the pass for good, and a higher one until that update."""
        for layer in reversed(self.layers):
            if layer.stopbackward == 1 or layer.stopbackward > self.updates:
                return
            if not layer.onlyforward:
                yield layer

    def update(self) -> None:
        """Adds the updates to the parameters, at the `current_rate`.

        Raises:
            ValueError: The network cannot be trained.
        """
        rate = self.current_rate
        for layer in self.layers:
            if layer.train:
                layer.update(self.batch, rate, self.momentum, self.decay)

    def train_batch(self, x: ArrayLike, truth: ArrayLike) -> float:
        """Learns from one batch: both passes over each mini-batch, and then one update.

        The whole step is compiled. The layers' `output` and `delta` are computed when first read.

        Args:
            x: The cfg's `batch` of images, as floats in (N, C, H, W). A detector takes any
                height and width that its layers can.
            truth: The wanted output for each image. For a detector it is (N, boxes, 5): rows of
                centre and size, as shares of the image's, and class. Rows of zeros are no boxes.

        Returns:
            The cost per image, before the update.

        Raises:
            ShapeError: `x` or `truth` does not fit the network.
            ValueError: The network cannot be trained.
        """
        array, targets = np.asarray(x), real_array("truth", truth)
        has_free_size = self.heads and array.ndim == 4 and array.shape[1] == self.c
        inputs = self._images(array, (self.c, *array.shape[2:]) if has_free_size else self.shape)
        if len(inputs) != self.batch or targets.shape[:1] != (self.batch,):
            raise ShapeError(
                f"x has shape {inputs.shape} and truth {targets.shape}, but the cfg's batch is "
                f"{self.batch}"
            )
        whole = BatchShare.of(self.batch, self.subdivisions, _ALONE)
        return self.train_share(inputs, targets, whole).loss

    def train_share(
        self, x: Array, truth: Array, share: BatchShare, wants_to_stop: bool = False
    ) -> StepResult:
        """Learns from a batch that several ranks share. All of them must call it together.

        Args:
            x: This rank's images, which are those at `share.positions` in the batch.
            truth: The wanted output for each of them.
            share: This rank's share.
            wants_to_stop: This rank's vote to end the run.

        Returns:
            The cost per image as `loss`, and whether any rank wants to stop.

        Raises:
            ShapeError: `truth` does not fit the network.
            ValueError: The network cannot be trained.
            RankError: Another rank has failed or ended.
        """
        layers, step = self._compiled_step(share.ranks, x.shape[1:] if x.ndim == 4 else self.shape)
        for layer in layers:
            if isinstance(layer, Loss) and len(x):
                layer.truth_rows(truth, len(x))
        size, passes = self.batch // self.subdivisions, []
        for piece in share.pieces:
            own = slice(piece.start - share.pieces[0].start, piece.stop - share.pieces[0].start)
            mini_batch, first = divmod(piece.start, size)
            passes.append((x[own], truth[own], self.seen + mini_batch * size, first))

        def examples(x: Array, truth: Array, seen: int, first: int) -> Examples:
            self._seed_layers(layers, seen, first)
            return Examples(x, truth, {layer: layer.draw(len(x)) for layer in layers})

        rate = self._policy(self.learning_rate, self.updates + 1)
        settings = SETTINGS.feeds(self.batch, rate, self.momentum, self.decay)
        mini_batches = itertools.starmap(examples, passes)
        result, parameters = step.run(mini_batches, self.batch, settings, wants_to_stop)
        self.seen += self.batch
        if layers is not self.layers:  # their own arrays cannot hold passes of another size
            for layer, other in zip(self.layers, layers, strict=True):
                layer.replay, layer.cost[0] = None, other.cost[0]
        elif passes:
            x, truth, *position = passes[-1]
            replay = functools.partial(self._replay, parameters, x.copy(), truth.copy(), *position)
            for layer in self.layers:
                layer.replay = replay
        return result._replace(loss=result.loss / self.batch)

    @functools.cached_property
    def _steps(self) -> LruCache[tuple[list[Layer], CompiledStep]]:
        weights = 1 + sum(layer.nweights for layer in self.layers)
        return LruCache(min(max(_MAX_KEPT_WEIGHTS // weights, 1), _MAX_KEPT_STEPS))

    def _compiled_step(self, ranks: Ranks, shape: Shape) -> tuple[list[Layer], CompiledStep]:
        """For images of this shape, with the layers that it is made from."""
        self._check_has_cost()
        backward = [layer.index for layer in self._backward_layers()]
        fields = [(layer.train, layer.scale, layer.cost_type) for layer in self.layers]
        anchors = [head.biases.tobytes() for head in self.heads]
        key = ranks, shape, *backward, *fields, *anchors
        if (found := self._steps.get(key)) is None:
            sizes = self.c, shape[1], shape[2]
            layers = (
                self.layers if shape == self.shape else resized(self.layers, sizes, self.algorithm)
            )
            backward_layers = [layers[index] for index in backward]
            found = layers, CompiledStep(layers, sizes, backward_layers, ranks, self.algorithm)
            self._steps.put(key, found)
        return found

    def _check_has_cost(self) -> None:
        self.check_training()
        if not any(layer.has_cost for layer in self.layers):
            raise ValueError(
                f"{self.section.path} has no [softmax], [cost] or [yolo] to learn from"
            )

    def _replay(
        self, parameters: Parameters, x: Array, truth: Array, seen: int, first: int
    ) -> None:
        """Repeats a compiled step's last passes layer by layer, with the parameters of the time."""
        learning = [layer for layer in self.layers if layer.parameter_sizes]  # anchors stay
        present = {layer: layer.swap_parameters(parameters[layer]) for layer in learning}
        try:
            with temporarily_set(self, "seen", seen):
                self.accumulate(x, truth, first)
        finally:
            for layer in learning:
                layer.swap_parameters(present[layer])

    def accumulate(self, x: Array, truth: Array, first: int = 0) -> float:
        """Runs both passes layer by layer, with the random numbers that `train_batch` would use.

        Args:
            x: A mini-batch, or a piece of one.
            truth: The wanted output for each image.
            first: The position of the piece in its mini-batch.

        Returns:
            The cost of the passes.

        Raises:
            ShapeError: `x` or `truth` does not fit the network.
            ValueError: The network cannot be trained.
        """
        self._check_has_cost()
        self._seed_layers(self.layers, self.seen, first)
        self.forward(x, truth, train=True)
        self.backward()
        return self.cost

    def _seed_layers(self, layers: list[Layer], seen: int, first: int) -> None:
        """What is drawn follows from the seed and `seen`, so a resumed run draws the same.

        All pieces of a mini-batch share a crop, and each has its own dropout.
        """
        for layer in layers:
            if layer.drawn_types():
                piece = first if layer.draws_per_image else 0
                layer.random = np.random.default_rng([self.seed, layer.index, seen, piece, 1])

    def _images(self, x: ArrayLike, shape: Shape) -> Array:
        array = np.asarray(x)
        float_dtype("x", array.dtype)
        if not array.size or array.shape[1:] not in (shape, (self.inputs,)):
            raise ShapeError(f"x has shape {array.shape}, expected any number of {self.shape}")
        return contiguous(array, FLOAT).reshape(-1, *shape)

    def fused(self) -> engine.Network:
        """Makes the fast graph for inference, with the weights as they are now.

        Returns:
            A network that gives the outputs of a detector's heads, or else what `forward` gives.
        """
        # The arrays are the caller's to write into, so only their hashes tell of a change.
        arrays = (layer.buffer(name) for layer in self.layers for name in layer.parameter_sizes)
        hashes = list(map(_core.fingerprint, arrays))
        if self._snapshot is None or self._snapshot[0] != hashes:
            ends: list[Layer] = [*self.heads] or [self._last]
            graph = fuse(str(self.section.path), self.shape, self.layers, ends)
            self._snapshot = (
                hashes,
                graph.with_algorithm(self.algorithm).with_precision(self._precision),
            )
        return self._snapshot[1]

    def fitted(self, image: images.ImageLike) -> tuple[Array, Array]:
        """Resizes a picture as Darknet does for this kind of network.

        Args:
            image: The path of a picture, or an array of (H, W, 3) bytes.

        Returns:
            The network's input, and the shares of its width and height that the picture fills.

        Raises:
            ValueError: The file or the array is not a picture.
        """
        return images.fitted(images.planes_of(image, self.c), self.h, self.w, self.fitting)

    @property
    def fitting(self) -> str:
        """How a picture is fitted to it: "stretch" or "letterbox", or for a classifier "centre"."""
        return "centre" if not self.heads else "letterbox" if self.letter_box else "stretch"

    def check_detecting(self) -> None:
        """Checks that `detect` can be used.

        Raises:
            ValueError: The network has no [yolo] or [region] layer, or they differ in classes.
        """
        if len({head.classes for head in self.heads}) != 1:
            raise ValueError(
                f"{self.section.path} is no detector: it needs [yolo] or [region] layers with the "
                "same classes"
            )

    def detect(
        self, image: images.ImageLike, threshold: float = 0.25, nms: float = 0.45
    ) -> list[Detection]:
        """Finds the objects in a picture.

        Args:
            image: The path of a picture, or an array of (H, W, 3) bytes.
            threshold: The probability that an object must exceed.
            nms: A box is dropped if it overlaps a likelier one of its class by more than this.

        Returns:
            The objects, the likeliest first.

        Raises:
            ValueError: The network is no detector, or `image` is not a picture.
        """
        return next(self.detect_each([image], threshold, nms))

    def detect_each(
        self, pictures: Iterable[images.ImageLike], threshold: float = 0.25, nms: float = 0.45
    ) -> Iterator[list[Detection]]:
        """Does what `detect` does for many pictures, with the weights as they are at the first.

        Args:
            pictures: Paths, or arrays of (H, W, 3) bytes.
            threshold: The probability that an object must exceed.
            nms: A box is dropped if it overlaps a likelier one of its class by more than this.

        Returns:
            The objects in each picture, the likeliest first.

        Raises:
            ValueError: The network is no detector, or one of them is not a picture.
        """
        threshold, nms = real_number("threshold", threshold), real_number("nms", nms)
        self.check_detecting()
        network, power = self.fused(), self.heads[-1].distance_power
        for picture in pictures:
            x, covered = self.fitted(picture)
            outputs = network(x[None])
            pairs = zip(self.heads, outputs if len(self.heads) > 1 else [outputs], strict=True)
            found = [head.decode(output[0], threshold, (self.w, self.h)) for head, output in pairs]
            yield grids.detections(found, covered, threshold, nms, power)

    def save_weights(self, path: PathLike) -> None:
        """Writes a weights file that Darknet reads too.

        Args:
            path: The file. An earlier one is replaced only once the new one is complete.

        Raises:
            OSError: The file cannot be written.
        """
        write_weights(Path(path), self.layers, self.seen)

    def __repr__(self) -> str:
        return f"<darknet.Network {str(self.section.path)!r}: {len(self.layers)} layers>"
