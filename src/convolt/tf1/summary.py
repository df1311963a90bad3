"""`tf.summary`: what TensorBoard shows. tensorboardX has the messages, and frames the file."""

import re
import secrets
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from convolt.arrays import Array
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.errors import needs_extra
from convolt.ir.node import common_dtype
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.views import ensure_shape
from convolt.tf1.graphs import Graph, GraphKeys, get_collection, name_scope
from convolt.tf1.tensors import Tensor, add_op, convert

with needs_extra("tf1"):
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.summary import make_histogram, make_image

__all__ = ["FileWriter", "Summary", "histogram", "image", "merge", "merge_all", "scalar"]

_MESSAGE = np.dtype(object), ()
# TensorFlow's buckets: each is a tenth wider than the last, from 1e-12 to 1e20 on either side.
_LIMITS = np.append(1e-12 * 1.1 ** np.arange(774), np.finfo(float).max)
_BUCKETS = np.concatenate([-_LIMITS[::-1], [0], _LIMITS])


def _summary(
    kind: str,
    name: str,
    values: Callable[[str, Array], list[Any]],
    x: Any,
    shape: Any,
    collections: Iterable[str] | None,
    family: str | None,
) -> Tensor:
    """Its tag is its name in the graph, which allows few characters."""
    refuse_arguments("summary", family=family)
    with name_scope(
        re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/"), kind, [x := convert(x)]
    ) as scope:
        common_dtype(kind, "biuf", x.node)
        call = HostFunction(
            lambda array: _cell(Summary(value=values(scope[:-1], array)).SerializeToString()),
            _MESSAGE,
        )
        result = add_op(kind, scope, lambda node: call(ensure_shape(node, shape)), [x])
    result.graph.add_to_collections(
        [GraphKeys.SUMMARIES] if collections is None else collections, result
    )
    return result


def _cell(message: bytes) -> Array:
    """As an object, since NumPy's own strings lose the zeros at their end."""
    return np.array(message, object)


def scalar(
    name: str, tensor: Any, collections: Iterable[str] | None = None, family: str | None = None
) -> Tensor:
    def values(tag: str, array: Array) -> list[Any]:
        return [Summary.Value(tag=tag, simple_value=float(array))]

    return _summary("ScalarSummary", name, values, tensor, (), collections, family)


def histogram(
    name: str, values: Any, collections: Iterable[str] | None = None, family: str | None = None
) -> Tensor:
    def counted(tag: str, array: Array) -> list[Any]:
        if not np.isfinite(array).all():
            raise ValueError(f"NaN or infinity in summary histogram for: {tag}")
        return (
            [Summary.Value(tag=tag, histo=make_histogram(array.astype(float), _BUCKETS))]
            if array.size
            else []
        )

    return _summary("HistogramSummary", name, counted, values, None, collections, family)


def image(
    name: str,
    tensor: Any,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    def pictures(tag: str, array: Array) -> list[Any]:
        if array.shape[3] not in (1, 3, 4):
            raise ValueError(f"the images have {array.shape[3]} channels, expected 1, 3 or 4")
        return [
            Summary.Value(
                tag=f"{tag}/image" + f"/{number}" * (max_outputs > 1),
                image=make_image(_as_bytes(pixels)),
            )
            for number, pixels in enumerate(array[:max_outputs])
        ]

    return _summary("ImageSummary", name, pictures, tensor, (None,) * 4, collections, family)


def _as_bytes(pixels: Array) -> Array:
    """Floats fill the range. If any is negative, zero becomes mid-gray."""
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(float), posinf=0, neginf=0)
        peak = max(np.abs(pixels).max(), 1e-6)
        pixels = pixels * (127 / peak) + 128 if pixels.min() < 0 else pixels * (255 / peak)
    return np.repeat(pixels.astype(np.uint8), 3 if pixels.shape[2] == 1 else 1, 2)


def merge(
    inputs: Iterable[Any], collections: Iterable[str] | None = None, name: str | None = None
) -> Tensor:
    """Messages that follow each other read as one."""
    parts = [convert(x, _MESSAGE[0]) for x in inputs]
    call = HostFunction(
        lambda *messages: _cell(b"".join(message.item() for message in messages)), _MESSAGE
    )
    with name_scope(name, "Merge", parts):
        result = add_op("MergeSummary", None, call, parts, (), _MESSAGE[0])
    result.graph.add_to_collections(collections or (), result)
    return result


def merge_all(
    key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


class FileWriter:
    """Each event is written at once, so nothing is lost when a program ends without `close`."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._folder, self._suffix, self._file = str(logdir), filename_suffix or "", None
        self.reopen()
        if graph or graph_def:
            self.add_graph(graph or graph_def)

    def get_logdir(self) -> str:
        return self._folder

    def reopen(self) -> None:
        if self._file is None:
            folder = Path(self._folder).absolute()  # which no prefix can turn into a cloud's bucket
            folder.mkdir(parents=True, exist_ok=True)
            # The name holds only whole seconds, so two writers would share a file.
            self._file = EventsWriter(
                str(folder / "events"), f".{secrets.token_hex(4)}{self._suffix}"
            )
            self.flush()

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        self._add(
            global_step,
            summary=Summary.FromString(summary) if isinstance(summary, bytes) else summary,
        )

    def add_graph(self, graph: Any, global_step: Any = None) -> None:
        definition = graph.as_graph_def() if isinstance(graph, Graph) else graph
        self._add(global_step, graph_def=definition.SerializeToString())

    def _add(self, step: Any, **content: Any) -> None:
        was_closed = self._file is None
        self.reopen()
        assert self._file is not None
        self._file.write_event(Event(wall_time=time.time(), step=int(step or 0), **content))
        self.close() if was_closed else self.flush()

    def flush(self) -> None:
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


__getattr__ = refuse_other_names(__name__)
