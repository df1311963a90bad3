"""The activations that a convolution can apply as it stores its result."""

Activation = tuple[str, float]
"""A name, and the parameter of leaky_relu or elu. For the others that is 0."""

NO_ACTIVATION: Activation = ("none", 0.0)
ACTIVATIONS = (
    "relu",
    "relu6",
    "leaky_relu",
    "sigmoid",
    "tanh",
    "swish",
    "hard_swish",
    "mish",
    "gelu",
    "elu",
    "softplus",
)
DEFAULT_PARAMETERS = {"leaky_relu": 0.01, "elu": 1.0}
