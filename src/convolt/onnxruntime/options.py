"""The options of a session and of a run. Most are hints for tuning, which change nothing here."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "RunOptions",
    "SessionOptions",
]


class GraphOptimizationLevel(enum.IntEnum):
    """A hint. convolt always fuses what it can."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """A hint. All threads always work on one instruction."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """A hint. convolt orders the instructions itself."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class Refusing:
    """Names convolt in the error for a member that only ONNX Runtime's class has."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"convolt.onnxruntime does not offer {type(self).__name__}.{name}")


@dataclass(slots=True, kw_only=True, eq=False)
class _Options(Refusing):
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(_Options):
    """How a session is to run."""

    intra_op_num_threads: int = 0
    """The most threads for one run. Zero follows `convolt.set_num_threads`."""
    enable_profiling: bool = False
    """A session refuses it. `convolt.load(path).profile` gives the times."""
    optimized_model_filepath: str = ""
    """A session refuses it, since it would write no file."""
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps a hint."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Returns a hint. Raises RuntimeError if there is none of this name."""
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """A hint. A network is compiled for the sizes of each run anyway."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions(_Options):
    """How one run is to go."""

    terminate: bool = False
    """Makes a run fail as it begins. One that is under way goes on."""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps a hint."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Returns a hint. Raises RuntimeError if there is none of this name."""
        return self._entry(key)
