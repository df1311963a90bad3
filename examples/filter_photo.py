"""Find the edges in a photograph, and write it beside them: `python filter_photo.py [OUT.png]`."""

import sys
import timeit

import numpy as np
import skimage.data
from PIL import Image

import convolt

output = sys.argv[1] if len(sys.argv) > 1 else "demo.png"
photo = skimage.data.astronaut()

# Two filters per color: the horizontal and the vertical derivative.
sobel = np.outer([1, 2, 1], [-1, 0, 1]) / 4
sobel_layer = convolt.Conv2d(np.array([sobel, sobel.T] * 3)[:, None], groups=3, layout="NHWC")
x = np.pad(photo, [(1, 1), (1, 1), (0, 0)], mode="edge")[None].astype(np.float32)

y = sobel_layer(x)[0]
edges = np.hypot(y[..., 0::2], y[..., 1::2]).clip(0, 255).astype(np.uint8)
Image.fromarray(np.hstack([photo, edges])).save(output)

seconds = min(timeit.repeat(lambda: sobel_layer(x), number=1, repeat=50))
print(
    f"Wrote {output}: six 3x3 filters over {photo.shape[1]}x{photo.shape[0]} pixels in "
    f"{seconds * 1e3:.2f} ms, on {sobel_layer.explain(x.shape, x.dtype).instruction_set}"
)
