"""The path under which a pickled `Conv2d` of version 0.1 names its weights on a GPU."""

from convolt.backends.cuda.weights import Weights

__all__ = ["Weights"]
