"""Runs one of convolt's ops on tensors where they lie, whatever their strides."""

import functools
from collections.abc import Hashable, Sequence
from types import SimpleNamespace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from convolt import _core
from convolt.arrays import Array, DType, Shape
from convolt.backends.cpu import buffers
from convolt.backends.cpu.buffers import BufferView, span
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering import lower
from convolt.backends.cpu.packing import Packings
from convolt.errors import ShapeError
from convolt.ir.node import Op
from convolt.ir.ops.sources import placeholder
from convolt.ir.precision import request
from convolt.lru import MAX_SHAPES, LruCache
from convolt.torch.team import OnTorchThreads

DTYPES: dict[torch.dtype, DType] = {
    torch.float16: np.dtype(np.float16),
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
}
# A layer has three ops, and networks are deep.
MAX_COMPILED_OPS = 4 * MAX_SHAPES
# Each may hold weights packed in its own way.
_MAX_OPS_PER_WEIGHT = 4
# A layer cannot see the others, but they are there. This is a small network's share of the caches.
_OTHER_WEIGHT_BYTES = 32 << 20


class TorchShapeError(ShapeError, RuntimeError):
    """Also what PyTorch's own convolution raises, so that code which catches it keeps working."""


class Layout(NamedTuple):
    shape: Shape
    strides: Shape


def checked_shape(op: Op, shapes: Sequence[Shape]) -> Shape:
    """The shape of the op's result. Raises TorchShapeError if the inputs do not fit together."""
    try:
        return op(*(placeholder(np.float32, shape) for shape in shapes)).sizes
    except ShapeError as error:
        raise TorchShapeError(*error.args) from None


class _CompiledOp:
    """An op for tensors of these layouts.

    `constants` are the memory of its last inputs, which a run then leaves out.
    """

    def __init__(
        self,
        op: Op,
        dtype: torch.dtype,
        channels_last: bool,
        layouts: Sequence[Layout],
        constants: Sequence[Array] = (),
        packings: Packings | None = None,
        algorithm: str = "auto",
    ) -> None:
        emitter = Emitter(packings, weight_bytes=_OTHER_WEIGHT_BYTES, algorithm=algorithm)
        self._spans = [span(*layout) for layout in layouts[: len(layouts) - len(constants)]]
        memories = [emitter.input((length,), DTYPES[dtype]) for length in self._spans]
        memories += map(BufferView.of, constants)
        inputs = [memory.strided(*layout) for memory, layout in zip(memories, layouts, strict=True)]
        shape = checked_shape(op, [view.shape for view in inputs])
        order = buffers.channels_last(len(shape)) if channels_last else tuple(range(len(shape)))
        lower(op, emitter, emitter.result(shape, DTYPES[dtype], order), *inputs)
        self._graph = emitter.finish()
        self._axes = tuple(np.argsort(order).tolist())

    def run(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        (result,) = self._graph.run(list(map(_memory, tensors, self._spans)))
        return torch.from_numpy(result.transpose(self._axes))


_cached_op = functools.lru_cache(MAX_COMPILED_OPS)(_CompiledOp)


class _KeptWeight(NamedTuple):
    identity: object
    """Tells whether the weight or the bias has changed."""
    ops: LruCache[_CompiledOp]
    packings: Packings


# By storage, and then by offset. `swap_tensors` refuses a tensor that has a weak reference.
_kept: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, _KeptWeight]] = WeakKeyDictionary()


def _memory(tensor: torch.Tensor, length: int) -> Array:
    """A flat view that is valid only while the tensor keeps its memory.

    `Tensor.numpy` would keep the storage alive, and forbid resizing it for good.
    """
    address = tensor.data_ptr()
    if not address:
        raise RuntimeError(f"a tensor of shape {tuple(tensor.shape)} has had its storage freed")
    interface = {"data": (address, False), "shape": (length,), "typestr": DTYPES[tensor.dtype].str}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _layouts(tensors: Sequence[torch.Tensor]) -> tuple[Layout, ...]:
    return tuple(Layout(tuple(tensor.shape), tensor.stride()) for tensor in tensors)


def run(op: Op, channels_last: bool, *tensors: torch.Tensor) -> torch.Tensor:
    """Returns the op's result. Any weights are packed for this call alone."""
    with OnTorchThreads():
        return _cached_op(op, tensors[0].dtype, channels_last, _layouts(tensors)).run(tensors)


def run_keeping_weights(
    op: Op,
    channels_last: bool,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    *,
    is_high: bool = False,
) -> torch.Tensor:
    """Returns the op's result, and keeps the weights packed until their values change."""
    layouts = _layouts((x, weight, bias))
    weights, biases = _memory(weight, span(*layouts[1])), _memory(bias, span(*layouts[2]))
    with OnTorchThreads():
        # A tensor's version misses writes through `.data` or NumPy, so the values are hashed.
        identity = weight.data_ptr(), _core.fingerprint(weights), biases.tobytes()
        by_offset, offset = _kept.setdefault(weight.untyped_storage(), {}), weight.storage_offset()
        kept = by_offset.get(offset)
        if kept is None or kept.identity != identity:
            kept = _KeptWeight(identity, LruCache(_MAX_OPS_PER_WEIGHT), Packings())
            by_offset[offset] = kept
        key = op, x.dtype, channels_last, layouts
        compiled = kept.ops.get((key, is_high))
        if compiled is None:
            algorithm = request("auto", "high" if is_high else "highest")
            compiled = _CompiledOp(*key, [weights, biases.copy()], kept.packings, algorithm)
            kept.ops.put((key, is_high), compiled)
        return compiled.run([x])


def forget(weight: torch.Tensor) -> None:
    """Frees the packed copies of the weight, and of any others in its storage."""
    _kept.pop(weight.untyped_storage(), None)
