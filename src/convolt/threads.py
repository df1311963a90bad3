"""How many threads a call may use."""

from convolt import _core
from convolt.arguments import whole_number


def set_num_threads(n: int) -> None:
    """Limit the threads of each call. Results do not depend on their number.

    Args:
        n: The most threads that a call may use, the calling one included.

    Raises:
        TypeError: `n` is not a whole number.
        ValueError: `n` is less than 1, or more than the pool can hold.
    """
    _core.set_thread_count(whole_number("n", n, minimum=1, maximum=_core.MAX_THREADS))


def get_num_threads() -> int:
    """Find how many threads a call may use.

    Returns:
        The limit that was set, or else `CONVOLT_NUM_THREADS`, or else the number of CPUs that this
        process may use.
    """
    return _core.thread_count()
