"""Time layers on an NVIDIA GPU beside cuDNN, each with a bias and ReLU.

cuDNN searches for its best algorithm, and each side counts in its better layout. A time is the
median of several bursts between CUDA events, so it includes launching where that takes longer.
Every result is first checked against PyTorch's in float32.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import convolt
from layers import LAYERS, Layer

BURSTS, MAX_CALLS, BURST_MILLISECONDS = 9, 20, 10
TOLERANCE = 4e-3
GPU_LAYERS = [one for one in LAYERS if one.dtype == "float32"]
GPU_LAYERS.insert(
    [one.family for one in GPU_LAYERS].index("irregular"),
    Layer("depthwise", "RepLKNet, 31x31, 128 at 56", 128, 128, (56, 56), 31, groups=128),
)


def burst(call: Callable[[], Tensor], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / calls


def microseconds(call: Callable[[], Tensor], want: Tensor) -> float:
    error = (call().float() - want).abs().max() / want.abs().max()
    if not error <= TOLERANCE:
        raise AssertionError(f"{call} is off by {error:.1e}")
    calls = min(math.ceil(BURST_MILLISECONDS / burst(call, 1)), MAX_CALLS)
    return 1e3 * statistics.median(burst(call, calls) for _ in range(BURSTS))


def measure(layer: Layer, layout: str, dtype: torch.dtype) -> list[float]:
    """The times of PyTorch's own calls, of cuDNN's fused call, of "triton" and of "auto"."""
    memory_format = torch.channels_last if layout == "NHWC" else torch.contiguous_format
    arrays = layer._replace(batch=0).arrays()
    weight, bias = (torch.tensor(one, dtype=dtype, device="cuda") for one in arrays[1:])
    x = torch.randn(layer.batch, layer.channels, *layer.size, dtype=dtype, device="cuda")
    x, weight = (one.contiguous(memory_format=memory_format) for one in (x, weight))
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        want = functional.conv2d(x.float(), weight.float(), bias.float(), **layer.options).relu_()

    pairs = [[size, size] for size in (layer.stride, layer.padding, layer.dilation)]
    arguments = x, weight, bias, *pairs, layer.groups
    times = [
        microseconds(lambda: torch.conv2d(*arguments).relu_(), want),
        microseconds(partial(torch.cudnn_convolution_relu, *arguments), want),
    ]
    if layout == "NHWC":
        x, want = x.permute(0, 2, 3, 1), want.permute(0, 2, 3, 1)
    for algorithm in ("triton", "auto"):
        settings = layer.options | {"layout": layout, "activation": "relu", "algorithm": algorithm}
        times.append(microseconds(partial(convolt.Conv2d(weight, bias, **settings), x), want))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64, help="an eighth of it for images")
    parser.add_argument("--dtype", choices=["float16", "float32"], default="float16")
    args = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}\n")
    print("| Family | Layer | PyTorch µs | Fused µs | Triton µs | Ratio | auto µs | Ratio |")
    print("|---|---" + "|--:" * 6 + "|")
    for layer in GPU_LAYERS:
        batch = math.ceil(args.batch / 8) if layer.family == "image" else args.batch
        times = (
            measure(layer._replace(batch=batch), layout, getattr(torch, args.dtype))
            for layout in ("NCHW", "NHWC")
        )
        plain, fused, *ours = map(min, *times)
        cells = [layer.family, layer.name.partition(", batch")[0], f"{plain:.0f}", f"{fused:.0f}"]
        cells += [f"{time:.0f} | **{min(plain, fused) / time:.2f}**" for time in ours]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
