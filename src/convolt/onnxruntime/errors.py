"""ONNX Runtime's errors, which programs catch by name."""

__all__ = [
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Exception):
    """A model cannot be loaded, or a run was told to end."""


class InvalidArgument(Exception):
    """A run was given a wrong name, dtype, shape or value."""


class InvalidProtobuf(Exception):
    """A file is no ONNX model, or it is damaged."""


class NoSuchFile(Exception):
    """A model's file does not exist."""


class InvalidGraph(Exception):
    """Never raised: a wrong graph is a `Fail`."""


class NotImplemented(Exception):
    """Never raised: a missing operator is a `Fail`."""


class RuntimeException(Exception):
    """Never raised: what goes wrong in a run is an `InvalidArgument`."""
