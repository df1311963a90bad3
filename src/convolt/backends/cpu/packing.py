"""Packed weights, which all compiled graphs of a model share for as long as they do not change."""

from collections.abc import Hashable, Sequence
from weakref import WeakValueDictionary

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.memory import contiguous


class Packing:
    """One weight and its bias, in the layout of one kernel. Each is a constant or a variable."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        # One tuple, so that a thread never sees one array's packed weights beside another array.
        self._latest: tuple[Array, Array, _core.PackedWeights] | None = None

    def packed(
        self,
        convolution: _core.Convolution,
        weight: BufferView,
        bias: BufferView,
        inputs: Sequence[Array] = (),
    ) -> _core.PackedWeights:
        """Returns the packed weights, which are made again only if a variable is a new array."""
        weight_memory, bias_memory = _memory(weight, inputs), _memory(bias, inputs)
        if (latest := self._latest) is not None:
            has_same_weight = weight.is_constant or latest[0] is weight_memory
            if has_same_weight and (bias.is_constant or latest[1] is bias_memory):
                return latest[2]
        packed = convolution.pack(
            weight_memory.reshape(-1)[weight.offset :],
            contiguous(bias.array(bias_memory), bias.dtype),
        )
        self._latest = weight_memory, bias_memory, packed
        return packed


Packings = WeakValueDictionary[Hashable, Packing]
"""Each packing lives as long as a compiled graph that uses it."""


def can_stay_packed(*views: BufferView) -> bool:
    """Whether all of them are constants or variables."""
    return all(view.is_constant or view.buffer.variable is not None for view in views)


def shared_packing(
    packings: Packings, convolution: _core.Convolution, weight: BufferView, bias: BufferView
) -> Packing:
    """Returns the packing of these weights for this kernel, which other graphs may have made."""
    # An instruction keeps its constants alive, so no other array takes their address.
    weights, biases = weight.buffer.constant, bias.buffer.constant
    key = (
        convolution.packing_key,
        weight.buffer.variable if weights is None else weights.ctypes.data,
        weight.offset,
        (bias.buffer.variable, *bias[1:]) if biases is None else bias.array(biases).tobytes(),
    )
    return packings.get(key) or packings.setdefault(key, Packing(convolution.packed_bytes))


def _memory(view: BufferView, inputs: Sequence[Array]) -> Array:
    buffer = view.buffer
    if buffer.constant is not None:
        return buffer.constant
    assert buffer.slot is not None
    return inputs[buffer.slot]
