"""`slim.learning`"""

from collections.abc import Iterable
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.graphs import GraphKeys, control_dependencies, get_collection
from convolt.tf1.reductions import clip_by_norm
from convolt.tf1.reshaping import identity
from convolt.tf1.tensors import Tensor
from convolt.tf1.train.optimizers import Optimizer
from convolt.tf1.train.rates import get_or_create_global_step

__all__ = ["create_train_op"]

_GLOBAL_STEP: Any = object()


def create_train_op(
    total_loss: Tensor,
    optimizer: Optimizer,
    global_step: Any = _GLOBAL_STEP,
    update_ops: Iterable[Any] | None = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
) -> Tensor:
    """Returns the loss. Computing it makes a step, and moves batch norm's statistics."""
    step = get_or_create_global_step() if global_step is _GLOBAL_STEP else global_step
    pairs = optimizer.compute_gradients(total_loss, variables_to_train)
    if clip_gradient_norm > 0:
        pairs = [(g if g is None else clip_by_norm(g, clip_gradient_norm), x) for g, x in pairs]
    updates = get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
    with control_dependencies([*updates, optimizer.apply_gradients(pairs, step)]):
        return identity(total_loss, "train_op")


__getattr__ = refuse_other_names(__name__)
