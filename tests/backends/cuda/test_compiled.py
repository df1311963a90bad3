"""Every Triton kernel and tile, compiled ahead of time for real GPUs."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.gpu_cases import EVERY_TILE, tile_name

# What a block may have on sm_86 and sm_89. sm_80 and sm_90 allow more.
MAX_SHARED_BYTES = 99 << 10


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "instruction"), [(80, "mma.sync"), (90, "mma_async")])
def test_kernels_fit_and_use_the_tensor_cores(tmp_path, capability, instruction):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.support.gpu_compiler", str(capability)]
    found = list(map(json.loads, subprocess.check_output(command, env=environment).splitlines()))
    assert {(one["dtype"], one["tile"]) for one in found} == {
        (dtype, tile_name(tile)) for dtype, tile in EVERY_TILE
    }
    for one in found:
        assert one["shared"] <= MAX_SHARED_BYTES, one
        is_product = one["kernel"].startswith(("product", "band"))
        assert bool(one[instruction]) == (
            is_product and (one["dtype"] == "float16" or one["tf32"])
        ), one
        if one["is_typical"]:
            assert one["stack"] == 0, f"registers spill: {one}"
        if one["is_typical"] and one["kernel"] in ("depthwise", "row"):
            # Seven rows of sums under seven taps share 13 rows of input, and do not load 49.
            assert one["ld.global"] <= 13 + 7 + 7, one
