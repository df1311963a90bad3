"""Darknet's `network`."""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convolt import _core
from convolt.arguments import one_of, real_number, whole_number
from convolt.arrays import Array, float_dtype, real_array
from convolt.backends.cpu.memory import contiguous
from convolt.darknet import rates
from convolt.darknet.cfg import MAX_BATCH, read_cfg
from convolt.darknet.fusing import fuse
from convolt.darknet.layers import check_kinds, make_layers
from convolt.darknet.layers.heads import Head
from convolt.darknet.layers.layer import FLOAT, Layer, State
from convolt.darknet.weights import read_weights, write_weights
from convolt.errors import ShapeError
from convolt.runtime import network as engine
from convolt.vision import images
from convolt.vision.detection import Detection, suppressed

PathLike = str | os.PathLike[str]

_PICKLE_VERSION = 1
_FOR_PICTURES = "angle aspect exposure flip hue label_smooth_eps max_crop min_crop saturation"
_LACKING = """adam adversarial_lr attention blur contrastive cutmix dynamic_minibatch ema_alpha
gaussian_noise mixup mosaic track unsupervised weights_reject_freq"""
_IDLE = """augment_speed b1 b2 contrastive_color contrastive_jit_flip eps loss_scale max_chart_loss
max_epochs mosaic_bound optimized_memory resize_step seen try_fix_nan use_cuda_graph
workspace_size_limit_mb"""


