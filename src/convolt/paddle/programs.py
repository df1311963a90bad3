"""Programs: variables by name, and a list of calls of primitives on those names."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from convolt.compat.contexts import temporarily_set
from convolt.paddle.primitives import Call

if TYPE_CHECKING:
    from convolt.paddle.initializers import Initializer
    from convolt.paddle.tensors import Tensor

__all__ = ["Program", "default_main_program", "default_startup_program", "program_guard"]

KEY = "@key"
"""The variable in which each run gets new numbers to draw from."""


class Instruction(NamedTuple):
    call: Call
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """A name that exists already gets a new value."""
    trains: bool = False
    """Whether it belongs to the backward pass or the optimizer."""

    def for_test(self) -> "Instruction":
        if "is_test" not in (settings := dict(self.call.settings)):
            return self
        call = Call.of(self.call.kind, settings | {"is_test": True})
        return Instruction(call, self.inputs, self.outputs[:1])


class Program:
    """It is also its own one block."""

    def __init__(self) -> None:
        self.random_seed = 0
        self.vars: dict[str, Tensor] = {}
        self.instructions: list[Instruction] = []
        self.initializers: dict[str, tuple[Tensor, Initializer]] = {}
        """What a start-up program sets."""
        self.is_loaded = False
        """Whether it is an inference model, whose parameters seldom change."""
        self.adds_training = False

    def global_block(self) -> "Program":
        return self

    current_block = global_block

    def var(self, name: str) -> "Tensor":
        if name not in self.vars:
            raise ValueError(f"the program has no variable named {name!r}")
        return self.vars[name]

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def list_vars(self) -> Iterator["Tensor"]:
        return (x for name, x in self.vars.items() if name != KEY)

    def all_parameters(self) -> list["Tensor"]:
        return [x for x in self.vars.values() if x.is_parameter]

    def clone(self, for_test: bool = False) -> "Program":
        """One for testing drops nothing out, uses the running statistics, and does not learn."""
        instructions = self.instructions
        if for_test:
            instructions = [one.for_test() for one in instructions if not one.trains]
        return self._with(instructions, self.vars)

    def pruned(self, feeds: Sequence[str], fetches: Sequence[str]) -> "Program":
        """Only what leads from the feeds to the fetches."""
        needed, kept = dict.fromkeys([*feeds, *fetches]), []
        for one in reversed(self.instructions):
            if any(name in needed and name not in feeds for name in one.outputs):
                kept.append(one)
                needed.update(dict.fromkeys(one.inputs))
        made = [name for one in kept for name in one.outputs]
        return self._with(kept[::-1], [*needed, *made])

    def _with(self, instructions: Iterable[Instruction], names: Iterable[str]) -> "Program":
        program = copy.copy(self)
        program.instructions, program.initializers = list(instructions), dict(self.initializers)
        program.vars = {name: copy.copy(self.var(name)) for name in names}
        for x in program.vars.values():
            x.program = program
        return program

    def __str__(self) -> str:
        return "\n".join(
            f"{', '.join(outputs)} = {call.kind}({', '.join(inputs)}) {dict(call.settings)}"
            for call, inputs, outputs, _ in self.instructions
        )


class _Defaults:
    main, startup = Program(), Program()


def default_main_program() -> Program:
    return _Defaults.main


def default_startup_program() -> Program:
    return _Defaults.startup


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    startup = _Defaults.startup if startup_program is None else startup_program
    for program in (main_program, startup):
        if not isinstance(program, Program):
            raise TypeError(f"{program!r} is not a Program")
    with (
        temporarily_set(_Defaults, "main", main_program),
        temporarily_set(_Defaults, "startup", startup),
    ):
        yield


@contextmanager
def training_part(program: Program, startup: Program | None = None) -> Iterator[None]:
    """What is added here is left out of a clone for testing."""
    with program_guard(program, startup), temporarily_set(program, "adds_training", True):
        yield


def name_scope(prefix: str | None = None) -> nullcontext[None]:
    """In Paddle too it changes no variable's name."""
    return nullcontext()
