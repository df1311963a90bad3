"""`tf.nn`"""

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.nn.activations import *  # noqa: F403
from convolt.tf1.nn.convolution import *  # noqa: F403
from convolt.tf1.nn.entropies import *  # noqa: F403
from convolt.tf1.nn.normalization import *  # noqa: F403

__getattr__ = refuse_other_names(__name__)
