"""Optimizers, with TensorFlow's arithmetic and its names for their variables."""

from collections.abc import Callable, Iterable
from typing import Any

from convolt.ir.node import Node
from convolt.ir.ops.control import ReadVariable
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.sources import Assign
from convolt.ir.ops.views import ensure_shape
from convolt.tf1.arguments import leaves
from convolt.tf1.creation import fill
from convolt.tf1.differentiation import gradients
from convolt.tf1.graphs import Graph, GraphKeys, graph_of, name_scope
from convolt.tf1.tensors import Operation, Tensor, add_no_op, add_op_for_node, convert
from convolt.tf1.variables import Variable, assign_add
from convolt.train import update_rules
from convolt.train.update_rules import Update

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "GradientDescentOptimizer",
    "MomentumOptimizer", "Optimizer", "RMSPropOptimizer",
]  # fmt: skip


def shadow(x: Any, name: str, initial: Callable[[], Any]) -> Variable:
    """Makes a variable that belongs to a tensor or to another variable, and is named after it."""
    with x.graph.as_default(), x.graph.name_scope(None):
        return Variable(initial, trainable=False, name=f"{x.op.name}/{name}")


class Optimizer:
    """The base of the optimizers. `use_locking` changes nothing, since updates never mix."""

    _rule_slots: tuple[str, ...] = ()
    """The slots in the order in which the rule takes them, if they are made in another."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, name: str, slots: dict[str, float], **settings: Any) -> None:
        self._name, self._first_values, self._settings = name, slots, settings
        self._slots: dict[tuple[Variable, str], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def get_slot_names(self) -> list[str]:
        return sorted({name for _, name in self._slots})

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get((var, name))

    def variables(self) -> list[Variable]:
        return sorted(self._slots.values(), key=lambda variable: variable.name)

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: object = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        pairs = self.compute_gradients(
            loss, var_list, gate_gradients, aggregation_method, grad_loss=grad_loss
        )
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self,
        loss: Tensor,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: object = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Tensor | None, Variable]]:
        if not convert(loss).dtype.is_floating:
            raise ValueError(f"the loss is {loss.dtype.name}, expected floats")
        if var_list is None:
            var_list = graph_of([loss]).get_collection(GraphKeys.TRAINABLE_VARIABLES)
        if not (variables := list(leaves(var_list))):
            raise ValueError("No variables to optimize.")
        found = gradients(loss, variables, grad_loss, aggregation_method=aggregation_method)
        return list(zip(found, variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation:
        pairs = [(convert(g, x.node.dtype), x) for g, x in grads_and_vars if g is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable: the loss depends on none")
        for _, x in pairs:
            if not isinstance(x, Variable):
                raise TypeError(f"{x!r} is not a variable, so it cannot be trained")
        graph = graph_of(x for _, x in pairs)
        self._add_variables([x for _, x in pairs])
        with graph.as_default(), name_scope(name, self._name) as scope:
            settings = {key: convert(value).node for key, value in self._settings.items()}
            # All that the step reads comes before its first assignment.
            ready = Identity()(
                *(g.node for g, _ in pairs), *settings.values(), *graph.control_nodes()
            )
            changes = self._prepare(graph, settings, ready)
            for gradient, x in reversed(pairs):  # as the backward pass reaches them
                changes += self._changes(
                    x, ensure_shape(gradient.node, x.node.shape), settings, ready
                )
            update = add_no_op("update" if global_step else scope, [], changes)
            if global_step:
                with graph.control_dependencies([update]):
                    update = assign_add(global_step, 1, name=scope).op
        graph.add_to_collection(GraphKeys.TRAIN_OP, update)
        return update

    def _add_variables(self, trained: list[Variable]) -> None:
        for x in trained:
            for slot, first in self._first_values.items():
                if (x, slot) not in self._slots:
                    self._slots[x, slot] = shadow(x, self._name, _filled(x, first))

    def _prepare(self, graph: Graph, settings: dict[str, Node], ready: Node) -> list[Node]:
        """Runs once for each step. It may change the settings, and returns its own assignments."""
        return []

    def _changes(
        self, x: Variable, gradient: Node, settings: dict[str, Node], ready: Node
    ) -> list[Node]:
        """Returns the assignments that update one variable and its slots."""
        slots = [self._slots[x, name].node for name in self._rule_slots or self._first_values]
        numbers = {
            key: cast(ensure_shape(node, ()), x.node.dtype) for key, node in settings.items()
        }
        old_slots = [ReadVariable()(slot, ready) for slot in slots]
        change, new_slots = self._rule(gradient, *old_slots, **numbers)
        new = ReadVariable()(x.node, ready) - change
        if x.constraint:
            new = convert(x.constraint(add_op_for_node("Identity", None, new, [x.read()]))).node
        pairs = zip([*slots, x.node], [*new_slots, new], strict=True)
        return [Assign(variable)(value) for variable, value in pairs]

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        """Applies the optimizer's function of `update_rules`."""
        raise NotImplementedError


