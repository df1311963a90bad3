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
    _core.set_thread_count(checked_count("n", n))


def checked_count(name: str, count: object) -> int:
    """Checks a number of threads."""
    return whole_number(name, count, minimum=1, maximum=_core.MAX_THREADS)


class own_count:
    """A context in which the calling thread's work takes so many threads. None changes nothing."""

    __slots__ = ("_count", "_outer")

    def __init__(self, count: int | None) -> None:
        self._count = count

    def __enter__(self) -> None:
        if self._count:
            self._outer = _core.exchange_own_thread_count(self._count)

    def __exit__(self, *_: object) -> None:
        if self._count:
            _core.exchange_own_thread_count(self._outer)


def get_num_threads() -> int:
    """Find how many threads a call may use.

    Returns:
        The limit that was set, or else `CONVOLT_NUM_THREADS`, or else the number of CPUs that this
        process may use.
    """
    return _core.thread_count()
