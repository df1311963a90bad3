"""Fitting pictures to a network, and turning its outputs into boxes."""

import importlib
from typing import TYPE_CHECKING, Any

from convolt.vision.detection import Box, Detection

if TYPE_CHECKING:
    from convolt.detector import Detector

__all__ = ["Box", "Detection", "Detector"]


def __getattr__(name: str) -> Any:
    """`Detector` needs the loaders, which in turn need this package."""
    if name != "Detector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("convolt.detector").Detector
