"""The layers of the benchmark, from well-known networks and from image processing."""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


class Layer(NamedTuple):
    family: str
    name: str
    channels: int
    filters: int
    size: tuple[int, int]
    taps: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    batch: int = 1
    padded: bool = True
    dtype: str = "float32"

    @property
    def padding(self) -> int:
        return self.dilation * (self.taps // 2) if self.padded else 0

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}

    def arrays(self) -> tuple[Array, Array, Array]:
        """The NCHW input, the weights and the bias."""
        normal = np.random.default_rng(1).standard_normal
        weight = normal((self.filters, self.channels // self.groups, self.taps, self.taps))
        weight /= np.sqrt(weight[0].size)
        x, bias = normal((self.batch, self.channels, *self.size)), normal(self.filters)
        return x.astype(self.dtype), weight.astype(self.dtype), bias.astype(self.dtype)


HD = 1080, 1920
LAYERS = [
    Layer("3x3", "ResNet, 64 at 56", 64, 64, (56, 56), 3),
    Layer("3x3", "ResNet, 128 at 28", 128, 128, (28, 28), 3),
    Layer("3x3", "ResNet, 256 at 14", 256, 256, (14, 14), 3),
    Layer("3x3", "ResNet, 512 at 7", 512, 512, (7, 7), 3),
    Layer("3x3", "VGG, 256 at 56", 256, 256, (56, 56), 3),
    Layer("3x3", "U-Net, 32 at 160", 32, 32, (160, 160), 3),
    Layer("3x3", "CIFAR, 128 at 16, batch 16", 128, 128, (16, 16), 3, batch=16),
    Layer("1x1", "ResNet, 256 to 64 at 56", 256, 64, (56, 56), 1),
    Layer("1x1", "ResNet, 256 to 1024 at 14", 256, 1024, (14, 14), 1),
    Layer("1x1", "ResNet, 2048 to 512 at 7", 2048, 512, (7, 7), 1),
    Layer("1x1", "MobileNet, 32 to 192 at 28", 32, 192, (28, 28), 1),
    Layer("strided", "ResNet, 7x7 stem", 3, 64, (224, 224), 7, stride=2),
    Layer("strided", "YOLO, 3x3 stem at 320", 3, 16, (320, 320), 3, stride=2),
    Layer("strided", "ResNet, 128 to 256 at 28", 128, 256, (28, 28), 3, stride=2),
    Layer("strided", "ConvNeXt, 4x4 patches", 3, 96, (224, 224), 4, stride=4, padded=False),
    Layer("depthwise", "MobileNet, 3x3, 32 at 112", 32, 32, (112, 112), 3, groups=32),
    Layer("depthwise", "MobileNet, stride 2, 144 at 56", 144, 144, (56, 56), 3, 2, groups=144),
    Layer("depthwise", "ConvNeXt, 7x7, 96 at 56", 96, 96, (56, 56), 7, groups=96),
    Layer("depthwise", "RepLKNet, 29x29, 256 at 28", 256, 256, (28, 28), 29, groups=256),
    Layer("irregular", "ResNeXt, 32 groups, 512 at 14", 512, 512, (14, 14), 3, groups=32),
    Layer("irregular", "DeepLab, dilation 2, 256 at 33", 256, 256, (33, 33), 3, dilation=2),
    Layer("irregular", "Inception, 5x5, 48 to 64 at 35", 48, 64, (35, 35), 5),
    Layer("image", "gray 1080p, 3x3", 1, 1, HD, 3),
    Layer("image", "gray 1080p, 7x7", 1, 1, HD, 7),
    Layer("image", "gray 1080p, 25x25", 1, 1, HD, 25),
    Layer("image", "RGB 1080p, 5x5", 3, 3, HD, 5, groups=3),
    Layer("float64", "3x3, 128 at 28", 128, 128, (28, 28), 3, dtype="float64"),
    Layer("float16", "3x3, 64 at 56", 64, 64, (56, 56), 3, dtype="float16"),
]
TRAINED_LAYERS = [
    Layer("3x3", "3x3, 64 at 56, batch 16", 64, 64, (56, 56), 3, batch=16),
    Layer("3x3", "3x3, 256 at 8, batch 64", 256, 256, (8, 8), 3, batch=64),
    Layer("3x3", "3x3, 512 at 7, batch 16", 512, 512, (7, 7), 3, batch=16),
    Layer("1x1", "1x1, 128 to 512 at 28, batch 16", 128, 512, (28, 28), 1, batch=16),
    Layer(
        "strided", "3x3 stride 2, 128 to 256 at 28, batch 16", 128, 256, (28, 28), 3, 2, batch=16
    ),
    Layer("strided", "7x7 stem at 128, batch 16", 3, 64, (128, 128), 7, 2, batch=16),
    Layer(
        "depthwise",
        "depthwise 3x3, 384 at 14, batch 32",
        384,
        384,
        (14, 14),
        3,
        groups=384,
        batch=32,
    ),
    Layer(
        "depthwise", "depthwise 7x7, 192 at 28, batch 8", 192, 192, (28, 28), 7, groups=192, batch=8
    ),
    Layer(
        "irregular", "32 groups, 256 at 28, batch 16", 256, 256, (28, 28), 3, groups=32, batch=16
    ),
    Layer("irregular", "5x5, 1 to 32 at 28, batch 64", 1, 32, (28, 28), 5, batch=64),
]
