"""Time float16 layers on an NVIDIA GPU beside cuDNN, each with a bias and ReLU.

cuDNN searches for its best algorithm, and each side counts in its better layout. A time is the
median of several bursts between CUDA events, so it includes launching where that takes longer.
"""

import statistics
from collections.abc import Callable

import torch
from torch.nn import functional

import convolt
from layers import LAYERS, Layer

BURSTS, CALLS = 15, 20
# A GPU needs a batch to fill it.
GPU_LAYERS = [
    one._replace(batch=8 if one.family == "image" else 64)
    for one in LAYERS
    if one.dtype == "float32"
]
GPU_LAYERS.append(
    Layer("depthwise", "RepLKNet, 31x31, 128 at 56", 128, 128, (56, 56), 31, groups=128, batch=64)
)


def milliseconds(call: Callable[[], torch.Tensor], want: torch.Tensor) -> float:
    torch.testing.assert_close(call().float(), want, rtol=0, atol=4e-3 * want.abs().max().item())
    times = []
    for _ in range(BURSTS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / CALLS)
    return statistics.median(times)


def measure(layer: Layer, layout: str) -> list[float]:
    """Of cuDNN, "triton" and "auto"."""
    chosen = torch.channels_last if layout == "NHWC" else torch.contiguous_format
    _, weight, bias = (torch.tensor(one).half().cuda() for one in layer._replace(batch=0).arrays())
    x = torch.randn(layer.batch, layer.channels, *layer.size, device=weight.device).half()
    x, weight = (one.contiguous(memory_format=chosen) for one in (x, weight))
    want = functional.conv2d(x.float(), weight.float(), bias.float(), **layer.options).relu_()
    times = [
        milliseconds(lambda: functional.conv2d(x, weight, bias, **layer.options).relu_(), want)
    ]
    images, want = (one.permute(0, 2, 3, 1) if layout == "NHWC" else one for one in (x, want))
    for algorithm in ("triton", "auto"):
        settings = layer.options | {"layout": layout, "activation": "relu", "algorithm": algorithm}
        ours = convolt.Conv2d(weight, bias, **settings)
        times.append(milliseconds(lambda ours=ours: ours(images), want))
    return times


def main() -> None:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}\n")
    print("| Family | Layer | cuDNN ms | Triton ms | Ratio | auto ms | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for layer in GPU_LAYERS:
        theirs, *ours = map(min, measure(layer, "NCHW"), measure(layer, "NHWC"))
        cells = " | ".join(f"{time:.3f} | **{theirs / time:.2f}**" for time in ours)
        print(f"| {layer.family} | {layer.name} | {theirs:.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
