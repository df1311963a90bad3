"""The path under which pickles of version 0.1 name detections."""

from convolt.vision.detection import Box, Detection

__all__ = ["Box", "Detection"]
