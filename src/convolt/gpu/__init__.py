"""Convolution on an NVIDIA GPU. PyTorch gives memory and streams, and Triton the kernels."""

from convolt.errors import needs_extra

with needs_extra("gpu"):
    from convolt.gpu.call import Call
    from convolt.gpu.weights import Weights

__all__ = ["Call", "Weights"]
