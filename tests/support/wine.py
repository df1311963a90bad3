"""Runs Windows programs under Wine, with all of its state in build/."""

import os
import subprocess
import sys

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


def mend_for_python(home):
    """Gives a Windows Python two things that Wine 8 lacks."""
    # shutil has another way.
    (home / "Lib/site-packages/wine.pth").write_text("import _winapi; del _winapi.CopyFile2")
    # Every module that is written in Rust takes its random numbers from this library.
    (source := home / "bcryptprimitives.c").write_text("""
        unsigned char SystemFunction036(void*, unsigned long);
        __declspec(dllexport) int ProcessPrng(void* data, unsigned long long bytes) {
          return SystemFunction036(data, bytes);
        }
    """)
    compiler = sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-O2"
    subprocess.run([*compiler, "-shared", source, "-o", source.with_suffix(".dll")], check=True)
