"""Networks in PyTorch with seeded random weights, for the tests and for the benchmarks."""

import warnings

import torch
from torch import nn
from torch.nn import functional


def unit(channels, filters, taps=1, stride=1, groups=1, activation=nn.ReLU):
    convolution = nn.Conv2d(channels, filters, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), activation())


def classifier(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class Residual(nn.Sequential):
    def __init__(self, *layers, shortcut=None):
        super().__init__(*layers)
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x):
        *layers, shortcut = self
        y = x
        for layer in layers:
            y = layer(y)
        return y + shortcut(x)


def resnet(depths, bottleneck=False, groups=1):
    layers, channels = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        width = 64 << stage
        inner, outer = width * min(groups, 2), width * 4 if bottleneck else width
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                body = unit(channels, inner), unit(inner, inner, 3, stride, groups)
            else:
                body = (unit(channels, inner, 3, stride),)
            last = unit(inner, outer, 1 if bottleneck else 3, activation=nn.Identity)
            shortcut = channels != outer and unit(channels, outer, 1, stride, 1, nn.Identity)
            layers += Residual(*body, last, shortcut=shortcut), nn.ReLU()
            channels = outer
    return nn.Sequential(*layers, classifier(channels))


class SqueezeAndExcite(nn.Sequential):
    def __init__(self, channels, squeezed):
        down, up = nn.Conv2d(channels, squeezed, 1), nn.Conv2d(squeezed, channels, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), down, nn.SiLU(), up, nn.Sigmoid())

    def forward(self, x):
        return x * super().forward(x)


def inverted_residuals(stages, activation, excites=False):
    """A stage is an expansion, filters, a depth, a stride and taps."""
    layers, channels = [unit(3, 32, 3, 2, activation=activation)], 32
    for expansion, filters, depth, stride, taps in stages:
        for block in range(depth):
            inner = channels * expansion
            body = [unit(channels, inner, activation=activation)] * (expansion > 1)
            body.append(unit(inner, inner, taps, 1 if block else stride, inner, activation))
            body += [SqueezeAndExcite(inner, channels // 4)] * excites
            body.append(unit(inner, filters, activation=nn.Identity))
            layers.append((Residual if block else nn.Sequential)(*body))
            channels = filters
    return nn.Sequential(*layers, unit(channels, 1280, activation=activation), classifier(1280))


def mobilenet_v2():
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    stages += [(6, 160, 3, 2), (6, 320, 1, 1)]
    return inverted_residuals([(*stage, 3) for stage in stages], nn.ReLU6)


def mobilenet_v3():
    """With the large model's widths, and the same activation and gate throughout."""
    stages = [(1, 16, 1, 1, 3), (3, 24, 2, 2, 3), (3, 40, 3, 2, 5), (3, 80, 4, 2, 3)]
    stages += [(6, 112, 2, 1, 3), (6, 160, 3, 2, 5)]
    return inverted_residuals(stages, nn.Hardswish, excites=True)


def efficientnet_b0():
    stages = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)]
    stages += [(6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)]
    return inverted_residuals(stages, nn.SiLU, excites=True)


class PerPixel(nn.Sequential):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNextBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mixing = PerPixel(nn.LayerNorm(width), up, nn.GELU(), down)
        self.scale = nn.Parameter(torch.rand(width, 1, 1))

    def forward(self, x):
        return x + self.scale * self.mixing(self.spatial(x))


def convnext(depths, width=96):
    layers = [nn.Conv2d(3, width, 4, 4), PerPixel(nn.LayerNorm(width))]
    for stage, depth in enumerate(depths):
        if stage:
            layers += PerPixel(nn.LayerNorm(width)), nn.Conv2d(width, 2 * width, 2, 2)
            width *= 2
        layers += (ConvNextBlock(width) for _ in range(depth))
    return nn.Sequential(*layers, classifier(width))


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.split, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        images, tokens, width = x.shape
        parts = self.split(x).reshape(images, tokens, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*parts.unbind(0))
        return self.join(mixed.transpose(1, 2).reshape(images, tokens, width))


class VisionTransformer(nn.Module):
    def __init__(self, width=192, depth=12, heads=3, patch=16):
        super().__init__()
        self.patches, self.blocks = nn.Conv2d(3, width, patch, patch), nn.Sequential()
        for _ in range(depth):
            mixing = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            self.blocks.append(Residual(nn.LayerNorm(width), Attention(width, heads)))
            self.blocks.append(Residual(nn.LayerNorm(width), *mixing))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1000))

    def forward(self, x):
        return self.head(self.blocks(self.patches(x).flatten(2).transpose(1, 2)).mean(1))


