"""Convolution: arguments become one validated geometry, and that becomes a plan."""
