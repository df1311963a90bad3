"""convolt's convolutions inside PyTorch."""

from convolt.errors import needs_extra

with needs_extra("torch"):
    from convolt.torch.functional import conv2d, conv_transpose2d
    from convolt.torch.modules import accelerate, restore

__all__ = ["accelerate", "conv2d", "conv_transpose2d", "restore"]
