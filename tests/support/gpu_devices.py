"""The Triton kernels run on the GPU under `make gpu`, and otherwise in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch

from tests.support.reference import in_layout

DEVICE = "cpu" if os.environ["TRITON_INTERPRET"] == "1" else "cuda"
MARKS = [
    pytest.mark.usefixtures("no_tf32"),
    # The interpreter computes in NumPy, which remarks on what a GPU does silently.
    pytest.mark.filterwarnings("ignore:(invalid value|overflow|divide by zero):RuntimeWarning"),
]


def on_device(array, layout="NCHW"):
    return torch.tensor(in_layout(np.asarray(array), layout), device=DEVICE)


def on_host(tensor, layout="NCHW"):
    array = tensor.detach().cpu().numpy()
    return array.transpose(0, 3, 1, 2) if layout == "NHWC" else array
