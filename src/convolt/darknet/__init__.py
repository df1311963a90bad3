"""Darknet's networks: its files, its layers, and its way of training."""

from convolt.darknet.activations import Activation
from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.types import CostType, LayerType, State
from convolt.darknet.network import Network
from convolt.vision.detection import Box, Detection

__all__ = ["Activation", "Box", "CostType", "Detection", "Layer", "LayerType", "Network", "State"]
