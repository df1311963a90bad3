"""Compiles the Triton kernels for a GPU that is not there, and prints what came of each as JSON.

The back end launches as it always does, so the compiler gets a real launch's specialization.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from convolt.backends.cuda import tiles
from tests.support import gpu_cases, reference

# The input's shape, the weight's, and the options, as in real networks.
TYPICAL = {
    "product": ((2, 128, 28, 28), (128, 128, 3, 3), {"padding": 1}),
    "depthwise": ((2, 192, 28, 28), (192, 1, 7, 7), {"padding": 3, "groups": 192}),
    "row": ((1, 1, 256, 256), (1, 1, 7, 7), {"padding": 3}),
    "band": ((2, 64, 56, 56), (64, 1, 31, 31), {"padding": 15, "groups": 64}),
}
TYPICAL |= {"product_gradient": TYPICAL["product"], "direct_gradient": TYPICAL["depthwise"]}
compiled = []


def compile_instead(kernel, grid):
    return lambda *given, **named: compiled.append(kernel.warmup(*given, grid=grid, **named))


def report(dtype, tile, shapes, *, tf32=False, activation="relu", wide=False):
    shape, weight_shape, options = shapes
    last = tile.kernel not in ("row", "band")
    x = torch.empty(shape, dtype=getattr(torch, dtype))
    x = x.contiguous(memory_format=torch.channels_last) if last else x
    x = torch.empty_strided(shape, (2**31, *x.stride()[1:]), dtype=x.dtype) if wide else x
    torch.backends.cudnn.allow_tf32 = tf32
    if "gradient" in tile.kernel:
        sizes = gpu_cases.geometry_of(x, weight_shape, **options)._replace(channels_last=True)
        grad = x.new_empty(sizes.output_shape).permute(0, 3, 1, 2)
        gpu_cases.weight_gradient(tile, x, grad, weight_shape, **options)
    else:
        parameters = x.new_empty(weight_shape), x.new_empty(weight_shape[0]), activation
        gpu_cases.convolve(tile, x, *parameters, **options)
    kernel = compiled.pop()
    with tempfile.NamedTemporaryFile() as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    ptx = kernel.asm["ptx"]
    found = {"kernel": tile.kernel, "tile": gpu_cases.tile_name(tile), "dtype": dtype, "tf32": tf32}
    found |= {"is_typical": not wide, "shared": kernel.metadata.shared}
    found |= {name.lower(): int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK")}
    found |= {
        name: ptx.count(name) for name in ("mma.sync", "mma_async", "cp.async.c", "ld.global")
    }
    print(json.dumps(found), flush=True)


def main(capability):
    target = GPUTarget("cuda", capability, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: target,
    )
    triton.runtime.driver.set_active(driver)
    JITFunction.__getitem__ = compile_instead
    for dtype, tile in gpu_cases.EVERY_TILE:
        # In float32, the band is chosen only with TF32.
        switches = {"product": [False, True], "band": [True]}.get(
            tile.kernel.split("_")[0], [False]
        )
        for tf32 in switches if dtype == "float32" else [False]:
            report(dtype, tile, TYPICAL[tile.kernel], tf32=tf32)
        report(dtype, tile, gpu_cases.AWKWARD[tile.kernel], wide=True)
    stem = (2, 3, 224, 224), (64, 3, 7, 7), {"stride": 2, "padding": 3}
    report("float16", tiles._GATHERED, stem)
    for activation in reference.ACTIVATIONS:
        report(*gpu_cases.EVERY_TILE[0], TYPICAL["product"], activation=activation)


if __name__ == "__main__":
    main(int(sys.argv[1]))
