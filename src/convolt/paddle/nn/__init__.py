"""`paddle.nn`"""

from convolt.compat.namespaces import namespace
from convolt.compat.refusals import refuse_other_names
from convolt.paddle import initializers as _initializers
from convolt.paddle.nn import functional  # noqa: F401
from convolt.paddle.nn.containers import *  # noqa: F403
from convolt.paddle.nn.layers import *  # noqa: F403

_NAMES = """Assign Constant KaimingNormal KaimingUniform Normal TruncatedNormal Uniform XavierNormal
XavierUniform"""
initializer = namespace(
    f"{__name__}.initializer", **{name: getattr(_initializers, name) for name in _NAMES.split()}
)

__getattr__ = refuse_other_names(__name__)
