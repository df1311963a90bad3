"""`tf.nn`"""

from convolt.launcher import refusing
from convolt.tf1.nn.activations import *  # noqa: F403
from convolt.tf1.nn.convolution import *  # noqa: F403
from convolt.tf1.nn.entropies import *  # noqa: F403
from convolt.tf1.nn.normalization import *  # noqa: F403

__getattr__ = refusing(__name__)
