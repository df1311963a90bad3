"""`tf.train`"""

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.train.averages import *  # noqa: F403
from convolt.tf1.train.checkpoints import *  # noqa: F403
from convolt.tf1.train.meta_graphs import *  # noqa: F403
from convolt.tf1.train.optimizers import *  # noqa: F403
from convolt.tf1.train.rates import *  # noqa: F403
from convolt.tf1.train.saver import *  # noqa: F403

__getattr__ = refuse_other_names(__name__)
