"""`tf.contrib`: slim, and the layers and helpers that it is made of."""

from typing import Any

from convolt.compat.namespaces import namespace, nested_namespace, public_names
from convolt.compat.refusals import refuse_other_names
from convolt.tf1.contrib import (
    arg_scopes,
    layer_functions,
    learning,
    model_analyzer,
    utils,
    variables,
    weights,
)


def _with_sources(package: str, path: str, sources: dict[str, Any], *modules: Any) -> Any:
    """A package whose names can also be imported from where TensorFlow defines them."""
    name = f"{__name__}.{package}"
    return namespace(name, **public_names(*modules), python=nested_namespace(name, path, **sources))


layers = _with_sources(
    "layers",
    "python.layers",
    {
        **public_names(layer_functions, weights),
        **{"initializers": weights, "layers": layer_functions},
        **{"regularizers": weights, "utils": utils},
    },
    layer_functions,
    weights,
)
framework = _with_sources(
    "framework",
    "python.ops",
    {**public_names(arg_scopes), "variables": variables},
    arg_scopes,
    variables,
)
slim = namespace(
    f"{__name__}.slim",
    **public_names(arg_scopes, layer_functions, variables, weights),
    initializers=weights,
    layers=layer_functions,
    learning=learning,
    model_analyzer=model_analyzer,
    utils=utils,
)

__getattr__ = refuse_other_names(__name__)
