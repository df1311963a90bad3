"""How many threads a call may use."""

from convolt import _core
from convolt.arguments import whole_number


def set_num_threads(n: int) -> None:
    """Use at most `n` threads per call, the calling one included. Results do not depend on it."""
    _core.set_thread_count(whole_number("n", n, minimum=1, maximum=_core.MOST_THREADS))


def get_num_threads() -> int:
    """The limit that was set, or else `CONVOLT_NUM_THREADS`, or else the CPUs we may use."""
    return _core.thread_count()