class Segmenter(nn.Module):
    """In the style of DeepLabV3: a small backbone, and dilations that reach past its output."""

    def __init__(self, width=256, classes=21):
        super().__init__()
        stages = [(1, 16, 1, 1, 3), (4, 24, 2, 2, 3), (3, 40, 3, 2, 5), (6, 160, 3, 2, 3)]
        self.backbone = inverted_residuals(stages, nn.Hardswish)[:-1]
        self.branches = nn.ModuleList([unit(1280, width)])
        for rate in 12, 24, 36:
            atrous = nn.Conv2d(1280, width, 3, padding=rate, dilation=rate)
            self.branches.append(nn.Sequential(atrous, nn.ReLU()))
        self.head = nn.Sequential(
            unit(4 * width, width), unit(width, width, 3), nn.Conv2d(width, classes, 1)
        )

    def forward(self, x):
        features = self.backbone(x)
        scores = self.head(torch.cat([branch(features) for branch in self.branches], 1))
        return functional.interpolate(scores, x.shape[2:], mode="bilinear")


def style_transfer(width=32, depth=5):
    def block(channels, filters, taps, stride=1):
        convolution = nn.Conv2d(channels, filters, taps, stride, taps // 2, padding_mode="reflect")
        return nn.Sequential(convolution, nn.InstanceNorm2d(filters, affine=True), nn.ReLU())

    wide = 4 * width
    layers = [block(3, width, 9), block(width, 2 * width, 3, 2), block(2 * width, wide, 3, 2)]
    layers += (Residual(block(wide, wide, 3), block(wide, wide, 3)[:2]) for _ in range(depth))
    for channels in wide, 2 * width:
        layers += nn.Upsample(scale_factor=2), block(channels, channels // 2, 3)
    return nn.Sequential(*layers, block(width, 3, 9)[0])


class UNet(nn.Module):
    """One level, with the lower ones inside it. `upward` makes the layer that doubles the size."""

    def __init__(self, channels, width, levels, upward):
        super().__init__()
        self.down = nn.Sequential(unit(channels, width, 3), unit(width, width, 3))
        self.levels = levels
        if levels:
            self.lower = nn.Sequential(
                nn.MaxPool2d(2), UNet(width, 2 * width, levels - 1, upward), upward(2 * width)
            )
            self.up = nn.Sequential(unit(3 * width, width, 3), unit(width, width, 3))

    def forward(self, x):
        skip = self.down(x)
        return self.up(torch.cat([self.lower(skip), skip], 1)) if self.levels else skip


def unet(width=32, upward=lambda _: nn.Upsample(scale_factor=2)):
    return nn.Sequential(UNet(3, width, 3, upward), nn.Conv2d(width, 2, 1))


def swish_unit(channels, filters, taps=1, stride=1):
    return unit(channels, filters, taps, stride, activation=nn.SiLU)


class CrossStage(nn.Module):
    """Half of the channels pass through the blocks, and every stage of them is kept."""

    def __init__(self, channels, filters, depth):
        super().__init__()
        half = filters // 2
        self.first, self.last = (
            swish_unit(channels, filters),
            swish_unit((2 + depth) * half, filters),
        )
        self.blocks = nn.ModuleList(
            Residual(swish_unit(half, half, 3), swish_unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x):
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """In the style of YOLO: pooled features, a path back up, and boxes decoded on a grid."""

    def __init__(self, width=16, classes=80):
        super().__init__()
        stages = [
            nn.Sequential(swish_unit(size, 2 * size, 3, 2), CrossStage(2 * size, 2 * size, depth))
            for size, depth in zip(
                [width << level for level in range(4)], (1, 2, 2, 1), strict=True
            )
        ]
        self.fine, self.coarse = nn.Sequential(swish_unit(3, width, 3, 2), *stages[:3]), stages[3]
        self.pooled, self.merge = (
            swish_unit(64 * width, 16 * width),
            CrossStage(24 * width, 8 * width, 1),
        )
        self.heads = nn.ModuleList(
            nn.Sequential(swish_unit(size, size, 3), nn.Conv2d(size, 3 * (5 + classes), 1))
            for size in (8 * width, 16 * width)
        )

    def forward(self, x):
        fine = self.fine(x)
        pools = [self.coarse(fine)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        fine = self.merge(torch.cat([functional.interpolate(coarse, scale_factor=2), fine], 1))
        found = [self.decode(head(y)) for head, y in zip(self.heads, (fine, coarse), strict=True)]
        return torch.cat(found, 1)

    @staticmethod
    def decode(y):
        images, _, height, width = y.shape
        y = y.view(images, 3, -1, height, width).permute(0, 1, 3, 4, 2).sigmoid()
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        centers = (y[..., :2] * 2 - 0.5 + torch.stack([columns, rows], 2)) / width
        return torch.cat([centers, (y[..., 2:4] * 2) ** 2, y[..., 4:]], 4).flatten(1, 3)


def export(build, shape, path, **options):
    """Batch norms get the statistics of a random batch, so that no layer's values die out."""
    torch.manual_seed(0)
    network = build()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            nn.init.normal_(module.bias, std=0.2)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        network(torch.randn(2, *shape[1:]))
        example = (torch.randn(shape),)
        torch.onnx.export(
            network.eval(), example, path, input_names=["x"], verbose=False, **options
        )
