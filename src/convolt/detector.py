"""`convolt.vision.Detector`. It loads models, so it lies above the rest of `vision`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from convolt import darknet
from convolt.arguments import parse_pair, real_number
from convolt.arrays import Array, Pair
from convolt.errors import error_context
from convolt.io.text import read_all_names, read_names
from convolt.loading import is_darknet, load
from convolt.runtime.network import Network
from convolt.vision import grids, images, yolo
from convolt.vision.description import Description
from convolt.vision.detection import Detection, suppressed

# What Ultralytics exports for, unless it is told otherwise.
_USUAL_SIZE = 640, 640


class Detector:
    """Finds objects in pictures with a YOLO model.

    Args:
        model: An export of Ultralytics or of `convolt export`, as a file, bytes or a loaded
            network; or a Darknet cfg, or a `darknet.Network`.
        weights: The weights file of a cfg.
        names: A file with one class name on each line, in place of the model's own names.
        algorithm: How to convolve, as for `convolt.load`.
        precision: "highest" or "high", as for `convolt.load`. A loaded network keeps its own.

    Attributes:
        names: The name of each class. Those of a model that has none are their numbers, but an
            end-to-end model without names does not tell how many it has.
        data_files: The files of external data that the model was read from.

    Raises:
        ValueError: The model cannot be loaded, or is no detector.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | Network | darknet.Network,
        weights: str | os.PathLike[str] | None = None,
        *,
        names: str | os.PathLike[str] | None = None,
        algorithm: str = "auto",
        precision: str = "highest",
    ) -> None:
        self._model: darknet.Network | _Export | _DarknetExport
        self.names: list[str] = []
        self.data_files: tuple[str, ...] = ()
        if isinstance(model, darknet.Network):
            self._model, classes = model, _classes_to_detect(model)
        elif isinstance(model, Network) or not is_darknet(model, weights):
            network = (
                model
                if isinstance(model, Network)
                else load(model, algorithm=algorithm, precision=precision)
            )
            with error_context(network.source):
                described = Description.of(network.metadata)
                self._model = _DarknetExport(network, described) if described else _Export(network)
            classes, self.names = self._model.classes, self._model.names
            self.data_files = network.data_files
        elif weights is None:
            raise ValueError(f"{model!s} is a Darknet cfg, so its weights file is needed too")
        else:
            self._model = darknet.Network(
                os.fsdecode(model), weights, algorithm=algorithm, precision=precision
            )
            classes = _classes_to_detect(self._model)
        if names is not None:
            self.names = (
                read_names(Path(names), classes) if classes else read_all_names(Path(names))
            )
        self.names = self.names or list(map(str, range(classes)))

    def detect(
        self, image: images.ImageLike, threshold: float = 0.25, nms: float = 0.45
    ) -> list[Detection]:
        """Finds the objects in a picture. Calling the detector does the same.

        Args:
            image: The path of a picture, or an array of (H, W, 3) bytes in RGB.
            threshold: The probability that an object must exceed.
            nms: A box is dropped if it overlaps a likelier one of its class by more than this. An
                end-to-end model has done that itself.

        Returns:
            The objects, the likeliest first.

        Raises:
            ValueError: `image` is not a picture.
        """
        threshold, nms = real_number("threshold", threshold), real_number("nms", nms)
        return self._model.detect(image, threshold, nms)

    __call__ = detect

    def detect_each(
        self, pictures: Iterable[images.ImageLike], threshold: float = 0.25, nms: float = 0.45
    ) -> Iterator[list[Detection]]:
        """Finds the objects in many pictures.

        Args:
            pictures: Paths, or arrays of (H, W, 3) bytes in RGB.
            threshold: As for `detect`.
            nms: As for `detect`.

        Returns:
            For each picture in turn, what `detect` gives.

        Raises:
            ValueError: One of them is not a picture.
        """
        if isinstance(self._model, darknet.Network):
            return self._model.detect_each(pictures, threshold, nms)
        return (self.detect(picture, threshold, nms) for picture in pictures)


