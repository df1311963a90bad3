"""Darknet's activations."""

import enum
from collections.abc import Callable

from convolt.ir.node import Node
from convolt.ir.ops.activations import selu, tanh_gelu
from convolt.ir.ops.elementwise import apply, clip
from convolt.ir.ops.reduction import reduce


class Activation(enum.StrEnum):
    """A layer's activation function. Its value is the name that a cfg uses."""

    LINEAR = enum.auto()
    LOGISTIC = enum.auto()
    LOGGY = enum.auto()
    RELU = enum.auto()
    RELU6 = enum.auto()
    RELIE = enum.auto()
    LEAKY = enum.auto()
    REVLEAKY = enum.auto()
    RAMP = enum.auto()
    ELU = enum.auto()
    SELU = enum.auto()
    GELU = enum.auto()
    TANH = enum.auto()
    HARDTAN = enum.auto()
    LHTAN = enum.auto()
    PLSE = enum.auto()
    STAIR = enum.auto()
    SWISH = enum.auto()
    MISH = enum.auto()
    HARD_MISH = enum.auto()
    NORM_CHAN = "normalize_channels"
    NORM_CHAN_SOFTMAX = "normalize_channels_softmax"
    NORM_CHAN_SOFTMAX_MAXVAL = "normalize_channels_softmax_maxval"


# The cfgs of PyTorch ports call swish by PyTorch's name.
BY_NAME = {activation.value: activation for activation in Activation} | {"silu": Activation.SWISH}


def _stair(x: Node) -> Node:
    """Flat from each even number to the next odd one, and then rising."""
    steps = apply("floor", x / 2)
    return steps + apply("relu", x - steps * 2 - 1)


def _share_of_channels(x: Node) -> Node:
    return x / (reduce("add", x, [1]) + 1e-4)


_FUNCTIONS: dict[str, Callable[[Node], Node]] = {
    "linear": lambda x: x,
    "logistic": lambda x: apply("sigmoid", x),
    "loggy": lambda x: apply("tanh", x / 2),
    "relie": lambda x: apply("leaky_relu", x, 0.01),
    "leaky": lambda x: apply("leaky_relu", x, 0.1),
    "revleaky": lambda x: apply("leaky_relu", x, 0.1),
    "ramp": lambda x: apply("leaky_relu", x * 1.1, 1 / 11),
    "elu": lambda x: apply("elu", x, 1),
    "selu": lambda x: selu(x, 1.6732, 1.0507),
    "gelu": tanh_gelu,
    "hardtan": lambda x: clip(x, -1, 1),
    "lhtan": lambda x: clip(x, 0, 1) * 0.999 + x * 0.001,
    "plse": lambda x: clip(x, -4, 4) * 0.115 + x * 0.01 + 0.5,
    "stair": _stair,
    "hard_mish": lambda x: x * clip(x / 2 + 1, 0, 1),
    "normalize_channels": lambda x: _share_of_channels(apply("relu", x)),
    "normalize_channels_softmax": lambda x: _share_of_channels(apply("exp", x)),
    "normalize_channels_softmax_maxval": lambda x: _share_of_channels(
        apply("exp", x - reduce("maximum", x, [1]))
    ),
}


def activate(activation: Activation, x: Node) -> Node:
    """Applies an activation. Those without an entry above have the same name in the engine."""
    return _FUNCTIONS[activation](x) if activation in _FUNCTIONS else apply(activation.value, x)
