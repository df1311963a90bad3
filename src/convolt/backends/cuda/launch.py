"""A kernel with all its settings, which then takes only tensors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from convolt.backends.cuda.problem import Problem
from convolt.backends.cuda.tiles import Tile

# Triton compiles a kernel apart for pointers that are multiples of this.
_ALIGNMENT = 16


class Launch:
    """Keeps the compiled kernel, since Triton's own look-up takes longer than a small layer."""

    def __init__(
        self, kernel: Any, programs: int, problem: Problem, tile: Tile, *others: object
    ) -> None:
        """The kernel's parameters are the tensors, the `others`, the problem and the tile."""
        self._kernel, self._grid = kernel, (programs, 1, 1)
        self._settings = *others, problem, tile
        self._options = {
            "num_warps": tile.warps,
            "num_stages": tile.stages,
            "enable_fp_fusion": True,  # the default only before Triton 3.10
        }
        self._compiled: dict[object, Callable[..., None]] = {}

    def __call__(self, first: Tensor, *others: Tensor | None) -> None:
        """Run on the current stream. The tensors' device must be the current one."""
        kinds = [
            None if one is None else (one.dtype, one.data_ptr() % _ALIGNMENT == 0)
            for one in (first, *others)
        ]
        key = first.get_device(), *kinds
        if run := self._compiled.get(key):
            run(first, *others, *self._settings)
            return
        compiled = self._kernel[self._grid](first, *others, *self._settings, **self._options)
        if compiled is not None:  # the interpreter compiles nothing
            self._compiled[key] = compiled[self._grid]
