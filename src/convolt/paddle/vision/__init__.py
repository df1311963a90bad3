"""`paddle.vision`"""

from convolt.compat.refusals import refuse_other_names
from convolt.paddle.vision import datasets, transforms

__all__ = ["datasets", "transforms"]

__getattr__ = refuse_other_names(__name__)
