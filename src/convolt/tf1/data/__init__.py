"""`tf.data`. A data set is Python's own iteration, and a session feeds a graph from it."""

from convolt.compat.namespaces import namespace
from convolt.compat.refusals import refuse_other_names
from convolt.tf1.data.datasets import Dataset
from convolt.tf1.data.iterators import Iterator

__all__ = ["Dataset", "Iterator", "make_initializable_iterator", "make_one_shot_iterator"]

make_initializable_iterator = Dataset.make_initializable_iterator
make_one_shot_iterator = Dataset.make_one_shot_iterator
experimental = namespace(f"{__name__}.experimental", AUTOTUNE=-1)

__getattr__ = refuse_other_names(__name__)
