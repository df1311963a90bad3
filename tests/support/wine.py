"""Runs Windows programs under Wine, with all of its state in build/."""

import os
import subprocess

from tests.support.paths import ROOT

_PREFIX = ROOT / "build/wine"


def environment():
    """Sets Wine up on the first call, as Windows 10."""
    settings = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    settings |= {"WINEPREFIX": str(_PREFIX), "WINEDEBUG": "-all"}
    # Wine's own C library lacks functions that NumPy calls, and its WMI some that Python does.
    # conda-forge's Python brings Microsoft's C library along, and can do without WMI.
    settings["WINEDLLOVERRIDES"] = "ucrtbase=n,b;wbemprox="
    if not _PREFIX.exists():
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=settings, check=True)
    return settings
