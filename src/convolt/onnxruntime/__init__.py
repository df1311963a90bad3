"""ONNX Runtime's Python interface, for programs that load a model and run it on the CPU."""

import importlib
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from convolt.onnxruntime.queries import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from convolt.onnxruntime.session import InferenceSession, ModelMetadata, NodeArg

__version__ = get_version_string()

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


def __getattr__(name: str) -> Any:
    """`capi` is imported when it is first used."""
    if name == "capi":
        return importlib.import_module(f"{__name__}.capi")
    return refuse_other_names(__name__)(name)
