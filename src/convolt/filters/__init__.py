"""Linear filters of arrays of any rank and dtype, which `ndimage` and `signal` are built on."""
