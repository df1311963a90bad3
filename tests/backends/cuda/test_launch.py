"""When a launch may reuse a compiled kernel. The interpreter compiles none, so it is a mock."""

from unittest import mock

import torch

from convolt.backends.cuda.launch import Launch
from convolt.backends.cuda.tiles import Tile


def test_a_compiled_kernel_serves_only_tensors_that_it_was_specialized_for():
    kernel, tile = mock.MagicMock(), Tile("row", 128)
    through_triton = kernel[5, 1, 1]
    direct = through_triton.return_value[5, 1, 1]
    launch, x = Launch(kernel, 5, "problem", tile, 7), torch.zeros(32)
    kinds = [(x, None), (x[1:], None), (x.half(), None), (x, x), (x, x[2:])]
    for tensors in kinds:
        launch(*tensors)
    assert (through_triton.call_count, direct.call_count) == (len(kinds), 0)

    aligned = x[4:]
    launch(aligned, None)
    assert through_triton.call_count == len(kinds)
    direct.assert_called_once_with(aligned, None, 7, "problem", tile)