class Network:
    """A network from a cfg, with the weights of a file or with fresh ones.

    Args:
        partial: The weights file may end after any layer. Later layers start fresh.
        layers: Only so many of the file's first layers are read, and `seen` starts from zero.
        seed: For fresh weights, dropout and [crop].
        algorithm: "auto" picks the fastest for each convolution. "direct", "winograd" or "fft"
            serves each one that it can, and the others are direct.

    Raises:
        ValueError: There is no such algorithm, or a file is damaged or needs something that
            convolt lacks. The message names the file and the line.
    """

    def __init__(
        self,
        cfg: PathLike,
        weights: PathLike | None = None,
        partial: bool = False,
        *,
        layers: int | None = None,
        seed: int = 0,
        algorithm: str = "auto",
    ) -> None:
        self._algorithm = one_of("algorithm", algorithm, engine.CPU_ALGORITHMS)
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
        if weights is not None:
            self.seen = read_weights(Path(weights), self.layers, partial, layers)
        self._input: Array | None = None
        self._snapshot: tuple[list[int], engine.Network] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Without the fused graph and the rate policy, which are made again when needed."""
        state = vars(self) | {"_snapshot": None, "version": _PICKLE_VERSION}
        state.pop("_policy", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("version")
        if version != _PICKLE_VERSION:
            raise ValueError(
                f"the pickled network is version {version}, expected {_PICKLE_VERSION}"
            )
        vars(self).update(state)

    @property
    def algorithm(self) -> str:
        return self._algorithm

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.c, self.h, self.w

    @property
    def updates(self) -> int:
        return self.seen // self.batch

    @property
    def cost(self) -> float:
        """Of the last pass: the mean over the layers that have one."""
        costs = [float(layer.cost) for layer in self.layers if layer.has_cost]
        return sum(costs) / max(len(costs), 1)

    @property
    def current_rate(self) -> float:
        return self._policy(self.learning_rate, self.updates)

    @functools.cached_property
    def _policy(self) -> rates.Policy:
        """First used when training starts, which is the time to say what it lacks."""
        for layer in self.layers:
            if not layer.can_train:
                raise ValueError(f"{layer.section.about()} cannot be trained, only run")
        policy = rates.read_policy(self.section, self.max_batches)
        for section in (self.section, *(layer.section for layer in self.layers)):
            for message in section.lacking:
                warnings.warn(message, stacklevel=5)
        return policy

    def check_training(self) -> None:
        """Raises if the network cannot be trained, and warns once of the options that it lacks."""
        self._policy(0, 0)

    def forward(self, x: ArrayLike, truth: ArrayLike | None = None, train: bool = False) -> Array:
        """Layer by layer, on any number of images. It gives the last output that is no [cost]'s."""
        if train:
            self.check_training()
        self._input = self._images(x)
        state = State(self._input, None, None if truth is None else np.asarray(truth), train)
        for layer in self.layers:
            layer.forward(state)
            state.input = layer.output
        return self._last.output

    def backward(self) -> None:
        """Adds the last pass's deltas to the updates, and counts its images as seen."""
        if self._input is None:
            raise RuntimeError("backward needs a forward pass first")
        self.check_training()
        for layer in reversed(self.layers):
            if layer.stopbackward == 1 or layer.stopbackward > self.updates:
                break
            before = self.layers[layer.index - 1] if layer.index else None
            if not layer.onlyforward:
                share = layer.propagate(before.output if before else self._input, bool(before))
                if before and share is not None:
                    before.receive(share)
        self.seen += len(self._input)

    def update(self) -> None:
        rate = self.current_rate
        for layer in self.layers:
            if layer.train:
                layer.update(self.batch, rate, self.momentum, self.decay)

    def train_batch(self, x: ArrayLike, truth: ArrayLike) -> float:
        """Learns from the cfg's batch of images in one update, and gives the cost per image."""
        inputs, targets = self._images(x), real_array("truth", truth)
        if len(inputs) != self.batch or targets.shape[:1] != (self.batch,):
            raise ShapeError(
                f"x has shape {inputs.shape} and truth {targets.shape}, but the cfg's batch is "
                f"{self.batch}"
            )
        mini_batches = (np.split(one, self.subdivisions) for one in (inputs, targets))
        cost = sum(map(self.accumulate, *mini_batches))
        self.update()
        return cost / self.batch

    def accumulate(self, x: Array, truth: Array, first: int = 0) -> float:
        """Both passes over a mini-batch, or over a piece of it from its image number `first` on.

        What is drawn follows from the seed and `seen`, so a resumed run draws the same. All pieces
        share a crop, and each has its own dropout.
        """
        for layer in self.layers:
            if layer.draws or layer.type == "crop":
                seeds = [self.seed, layer.index, self.seen, first * layer.draws, 1]
                layer.random = np.random.default_rng(seeds)
        self.forward(x, truth, train=True)
        if not any(layer.has_cost for layer in self.layers):
            raise ValueError(f"{self.section.path} has no [softmax] or [cost] to learn from")
        self.backward()
        return self.cost

    def _images(self, x: ArrayLike) -> Array:
        array = np.asarray(x)
        float_dtype("x", array.dtype)
        if not array.size or array.shape[1:] not in (self.shape, (self.inputs,)):
            raise ShapeError(f"x has shape {array.shape}, expected any number of {self.shape}")
        return contiguous(array, FLOAT).reshape(-1, *self.shape)

    def fused(self) -> engine.Network:
        """The fast graph for inference, with the weights as they are now.

        It gives the outputs of a detector's heads, or else what `forward` gives.
        """
        # The arrays are the caller's to write into, so only their hashes tell of a change.
        arrays = (layer.buffer(name) for layer in self.layers for name in layer.parameter_sizes)
        hashes = list(map(_core.fingerprint, arrays))
        if self._snapshot is None or self._snapshot[0] != hashes:
            ends: list[Layer] = [*self.heads] or [self._last]
            graph = fuse(str(self.section.path), self.shape, self.layers, ends)
            self._snapshot = hashes, graph.with_algorithm(self.algorithm)
        return self._snapshot[1]

    def fitted(self, image: images.ImageLike) -> tuple[Array, Array]:
        """A picture as the input, and the shares of its width and height that it fills."""
        planes = images.planes_of(image, self.c)
        if self.heads and self.letter_box:
            return images.letterboxed(planes, self.h, self.w)
        fit = images.stretched if self.heads else images.centre_cut
        return fit(planes, self.h, self.w), np.ones(2)

    def check_detecting(self) -> None:
        if len({head.classes for head in self.heads}) != 1:
            raise ValueError(
                f"{self.section.path} is no detector: it needs [yolo] or [region] layers with the "
                "same classes"
            )

    def detect(
        self, image: images.ImageLike, threshold: float = 0.25, nms: float = 0.45
    ) -> list[Detection]:
        """The objects in (H, W, 3) bytes or in a picture file, by falling probability."""
        threshold, nms = real_number("threshold", threshold), real_number("nms", nms)
        self.check_detecting()
        x, covered = self.fitted(image)
        outputs = self.fused()(x[None])
        pairs = zip(self.heads, outputs if len(self.heads) > 1 else [outputs], strict=True)
        found = (head.decode(output[0], threshold, (self.w, self.h)) for head, output in pairs)
        boxes, probabilities = map(np.concatenate, zip(*found, strict=True))
        boxes[:, :2] -= (1 - covered) / 2
        boxes /= np.tile(covered, 2)
        return suppressed(boxes, probabilities, threshold, nms, self.heads[-1].distance_power)

    def save_weights(self, path: PathLike) -> None:
        """The file is replaced only once the new one is complete."""
        write_weights(Path(path), self.layers, self.seen)

    def __repr__(self) -> str:
        return f"<darknet.Network {str(self.section.path)!r}: {len(self.layers)} layers>"
