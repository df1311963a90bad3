"""`paddle.fluid`, as in Paddle 1.8. Adding anything to a program turns static mode on."""

# ruff: noqa: F401, F403
from convolt.compat.namespaces import namespace, public_names
from convolt.compat.refusals import refuse_other_names
from convolt.paddle import (
    backward,
    functions,
    initializers,
    places,
    programs,
    saving,
    scopes,
    unique_names,
)
from convolt.paddle import executor as _executor
from convolt.paddle.backward import gradients
from convolt.paddle.executor import CompiledProgram, Executor
from convolt.paddle.fluid import io, layers, nets, optimizer
from convolt.paddle.parameters import L1Decay as _L1Decay
from convolt.paddle.parameters import L2Decay as _L2Decay
from convolt.paddle.parameters import ParamAttr
from convolt.paddle.places import CPUPlace, CUDAPlace, cpu_places, is_compiled_with_cuda
from convolt.paddle.programs import *
from convolt.paddle.readers import DataFeeder
from convolt.paddle.scopes import *
from convolt.paddle.scopes import LoDTensor
from convolt.paddle.tensors import Tensor as Variable


def _spelled_twice(suffix: str, **members: object) -> dict[str, object]:
    return members | {name + suffix: member for name, member in members.items()}


data = functions.data
save, load = saving.save_program_state, saving.load_program_state

core = namespace(f"{__name__}.core", LoDTensor=LoDTensor, **public_names(places, scopes))
compiler = namespace(f"{__name__}.compiler", CompiledProgram=CompiledProgram)
executor = namespace(f"{__name__}.executor", **public_names(_executor, scopes))
framework = namespace(f"{__name__}.framework", Variable=Variable, **public_names(programs))
backward = namespace(f"{__name__}.backward", **public_names(backward))
param_attr = namespace(f"{__name__}.param_attr", ParamAttr=ParamAttr)
data_feeder = namespace(f"{__name__}.data_feeder", DataFeeder=DataFeeder)
unique_name = namespace(f"{__name__}.unique_name", **public_names(unique_names))
regularizer = namespace(
    f"{__name__}.regularizer", **_spelled_twice("Regularizer", L1Decay=_L1Decay, L2Decay=_L2Decay)
)
initializer = namespace(
    f"{__name__}.initializer",
    NumpyArrayInitializer=initializers.Assign,
    **_spelled_twice(
        "Initializer",
        Constant=initializers.Constant,
        MSRA=initializers.MSRA,
        Normal=initializers.FluidNormal,
        TruncatedNormal=initializers.FluidTruncatedNormal,
        Uniform=initializers.Uniform,
        Xavier=initializers.Xavier,
    ),
)

__getattr__ = refuse_other_names(__name__)
