"""Export a trained ResNet-18 to ONNX, and classify a photograph with convolt and with PyTorch.

    python examples/classify_photo.py [PICTURE]

The weights, 47 MB, come from Hugging Face. Without a picture it takes scikit-image's cat.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import nn

import convolt

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # its configuration lists ImageNet's classes


def convolution(channels: int, filters: int, size: int, stride: int) -> nn.Module:
    return nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)


class Block(nn.Module):
    """Attributes have the names that the weights file uses."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.conv1, self.bn1 = convolution(channels, filters, 3, stride), nn.BatchNorm2d(filters)
        self.conv2, self.bn2 = convolution(filters, filters, 3, 1), nn.BatchNorm2d(filters)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([convolution(channels, filters, 1, 2), nn.BatchNorm2d(filters)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


def resnet18() -> nn.Module:
    model = nn.Sequential()
    model.conv1, model.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
    model.stem = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for stage, filters in enumerate([64, 128, 256, 512], 1):
        blocks = Block(max(64, filters // 2), filters), Block(filters, filters)
        model.add_module(f"layer{stage}", nn.Sequential(*blocks))
    model.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model.fc = nn.Linear(512, 1000)
    model.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    return model.eval()


def prepared(picture: Image.Image) -> np.ndarray:
    """The middle square, normalised as in training."""
    upright = ImageOps.exif_transpose(picture).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (224, 224), bleed=0.025)) / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def main() -> None:
    x = prepared(Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(skimage.data.cat()))
    model = nn.Sequential(resnet18(), nn.Softmax(1)).eval()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        torch.onnx.export(model, (torch.from_numpy(x),), path, verbose=False)
        network = convolt.load(path)

    (ours,) = network(x)
    (theirs,) = model(torch.from_numpy(x)).detach().numpy()
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    best = np.argsort(-ours)[:5]
    print("convolt  PyTorch")
    for index in best:
        print(f"{ours[index]:7.2%}  {theirs[index]:7.2%}  {names[str(index)]}")
    if not np.array_equal(best, np.argsort(-theirs)[:5]):
        sys.exit("PyTorch's top five differ.")
    print("PyTorch has the same top five.")


if __name__ == "__main__":
    main()
