"""Arrays that fill the memory, or that lie on many machines."""

import re

import numpy as np
import pytest
import scipy.ndimage

from tests.support.paths import ROOT

MEASURE = """
import resource, sys, numpy as np
sys.modules["scipy"] = None
from convolt import ndimage
shape = {side}, {side}
x, out = (np.memmap({folder!r} + name, np.uint8, "w+", shape=shape) for name in ("/x", "/y"))
x[:], out[:] = 200, 0
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
ndimage.gaussian_filter(x, 3, output=out)
assert out.min() == out.max() == 200
ndimage.uniform_filter(x, 101, output=out)
ndimage.correlate(x, np.full((25, 25), 1 / 625), output=out)
ndimage.gaussian_gradient_magnitude(x, 1, output=out)
ndimage.sobel(x, output=x)
assert x.max() == 0
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""


@pytest.mark.parametrize(
    "side",
    [pytest.param(7500, marks=pytest.mark.extended), pytest.param(20_000, marks=pytest.mark.slow)],
)
def test_memory_maps_are_filtered_without_a_copy(fresh_python, tmp_path, side):
    megabytes = fresh_python(
        MEASURE.format(folder=str(tmp_path), side=side), CONVOLT_NUM_THREADS="2"
    )
    assert int(megabytes) < 50


@pytest.mark.extended
def test_the_manuals_dask_example_on_a_local_cluster():
    from distributed import Client

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/filters.md").read_text(), re.S)
    names = {}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        exec("".join(blocks), names)
    want = scipy.ndimage.gaussian_filter(names["frame"][..., 0], 3, output=float)
    assert np.abs(names["blurred"] - want).max() < 1.001
