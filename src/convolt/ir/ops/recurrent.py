"""Recurrent layers. One step is written in other ops, which a backend compiles and repeats."""

from collections.abc import Callable
from typing import ClassVar

from convolt.ir.node import Node, Op, TensorType, common_dtype
from convolt.ir.ops.activations import softsign
from convolt.ir.ops.convolution import Linear
from convolt.ir.ops.elementwise import apply, clip, scalar
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import Unsqueeze, indexed, split

# Each takes the input and two parameters.
GATE_FUNCTIONS: dict[str, Callable[[Node, float, float], Node]] = {
    "affine": lambda x, alpha, beta: x * alpha + beta,
    "elu": lambda x, alpha, _: apply("elu", x, alpha),
    "hardsigmoid": lambda x, alpha, beta: clip(x * alpha + beta, 0, 1),
    "leakyrelu": lambda x, alpha, _: apply("leaky_relu", x, alpha),
    "relu": lambda x, *_: apply("relu", x),
    "scaledtanh": lambda x, alpha, beta: apply("tanh", x * beta) * alpha,
    "sigmoid": lambda x, *_: apply("sigmoid", x),
    "softplus": lambda x, *_: apply("softplus", x),
    "softsign": lambda x, *_: softsign(x),
    "tanh": lambda x, *_: apply("tanh", x),
    "thresholdedrelu": lambda x, alpha, _: apply("gate", x, x - alpha),
}


class Recurrence(Op):
    """The state after each step, as (steps, parts, batch, units). The first part is the output.

    Its inputs are the first state; each step's input times its weights, with the biases, as
    (steps, batch, gates * units); a mask of (steps, batch, 1) that is 0 where a sequence has ended,
    or a scalar 1; the recurrent weights as (gates * units, units); and one more, by kind.
    """

    functions: tuple[tuple[str, float, float], ...]
    """Of `GATE_FUNCTIONS`, with their parameters."""
    limit: float | None
    """On the magnitude of what goes into a gate."""
    is_reversed: bool

    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        first, sequence, *_ = inputs
        return common_dtype(self.name, "f", *inputs), (sequence.size(0), *first.sizes)

    def step(self, state: Node, sums: Node, mask: Node, weight: Node, extra: Node) -> Node:
        """The next state, from one step of the second and the third input."""
        parts = [indexed(state, [at]) for at in range(state.size(0))]
        parts = [Unsqueeze((0,))(part) for part in self._advance(sums, weight, extra, *parts)]
        new = Concat(0)(*parts) if len(parts) > 1 else parts[0]
        return (
            new if scalar(mask) == 1 else apply("gate", new, mask) + apply("gate", state, 1 - mask)
        )

    def _advance(self, sums: Node, weight: Node, extra: Node, *parts: Node) -> list[Node]:
        raise NotImplementedError

    def _gate(self, function: int, x: Node, *, is_limited: bool = True) -> Node:
        name, alpha, beta = self.functions[function]
        if self.limit is not None and is_limited:
            x = clip(x, -self.limit, self.limit)
        return GATE_FUNCTIONS[name](x, alpha, beta)


class SimpleRecurrence(Recurrence):
    """Elman's network. The last input is not used."""

    def _advance(self, sums: Node, weight: Node, extra: Node, *parts: Node) -> list[Node]:
        return [self._gate(0, Linear().of(parts[0], weight) + sums)]


class Gru(Recurrence):
    """The gates are update, reset and candidate, whose recurrent bias is the last input."""

    resets_after_weights: bool

    def _advance(self, sums: Node, weight: Node, extra: Node, *parts: Node) -> list[Node]:
        (hidden,), units = parts, weight.size(1)
        gate_sums, candidate_sums = split(sums, 1, [2 * units, units])
        gate_weight, candidate_weight = split(weight, 0, [2 * units, units])
        gates = self._gate(0, Linear().of(hidden, gate_weight) + gate_sums)
        update, reset = split(gates, 1, [units] * 2)
        if self.resets_after_weights:
            recurrent = Linear().of(hidden, candidate_weight, extra) * reset
        else:
            recurrent = Linear().of(hidden * reset, candidate_weight, extra)
        return [(1 - update) * self._gate(1, recurrent + candidate_sums) + update * hidden]


class Lstm(Recurrence):
    """The gates are input, output, forget and candidate, and the second part is the memory.

    The last input has the peepholes of the first three gates as rows, or is a scalar for none.
    """

    couples_gates: bool
    """Whether the forget gate is one less the input gate."""

    def _advance(self, sums: Node, weight: Node, extra: Node, *parts: Node) -> list[Node]:
        hidden, memory = parts
        gates = split(Linear().of(hidden, weight) + sums, 1, [weight.size(1)] * 4)

        def gate(at: int, seen: Node) -> Node:
            return self._gate(
                0, gates[at] + indexed(extra, [at]) * seen if extra.rank else gates[at]
            )

        taken = gate(0, memory)
        kept = 1 - taken if self.couples_gates else gate(2, memory)
        memory = kept * memory + taken * self._gate(1, gates[3])
        return [gate(1, memory) * self._gate(2, memory, is_limited=False), memory]
