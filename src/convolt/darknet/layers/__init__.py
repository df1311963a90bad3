"""The layers, and making them from a cfg's sections."""

from collections.abc import Sequence

from convolt.darknet.cfg import Section
from convolt.darknet.layers import heads, joining, losses, moving, weighted, windows
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.types import FLOAT, Sizes
from convolt.errors import error_context
from convolt.ir.node import check_size

_CLASSES: dict[str, type[Layer]] = {
    "convolutional": weighted.Convolutional,
    "connected": weighted.Connected,
    "maxpool": windows.LocalPool,
    "local_avgpool": windows.LocalPool,
    "avgpool": windows.GlobalPool,
    "dropout": moving.Dropout,
    "crop": moving.Crop,
    "upsample": moving.Upsample,
    "reorg": moving.Reorg,
    "reorg3d": moving.Reorg,
    "route": joining.Route,
    "shortcut": joining.Shortcut,
    "scale_channels": joining.Product,
    "sam": joining.Product,
    "softmax": losses.Softmax,
    "cost": losses.Cost,
    "yolo": heads.Yolo,
    "region": heads.Region,
}


def check_kinds(sections: Sequence[Section]) -> None:
    for section in sections:
        if section.kind not in _CLASSES:
            raise ValueError(f"{section.about()} is not offered; there are {', '.join(_CLASSES)}")


def make_layers(
    sections: Sequence[Section], shape: Sizes, batch: int, seed: int, algorithm: str
) -> list[Layer]:
    layers: list[Layer] = []
    weights, image_size = 0, (shape[2], shape[1])
    for section in sections:
        layer = _CLASSES[section.kind](section, Context(layers, shape, batch, seed, algorithm))
        weights += layer.nweights * (layer.owner is layer)
        with error_context(section.about()):
            check_size(FLOAT, shape)
            check_size(FLOAT, layer.out_shape)
            with error_context("the weights up to here"):
                check_size(FLOAT, (weights,))
        section.warn_of_unknown()
        if isinstance(layer, heads.Head):
            layer.image_size = image_size
        layers.append(layer)
        shape = layer.out_shape
    frozen = max((layer.index for layer in layers if layer.stopbackward == 1), default=0)
    for layer in layers[:frozen]:
        layer.train = False
    return layers
