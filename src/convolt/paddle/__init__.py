"""Paddle's interface on convolt's engine: `import convolt.paddle as paddle`."""

# ruff: noqa: F401, F403
import numpy as np

from convolt.compat.namespaces import namespace, public_names
from convolt.compat.refusals import refuse_other_names
from convolt.paddle import (
    backward,
    executor,
    fluid,
    functions,
    inference,
    io,
    nn,
    optimizer,
    parameters,
    places,
    programs,
    readers,
    saving,
    scopes,
    static_layers,
)
from convolt.paddle.functions import *
from convolt.paddle.modes import *
from convolt.paddle.parameters import ParamAttr, create_parameter
from convolt.paddle.places import *
from convolt.paddle.readers import batch
from convolt.paddle.saving import load, save
from convolt.paddle.tensors import Tensor

__version__ = "3.3.1"
"""The release whose behaviour this follows, outside `fluid`."""

float16, float32, float64 = map(np.dtype, ("float16", "float32", "float64"))
int8, int16, int32, int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
uint8, bool = map(np.dtype, ("uint8", "bool"))

static = namespace(
    f"{__name__}.static",
    **public_names(backward, executor, programs, scopes),
    Variable=Tensor,
    accuracy=nn.functional.accuracy,
    cpu_places=places.cpu_places,
    create_parameter=create_parameter,
    data=functions.data,
    load=saving.load_program_state,
    load_inference_model=saving.load_inference_model,
    nn=namespace(f"{__name__}.static.nn", **public_names(static_layers)),
    save=saving.save_program_state,
    save_inference_model=saving.save_inference_model,
)
metric = namespace(f"{__name__}.metric", accuracy=nn.functional.accuracy)
reader = namespace(f"{__name__}.reader", shuffle=readers.shuffle, xmap_readers=readers.xmap_readers)
regularizer = namespace(
    f"{__name__}.regularizer", L1Decay=parameters.L1Decay, L2Decay=parameters.L2Decay
)
utils = namespace(f"{__name__}.utils", unique_name=fluid.unique_name)

# These import Pillow.
__getattr__ = refuse_other_names(__name__, {"dataset": "dataset", "vision": "vision"})
