"""Runs Windows programs under Wine, with all of its state in build/."""

import os
import subprocess

from tests.support.paths import ROOT

_PREFIX = ROOT / "build/wine"


def environment():
    """Sets Wine up on the first call, as Windows 10."""
    settings = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    # NumPy needs functions that Wine's C library lacks. conda-forge's Python has Microsoft's.
    settings |= {
        "WINEPREFIX": str(_PREFIX),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
    }
    if not _PREFIX.exists():
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=settings, check=True)
    return settings
