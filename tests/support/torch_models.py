"""Small PyTorch models for the tests of `accelerate`, and a way to see who convolves."""

import copy
from collections import Counter
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from convolt.torch import accelerate


class Standardized(nn.Conv2d):
    """Calls the function itself with a computed weight, as the layers of NFNets do."""

    def forward(self, x):
        weight = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        return functional.conv2d(x, weight, self.bias, self.stride, self.padding)


def blur(x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    return functional.conv2d(x, weight=kernel, padding=1, groups=kernel.size(0))


class Blur(nn.Module):
    """Convolves through a helper, and is no subclass of a convolution."""

    def __init__(self, channels):
        super().__init__()
        self.register_buffer("kernel", torch.full((channels, 1, 3, 3), 1 / 9))

    def forward(self, x):
        return blur(x, self.kernel)


def mixed():
    """Takes four channels, and convolves five times."""
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.Conv2d(8, 8, 2, padding="same", padding_mode="replicate", groups=2, bias=False),
        Standardized(8, 8, 3, stride=2),
        nn.Tanh(),
        Blur(8),
        nn.ConvTranspose2d(8, 3, 3, 2, 1, 1),
    )


def twins(model):
    """The model, and an accelerated copy."""
    return model, accelerate(copy.deepcopy(model))


class Calls(NamedTuple):
    convolt: int
    pytorch: int


# What `calls` gives for `mixed`.
ALL_OURS, ALL_THEIRS = Calls(5, 0), Calls(0, 5)


def calls(function, *arguments):
    """Counts the forward convolutions that each library computes."""
    with torch.profiler.profile(acc_events=True) as profile:
        function(*arguments)
    names = Counter(event.name for event in profile.events() if not _is_redispatch(event))
    return Calls(names["convolt::conv2d"], names["aten::convolution"])


def _is_redispatch(event):
    return event.cpu_parent is not None and event.cpu_parent.name == event.name


def assert_same_gradients(stock, fast):
    gradients = ([parameter.grad for parameter in model.parameters()] for model in (fast, stock))
    torch.testing.assert_close(*gradients)