class _DarknetExport:
    """A detector from `convolt export`, which finds what its cfg would."""

    def __init__(self, network: Network, described: Description) -> None:
        self._network, self._described = network, described
        ports = list(network.inputs.values())
        shape = ports[0].shape or () if len(ports) == 1 else ()
        if described.fitting == "centre" or len(shape) != 4 or None in shape[1:]:
            raise ValueError("it is no detector")
        self._channels, self._height, self._width = (size or 0 for size in shape[1:])
        outputs = self._outputs(np.zeros((self._channels, self._height, self._width), np.float32))
        expected = [3] * len(described.grids) or [2]
        if [output.ndim for output in outputs] != expected:
            raise ValueError("its outputs do not fit its metadata")
        self.classes = self._decoded(outputs, 1)[0][1].shape[1]
        self.names = (yolo.class_names(network.metadata) or [])[: self.classes]
        self.names += map(str, range(len(self.names), self.classes))

    def _outputs(self, planes: Array) -> list[Array]:
        results = self._network(planes[None])
        return [one[0] for one in (results if isinstance(results, tuple) else [results])]

    def _decoded(self, outputs: list[Array], threshold: float) -> list[tuple[Array, Array]]:
        size = self._width, self._height
        if self._described.grids:
            pairs = zip(self._described.grids, outputs, strict=True)
            return [grid.decode(output, threshold, size) for grid, output in pairs]
        rows = outputs[0][outputs[0][:, 4] > threshold].astype(float)
        return [(rows[:, :4] / (size * 2), rows[:, 5:] * rows[:, 4:5])]

    def detect(self, image: images.ImageLike, threshold: float, nms: float) -> list[Detection]:
        planes, (fitting, _, power) = images.planes_of(image, self._channels), self._described
        canvas, covered = images.fitted(planes, self._height, self._width, fitting)
        found = self._decoded(self._outputs(canvas), threshold)
        return grids.detections(found, covered, threshold, nms, power)


class _Export:
    """A detector that Ultralytics has exported, or one with the same input and output."""

    def __init__(self, network: Network) -> None:
        self._network, metadata = network, network.metadata
        (dtype, shape), *others = network.inputs.values() or [(np.dtype(bool), ())]
        shape = (None,) * 4 if shape is None else shape
        if others or dtype.kind != "f" or len(shape) != 4 or shape[1] not in (1, 3, None):
            inputs = ", ".join(map(str, network.inputs.values())) or "nothing"
            raise ValueError(f"it takes {inputs}, expected one picture as floats in NCHW")
        self._batch, self._channels = shape[0] or 1, shape[1] or 3
        height, width = _exported_size(network)
        self._size = shape[2] or height, shape[3] or width
        self.names = yolo.class_names(metadata)
        output = self._output(np.zeros((self._channels, *self._size), np.float32))
        self._layout = yolo.find_layout(metadata, output.shape, self._size, len(self.names))
        counts = {yolo.Layout.COLUMNS: output.shape[1] - 4, yolo.Layout.ROWS: output.shape[2] - 5}
        self.classes = len(self.names) or counts.get(self._layout, 0)
        """0 if it is not known."""

    def _output(self, planes: Array) -> Array:
        results = self._network(np.broadcast_to(planes, (self._batch, *planes.shape)))
        return np.asarray(results[0] if isinstance(results, tuple) else results)

    def detect(self, image: images.ImageLike, threshold: float, nms: float) -> list[Detection]:
        planes = images.planes_of(image, self._channels)
        canvas, (left, top, width, height) = images.letterboxed_for_ultralytics(planes, *self._size)
        output = self._output(canvas)[0]
        with error_context(self._network.source):
            boxes, class_ids, scores = yolo.decoded(output, self._layout, self.classes, threshold)
        boxes = (boxes - (left, top, 0, 0)) / (width, height, width, height)
        limit = 0 if self._layout is yolo.Layout.FINAL else nms
        present, columns = np.unique(class_ids, return_inverse=True)
        probabilities = np.zeros((len(boxes), len(present)))
        probabilities[np.arange(len(boxes)), columns] = scores
        found = suppressed(boxes, probabilities, threshold, limit, None)
        return [one._replace(class_id=int(present[one.class_id])) for one in found]


def _exported_size(network: Network) -> Pair:
    size = yolo.literal(network.metadata, "imgsz") or _USUAL_SIZE
    return parse_pair("its metadata 'imgsz'", size, minimum=1)


def _classes_to_detect(network: darknet.Network) -> int:
    network.check_detecting()
    return network.heads[0].classes
