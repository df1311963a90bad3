"""Copies into the layout that a kernel reads best. PyTorch's own are several times slower."""

import torch
from torch import Tensor

from convolt.backends.cuda import tiles
from convolt.backends.cuda.kernels import copy
from convolt.backends.cuda.launch import Launch
from convolt.backends.cuda.problem import Layout, Problem
from convolt.ir.geometry import Dimension, Geometry


class Copy:
    """Copies between two layouts. Channels that only the target has become zeros."""

    def __init__(
        self, source: Layout, target: Layout, dtype: torch.dtype, *, to_tf32: bool = False
    ) -> None:
        images, channels, *sizes = source.shape
        rows, columns = (Dimension(size, 1, 1, 1, 0, 0) for size in sizes)
        geometry = Geometry(images, channels, target.shape[1], 1, rows, columns, False)
        tile = tiles.copy_tile(geometry)
        problem = Problem.of(geometry, source, source, target, to_tf32)
        self._launch = Launch(copy.copy, tiles.programs(geometry, tile), problem, tile, images)
        self._target, self._dtype = target, dtype

    def __call__(self, source: Tensor, out: Tensor | None = None) -> Tensor:
        if out is None:
            out = source.new_empty_strided(*self._target, dtype=self._dtype)
        self._launch(source, out)
        return out
