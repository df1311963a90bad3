"""Convolution on an NVIDIA GPU. PyTorch gives memory and streams, and Triton the kernels."""

from convolt.errors import needs_extra

with needs_extra("gpu"):
    from convolt.backends.cuda.call import Call
    from convolt.backends.cuda.weights import Weights

__all__ = ["Call", "Weights"]
