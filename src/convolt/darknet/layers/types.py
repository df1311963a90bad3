"""The enums and small records that Darknet's layers take and give."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node

FLOAT = np.dtype(np.float32)

Sizes = tuple[int, int, int]
"""Channels, height and width."""
Given = Mapping[str, Node]
"""A layer's flat parameters by name, and while it trains also what it draws at random."""


class LayerType(enum.StrEnum):
    """The kind of a layer. Its value is the name of the cfg's section."""

    CONVOLUTIONAL = enum.auto()
    CONNECTED = enum.auto()
    MAXPOOL = enum.auto()
    AVGPOOL = enum.auto()
    LOCAL_AVGPOOL = enum.auto()
    DROPOUT = enum.auto()
    SOFTMAX = enum.auto()
    COST = enum.auto()
    CROP = enum.auto()
    ROUTE = enum.auto()
    SHORTCUT = enum.auto()
    UPSAMPLE = enum.auto()
    SCALE_CHANNELS = enum.auto()
    SAM = enum.auto()
    REORG = enum.auto()
    REORG3D = enum.auto()
    YOLO = enum.auto()
    REGION = enum.auto()


class CostType(enum.StrEnum):
    """The loss of a [cost] layer: squared error, that with ignored truths, or smooth L1."""

    SSE = enum.auto()
    MASKED = enum.auto()
    SMOOTH = enum.auto()


@dataclass
class State:
    """What a layer's `forward` and `backward` take. An array may have any shape of the right size.

    Args:
        input: The previous layer's output.
        delta: The previous layer's delta, to which `backward` adds.
        truth: What a [softmax] or [cost] layer compares its output with.
        train: Whether batch norm, dropout and [crop] behave as in training.
    """

    input: Array | None = None
    delta: Array | None = None
    truth: Array | None = None
    train: bool = False


class Built(NamedTuple):
    """The nodes of a layer's forward pass."""

    output: Node
    raw: Node
    """The result before batch norm and the activation."""
    statistics: Given = MappingProxyType({})
    """The new rolling statistics, by name."""
    moments: tuple[Node, ...] = ()
    """The mini-batch's mean and variance, which the backward pass needs too."""
