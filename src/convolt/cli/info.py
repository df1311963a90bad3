"""`convolt info`."""

import platform

import numpy as np

from convolt import __version__, _core, get_num_threads


def info() -> None:
    """Show the version, and what convolt uses on this machine."""
    sizes = _core.cache_sizes()
    facts = {
        "convolt": __version__,
        "instruction set": _core.instruction_set(),
        "available": ", ".join(_core.instruction_sets()),
        "threads": get_num_threads(),
        "caches": ", ".join(f"L{level} {size >> 10:,} KiB" for level, size in enumerate(sizes, 1)),
        "platform": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        "NumPy": np.__version__,
    }
    for name, value in facts.items():
        print(f"{name:17}{value}")
