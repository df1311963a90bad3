"""Convolution: the public functions and layers, which check their arguments and call a backend."""
