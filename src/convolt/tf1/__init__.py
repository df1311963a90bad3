"""TensorFlow 1's graph interface on convolt's engine: `import convolt.tf1 as tf`."""

# ruff: noqa: F401, F403, F405
import sys
from typing import Any

from convolt.compat.namespaces import namespace, nested_namespace, public_names
from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import (
    arithmetic,
    contrib,
    data,
    errors,
    gfile,
    graphs,
    image,
    initializers,
    input_data,
    layers,
    logging,
    losses,
    metrics,
    nn,
    reductions,
    train,
)
from convolt.tf1.arithmetic import *
from convolt.tf1.blocks import *
from convolt.tf1.control_flow import *
from convolt.tf1.creation import *
from convolt.tf1.differentiation import *
from convolt.tf1.dtypes import *
from convolt.tf1.files.graph_defs import *
from convolt.tf1.files.importing import *
from convolt.tf1.graphs import *
from convolt.tf1.joining import *
from convolt.tf1.reductions import *
from convolt.tf1.reshaping import *
from convolt.tf1.sampling import *
from convolt.tf1.scopes import *
from convolt.tf1.sessions import *
from convolt.tf1.slicing import *
from convolt.tf1.tensor_shapes import *
from convolt.tf1.tensors import *
from convolt.tf1.variables import *

__version__ = VERSION = "1.15.5"
"""The release whose behaviour this follows."""

newaxis = None
OpError = errors.OpError

constant_initializer = initializers.constant
glorot_normal_initializer = initializers.glorot_normal
glorot_uniform_initializer = initializers.glorot_uniform
ones_initializer = initializers.ones
random_normal_initializer = initializers.random_normal
random_uniform_initializer = initializers.random_uniform
truncated_normal_initializer = initializers.truncated_normal
variance_scaling_initializer = initializers.variance_scaling
zeros_initializer = initializers.zeros


def disable_v2_behavior() -> None:
    """There is only the behaviour of version 1."""


def executing_eagerly() -> Any:
    return False


def get_logger() -> Any:
    return logging.logger


disable_eager_execution = disable_resource_variables = disable_v2_behavior


def _gather(path: str, *modules: Any, **members: object) -> Any:
    """Makes `tf.<path>`, and gives its first part."""
    return nested_namespace(__name__, path, **public_names(*modules), **members)


compat = _gather("compat", v1=sys.modules[__name__])
examples = _gather("examples.tutorials.mnist", input_data=input_data)
io = _gather("io.gfile", **gfile.NEW_NAMES)
python = _gather(
    "python",
    framework=namespace(f"{__name__}.python.framework", ops=graphs),
    platform=namespace(f"{__name__}.python.platform", gfile=gfile),
    pywrap_tensorflow=namespace(
        f"{__name__}.python.pywrap_tensorflow", NewCheckpointReader=train.NewCheckpointReader
    ),
)
math = _gather(
    "math",
    arithmetic,
    reductions,
    **{
        name: getattr(nn, name)
        for name in ("in_top_k", "l2_normalize", "log_softmax", "softmax", "softplus", "top_k")
    },
)
random = _gather(
    "random",
    normal=random_normal,
    set_random_seed=set_random_seed,
    shuffle=random_shuffle,
    truncated_normal=truncated_normal,
    uniform=random_uniform,
)

# These need the `tf1` extra.
__getattr__ = refuse_other_names(
    __name__, {"app": "app", "flags": "flags", "summary": "summary", "Summary": "summary:Summary"}
)
