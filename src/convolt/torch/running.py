"""Runs one of convolt's ops on tensors where they lie, whatever their strides."""

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch

from convolt import _core
from convolt.arrays import Array, DType, Shape
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.emitter import Emitter
from convolt.conv.plan import MAX_PLANS
from convolt.errors import ShapeError
from convolt.ir.node import Op
from convolt.ir.ops.sources import placeholder
from convolt.torch.team import OnTorchThreads

DTYPES: dict[torch.dtype, DType] = {
    torch.float16: np.dtype(np.float16),
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
}
# Each may hold weights packed in its own way.
_MAX_KEPT_PLANS = 4
# A layer cannot see the others, but they are there. This is a small network's share of the caches.
_OTHER_WEIGHT_BYTES = 32 << 20


class TorchShapeError(ShapeError, RuntimeError):
    """Also what PyTorch's own convolution raises, so that code which catches it keeps working."""


class Layout(NamedTuple):
    shape: Shape
    strides: Shape

    @property
    def span(self) -> int:
        """The elements from the first to the last."""
        last = sum((size - 1) * step for size, step in zip(*self, strict=True))
        return 0 if 0 in self.shape else last + 1


def checked_shape(op: Op, shapes: Sequence[Shape]) -> Shape:
    try:
        return op(*(placeholder(np.float32, shape) for shape in shapes)).sizes
    except ShapeError as error:
        raise TorchShapeError(*error.args) from None


class _Plan:
    def __init__(
        self,
        op: Op,
        dtype: torch.dtype,
        channels_last: bool,
        layouts: Sequence[Layout],
        constants: Sequence[Array] = (),
        packings: "WeakValueDictionary[object, Any] | None" = None,
    ) -> None:
        """`constants` are the memory of the last inputs, which a run then leaves out."""
        kind, emitter = DTYPES[dtype], Emitter(packings, weight_bytes=_OTHER_WEIGHT_BYTES)
        self._spans = [(layout.span,) for layout in layouts[: len(layouts) - len(constants)]]
        wholes = [
            *(emitter.input(span, kind) for span in self._spans),
            *map(BufferView.of, constants),
        ]
        places = [
            whole._replace(
                shape=shape,
                strides=tuple(step * (size > 1) for size, step in zip(shape, strides, strict=True)),
            )
            for whole, (shape, strides) in zip(wholes, layouts, strict=True)
        ]
        shape = checked_shape(op, [place.shape for place in places])
        order = CHANNELS_LAST if channels_last else (0, 1, 2, 3)
        self._axes = tuple(np.argsort(order).tolist())
        out = emitter.result(tuple(shape[axis] for axis in order), kind)
        op.record(emitter, out.transpose(self._axes), *places)
        self._routine: CompiledGraph = emitter.finish()

    def run(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        (result,) = self._routine.run(list(map(_memory, tensors, self._spans)))
        return torch.from_numpy(result.transpose(self._axes))


# A layer has three, and networks are deep.
_shared_plan = functools.lru_cache(4 * MAX_PLANS)(_Plan)


class _Kept(NamedTuple):
    identity: object
    plans: dict[object, _Plan]
    packings: "WeakValueDictionary[object, Any]"


# By storage, and then by offset. `swap_tensors` refuses a tensor that has a weak reference.
_kept: WeakKeyDictionary[torch.UntypedStorage, dict[object, _Kept]] = WeakKeyDictionary()


def _memory(tensor: torch.Tensor, span: Shape) -> Array:
    """A view that is valid only while the tensor keeps its memory.

    `Tensor.numpy` would keep the storage alive, and forbid resizing it for good.
    """
    address = tensor.data_ptr()
    if not address:
        raise RuntimeError(f"a tensor of shape {tuple(tensor.shape)} has had its storage freed")
    interface = {"data": (address, False), "shape": span, "typestr": DTYPES[tensor.dtype].str}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _layouts(tensors: Sequence[torch.Tensor]) -> tuple[Layout, ...]:
    return tuple(Layout(tuple(tensor.shape), tensor.stride()) for tensor in tensors)


def run(op: Op, channels_last: bool, *tensors: torch.Tensor) -> torch.Tensor:
    with OnTorchThreads():
        return _shared_plan(op, tensors[0].dtype, channels_last, _layouts(tensors)).run(tensors)


def run_keeping_weights(op: Op, channels_last: bool, *tensors: torch.Tensor) -> torch.Tensor:
    """The tensors are the input, the weight and the bias."""
    (x, weight, bias), layouts = tensors, _layouts(tensors)
    values = [_memory(weight, (layouts[1].span,)), _memory(bias, (layouts[2].span,))]
    with OnTorchThreads():
        # A tensor's version misses writes through `.data` or NumPy, so the values are hashed.
        identity = weight.data_ptr(), _core.fingerprint(values[0]), values[1].tobytes()
        by_offset, offset = _kept.setdefault(weight.untyped_storage(), {}), weight.storage_offset()
        kept = by_offset.get(offset)
        if kept is None or kept.identity != identity:
            kept = by_offset[offset] = _Kept(identity, {}, WeakValueDictionary())
        key = op, x.dtype, channels_last, layouts
        plan = kept.plans.get(key)
        if plan is None:
            plan = _Plan(*key, [values[0], values[1].copy()], kept.packings)
            if len(kept.plans) >= _MAX_KEPT_PLANS:
                kept.plans.clear()
            kept.plans[key] = plan
        return plan.run([x])


def forget(weight: torch.Tensor) -> None:
    """Frees the packed copies of the weight, and of any others in its storage."""
    _kept.pop(weight.untyped_storage(), None)