def _filled(x: Variable, number: float) -> Callable[[], Tensor]:
    return lambda: fill(x.shape, x.node.dtype.type(number))


class GradientDescentOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(name, {}, rate=learning_rate)

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        return update_rules.sgd(gradient, **settings)


class MomentumOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(name, {"momentum": 0}, rate=learning_rate, momentum=momentum)
        self._nesterov = use_nesterov

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        return update_rules.momentum_sgd(gradient, *slots, **settings, nesterov=self._nesterov)


class AdamOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        settings = {"rate": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(name, {"m": 0, "v": 0}, **settings)
        self._powers: dict[Graph, dict[str, Variable]] = {}

    def variables(self) -> list[Variable]:
        powers = [power for own in self._powers.values() for power in own.values()]
        return sorted(super().variables() + powers, key=lambda variable: variable.name)

    def _add_variables(self, trained: list[Variable]) -> None:
        if (graph := trained[0].graph) not in self._powers:
            with graph.as_default():
                self._powers[graph] = {
                    key: Variable(self._settings[key], trainable=False, name=f"{key}_power")
                    for key in ("beta1", "beta2")
                }
        super()._add_variables(trained)

    def _prepare(self, graph: Graph, settings: dict[str, Node], ready: Node) -> list[Node]:
        """Both averages start from zero, and the rate makes up for that."""
        rate, stored = settings["rate"], {key: x.node for key, x in self._powers[graph].items()}
        old = {key: ReadVariable()(node, ready) for key, node in stored.items()}
        first, second = (
            cast(1 - power, rate.dtype if rate.dtype.kind == "f" else "float32")
            for power in old.values()
        )
        settings["rate"] = update_rules.corrected_rate(cast(rate, first.dtype), (first, second))
        return [Assign(stored[key])(old[key] * settings[key]) for key in stored]

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        rate, *betas, epsilon = settings.values()
        return update_rules.adam(
            gradient,
            *slots,
            rate=rate,
            betas=betas,
            epsilon=epsilon,
            corrections=None,
            interpolates=True,
        )


class RMSPropOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        slots: dict[str, float] = {"rms": 1, **({"mg": 0} if centered else {}), "momentum": 0}
        super().__init__(
            name, slots, rate=learning_rate, decay=decay, momentum=momentum, epsilon=epsilon
        )
        if centered:
            self._rule_slots = "rms", "momentum", "mg"

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        return update_rules.rmsprop(gradient, *slots, **settings)


class AdagradOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if not initial_accumulator_value > 0:
            raise ValueError(
                f"initial_accumulator_value is {initial_accumulator_value}, expected above 0"
            )
        super().__init__(name, {"accumulator": initial_accumulator_value}, rate=learning_rate)

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        return update_rules.adagrad(gradient, *slots, **settings)


class AdadeltaOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        slots: dict[str, float] = {"accum": 0, "accum_update": 0}
        super().__init__(name, slots, rate=learning_rate, decay=rho, epsilon=epsilon)

    def _rule(self, gradient: Node, *slots: Node, **settings: Node) -> Update:
        return update_rules.adadelta(gradient, *slots, **settings)
