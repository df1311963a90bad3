"""The module's functions: what it runs on, and switches for things that convolt never does."""

import importlib

__all__ = [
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

CPU_PROVIDER = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    """Returns the one provider that there is."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """Returns the one provider that there is."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Returns "CPU"."""
    return "CPU"


def get_version_string() -> str:
    """Returns the version of ONNX Runtime whose interface this follows."""
    return "1.32.0"


def get_build_info() -> str:
    """Returns convolt's own name and version."""
    return f"convolt {importlib.import_module('convolt').__version__}"


def set_default_logger_severity(severity: int) -> None:
    """Does nothing, since convolt keeps no log."""


def set_default_logger_verbosity(level: int) -> None:
    """Does nothing, since convolt keeps no log."""


def disable_telemetry_events() -> None:
    """Does nothing, since convolt sends nothing."""


def enable_telemetry_events() -> None:
    """Does nothing, since convolt sends nothing."""
