"""RNN, GRU and LSTM."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from convolt.arguments import one_of, whole_number
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops.convolution import Linear
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.recurrent import GATE_FUNCTIONS, Gru, Lstm, Recurrence, SimpleRecurrence
from convolt.ir.ops.views import (
    Broadcast,
    Slice,
    Unsqueeze,
    ensure_shape,
    indexed,
    reshape,
    transpose,
)
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import translates

_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
# The default alpha and beta of the functions that take one or both.
_PARAMETERS = {
    "affine": (1.0, 0.0),
    "elu": (1.0,),
    "hardsigmoid": (0.2, 0.5),
    "leakyrelu": (0.01,),
    "scaledtanh": (1.0, 1.0),
    "thresholdedrelu": (1.0,),
}


class _Kind(NamedTuple):
    make: Callable[..., Recurrence]
    gates: int
    functions: tuple[str, ...]


def _with_parameters(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[tuple[str, float, float]]:
    """Each function takes the next alpha and beta, if it has such parameters."""
    given, found = (iter(alphas), iter(betas)), []
    for name in map(str.lower, names):
        defaults = _PARAMETERS.get(one_of("an activation", name, GATE_FUNCTIONS), ())
        alpha, beta, *_ = *map(next, given, defaults), 0.0, 0.0
        found.append((name, alpha, beta))
    return found


def recurrent_layer(
    x: Node,
    weight: Node,
    recurrent_weight: Node,
    bias: Node | None = None,
    sequence_lens: Node | None = None,
    initial_h: Node | None = None,
    initial_c: Node | None = None,
    peepholes: Node | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
    operator: str,
) -> list[Node]:
    kind = {
        "RNN": _Kind(SimpleRecurrence, 1, ("tanh",)),
        "GRU": _Kind(
            functools.partial(Gru, resets_after_weights=bool(linear_before_reset)),
            3,
            ("sigmoid", "tanh"),
        ),
        "LSTM": _Kind(
            functools.partial(Lstm, couples_gates=bool(input_forget)),
            4,
            ("sigmoid", "tanh", "tanh"),
        ),
    }[operator]
    directions = _DIRECTIONS[one_of("direction", direction, _DIRECTIONS)]
    count, each = len(directions), len(kind.functions)
    functions = _with_parameters(
        activations or kind.functions * count, activation_alpha, activation_beta
    )
    if len(functions) < each * count:
        raise ValueError(f"it has {len(functions)} activations, expected {each * count}")
    if operator != "LSTM" and (initial_c or peepholes):
        raise ValueError("it has more than 6 inputs")

    def steps_first(values: Node) -> Node:
        return transpose(values, (1, 0, 2) if layout else (0, 1, 2))

    dtype, x = common_dtype(operator, "f", x), steps_first(widened(x))
    units = whole_number("hidden_size", hidden_size or recurrent_weight.size(-1), minimum=1)
    (steps, batch, features), rows = x.sizes, kind.gates * units

    def given(values: Node | None, *shape: int) -> Node:
        """With an entry for each direction. What is left out is zero."""
        if values is None:
            return Broadcast((count, *shape))(constant(0, x.dtype))
        return ensure_shape(widened(values), (count, *shape))

    starts = (initial_h, initial_c)[: 1 + (operator == "LSTM")]
    first = Concat(1)(
        *(Unsqueeze((1,))(given(one and steps_first(one), batch, units)) for one in starts)
    )
    mask = constant(1, x.dtype)
    if sequence_lens is not None:
        lengths = reshape(cast(sequence_lens, "i8"), (batch, 1))
        mask = cast(apply("less", positions(steps, 0, 3), lengths), x.dtype)

    outputs, lasts = [], []
    for at, is_reversed in enumerate(directions):
        own_bias, recurrent_bias = (
            indexed(given(bias, 2 * rows), [at, part]) for part in (slice(rows), slice(rows, None))
        )
        extra = constant(0, x.dtype)
        if operator == "GRU":  # the reset gate may scale the candidate's recurrent bias
            extra = Slice(0, 2 * units, None)(recurrent_bias)
            recurrent_bias = recurrent_bias * constant([1] * 2 * units + [0] * units, x.dtype)
        elif peepholes is not None:
            extra = reshape(indexed(given(peepholes, 3 * units), [at]), (3, units))
        sums = Linear().of(
            x, indexed(given(weight, rows, features), [at]), own_bias + recurrent_bias
        )
        recurrence = kind.make(tuple(functions[at * each :][:each]), clip, is_reversed)
        weights = indexed(given(recurrent_weight, rows, units), [at])
        states = recurrence(indexed(first, [at]), sums, mask, weights, extra)
        output = indexed(states, [slice(None), 0])
        outputs.append(Unsqueeze((1,))(apply("gate", output, mask) if mask.rank else output))
        lasts.append(Unsqueeze((1,))(indexed(states, [0 if is_reversed else -1])))
    output, last = Concat(1)(*outputs), Concat(1)(*lasts)
    results = [transpose(output, (2, 0, 1, 3)) if layout else output]
    results += [steps_first(indexed(last, [part])) for part in range(len(starts))]
    return [cast(result, dtype) for result in results]


translates("RNN", "GRU", "LSTM", is_layer=True)(recurrent_layer)
