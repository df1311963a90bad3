"""What differs between Linux, macOS and Windows. It imports little, since every model needs it."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

# The file that holds a folder's lock on Windows, which cannot lock the folder itself.
_LOCK_NAME = ".convolt-lock"
# On Windows, a virus scanner or an indexer holds each new file open for a moment.
_REPLACE_PAUSES = (0.01, 0.05, 0.2, 1.0) if sys.platform == "win32" else ()

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import threading

    _alarms: list[threading.Timer] = []

    def memory_limit() -> int:
        """The most bytes that this process could hold."""
        # MEMORYSTATUSEX begins with its own size, and has the physical memory in its second word.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return int(status[1])

    def set_alarm(seconds: int) -> None:
        """Ends the process after so long, even within a native call. Zero calls that off."""
        while _alarms:
            _alarms.pop().cancel()
        if seconds:
            _alarms.append(threading.Timer(seconds, os._exit, [1]))
            _alarms[-1].start()

    def _open_lock(folder: os.PathLike[str]) -> int:
        return os.open(os.path.join(folder, _LOCK_NAME), os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

else:
    import fcntl
    import resource

    def memory_limit() -> int:
        """The most bytes that this process could hold."""
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        allowed, _ = resource.getrlimit(resource.RLIMIT_AS)
        return physical if allowed == resource.RLIM_INFINITY else min(physical, allowed)

    def set_alarm(seconds: int) -> None:
        """Ends the process after so long, even within a native call. Zero calls that off."""
        signal.alarm(seconds)

    def _open_lock(folder: os.PathLike[str]) -> int:
        return os.open(folder, os.O_RDONLY)

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@contextlib.contextmanager
def folder_lock(folder: os.PathLike[str]) -> Iterator[bool]:
    """Gives False if another holds the lock. It is freed however the process ends."""
    descriptor = _open_lock(folder)
    try:
        is_ours = True
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            is_ours = _try_lock(descriptor)
        yield is_ours
    finally:
        os.close(descriptor)


def flush_to_disk(descriptor: int) -> None:
    """Returns once an open file's data would survive a loss of power."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # There fsync leaves the data in the drive's own cache. Network drives refuse to do more.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def replace_file(source: os.PathLike[str], target: os.PathLike[str]) -> None:
    """Renames in one step. Windows refuses for as long as either file is open or mapped."""
    for seconds in _REPLACE_PAUSES:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    return os.replace(source, target)


def allowed_cpus() -> set[int]:
    """The numbers of the CPUs on which this process may run."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def run_time_search_flags(folder: os.PathLike[str]) -> list[str]:
    """The linker's flags by which a program finds the libraries of a folder. Windows has none."""
    return [] if sys.platform == "win32" else [f"-Wl,-rpath,{folder}"]
