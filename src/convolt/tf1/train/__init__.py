"""`tf.train`"""

from convolt.launcher import refusing
from convolt.tf1.train.averages import *  # noqa: F403
from convolt.tf1.train.optimizers import *  # noqa: F403
from convolt.tf1.train.rates import *  # noqa: F403
from convolt.tf1.train.saver import *  # noqa: F403

__getattr__ = refusing(__name__)
