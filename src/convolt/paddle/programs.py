"""Programs: variables by name, and a list of operators that read and write those names."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar

from convolt.arrays import Array, DType
from convolt.compat.contexts import temporarily_set
from convolt.compat.refusals import refuse_arguments
from convolt.ir.shapes import Sizes
from convolt.paddle.primitives import Call

__all__ = [
    "Program", "default_main_program", "default_startup_program", "name_scope", "program_guard"
]  # fmt: skip

RANDOM_KEY = "@key"
"""The variable that each run fills with new whole numbers, from which dropout draws its masks."""


class VarDesc:
    """Describes a variable: its name, type and flags. It is all that a program knows of a tensor.

    `sizes` has None for an unknown size, where `shape` has Paddle's -1.
    """

    program: "Program | None" = None
    """The program in which it is a variable. An eager tensor has none."""
    stop_gradient = True
    persistable = False
    """Whether its value is kept in the scope between runs."""
    is_parameter = False
    is_data = False
    checks_feed = False
    """Whether an array that is fed for it must have its shape."""
    attributes: Any = None
    """A parameter's `ParamAttr`."""

    def __init__(self, dtype: DType, sizes: Sizes, name: str = "") -> None:
        self.dtype = dtype
        self.sizes = sizes
        self.name = name

    @property
    def shape(self) -> Any:
        """The sizes: as in Paddle, a list for an eager tensor and a tuple for a variable."""
        if self.program is None:
            return list(self.sizes)
        return tuple(-1 if size is None else size for size in self.sizes)

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def block(self) -> "Program | None":
        return self.program

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self.stop_gradient = not value


_Variable = TypeVar("_Variable", bound=VarDesc)


class InitialValues(Protocol):
    """What a start-up program needs from an initializer."""

    def values(self, variable: VarDesc, seeds: Sequence[int] | None = None) -> Array: ...


class Operator(NamedTuple):
    """One entry of a program: a call of a primitive on named variables."""

    call: Call
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """An output that exists already gets a new value."""
    is_training: bool = False
    """Whether it belongs to the backward pass or to the optimizer."""

    def for_test(self) -> "Operator":
        """Returns the operator for inference, in which it also updates no running statistics."""
        settings = dict(self.call.settings)
        if "is_test" not in settings:
            return self
        call = Call.of(self.call.kind, settings | {"is_test": True})
        return Operator(call, self.inputs, self.outputs[:1])


Instruction = Operator  # the name in pickles of earlier versions


class Program:
    """Paddle's `Program`. It has one block, and is that block itself."""

    rates: Mapping[str, Callable[[], float]] = MappingProxyType({})
    """The schedulers that give the values of some variables, by name."""

    def __init__(self) -> None:
        self.random_seed = 0
        self.vars: dict[str, VarDesc] = {}
        self.operators: list[Operator] = []
        self.initializers: dict[str, tuple[VarDesc, InitialValues]] = {}
        """The variables that a start-up program sets, by name."""
        self.is_loaded = False
        """Whether it is a loaded inference model, whose parameters seldom change."""
        self.adds_training = False
        """Whether operators that are added now belong to training."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "instructions" in state:  # pickled by an earlier version
            self.operators = vars(self).pop("instructions")

    def global_block(self) -> "Program":
        return self

    current_block = global_block

    def declare(self, variable: _Variable) -> _Variable:
        """Makes the variable a member of this program under its name, and returns it."""
        self.vars[variable.name] = variable
        variable.program = self
        return variable

    def var(self, name: str) -> VarDesc:
        if name not in self.vars:
            raise ValueError(f"the program has no variable named {name!r}")
        return self.vars[name]

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def list_vars(self) -> Iterator[VarDesc]:
        return (x for name, x in self.vars.items() if name != RANDOM_KEY)

    def all_parameters(self) -> list[VarDesc]:
        return [x for x in self.vars.values() if x.is_parameter]

    def written_names(self) -> set[str]:
        """Returns the names of all variables that an operator writes."""
        return {name for operator in self.operators for name in operator.outputs}

    def clone(self, for_test: bool = False) -> "Program":
        """Copies the program. A copy for testing runs in inference mode and does not learn."""
        operators = self.operators
        if for_test:
            operators = [operator.for_test() for operator in operators if not operator.is_training]
        return self._copy_with(operators, self.vars)

    def pruned(self, feeds: Sequence[str], fetches: Sequence[str]) -> "Program":
        """Returns a copy with only the operators that lead from the feeds to the fetches."""
        needed = dict.fromkeys([*feeds, *fetches])  # a set that keeps its order
        kept = []
        for operator in reversed(self.operators):
            if any(name in needed and name not in feeds for name in operator.outputs):
                kept.append(operator)
                needed.update(dict.fromkeys(operator.inputs))
        written = [name for operator in kept for name in operator.outputs]
        return self._copy_with(reversed(kept), [*needed, *written])

    def _copy_with(self, operators: Iterable[Operator], names: Iterable[str]) -> "Program":
        program = copy.copy(self)
        program.operators = list(operators)
        program.initializers = dict(self.initializers)
        program.vars = {name: copy.copy(self.var(name)) for name in names}
        for variable in program.vars.values():
            variable.program = program
        return program

    def __str__(self) -> str:
        return "\n".join(
            f"{', '.join(outputs)} = {call.kind}({', '.join(inputs)}) {dict(call.settings)}"
            for call, inputs, outputs, _ in self.operators
        )


class CompiledProgram:
    """Holds a program and does nothing else: every program is compiled, and uses all threads."""

    def __init__(self, program_or_graph: Program, build_strategy: None = None) -> None:
        refuse_arguments("CompiledProgram", build_strategy=build_strategy)
        self.program = program_or_graph

    def with_data_parallel(
        self, loss_name: str | None = None, *, share_vars_from: object = None
    ) -> "CompiledProgram":
        return self


class _Defaults:
    main = Program()
    startup = Program()


def default_main_program() -> Program:
    return _Defaults.main


def default_startup_program() -> Program:
    return _Defaults.startup


def checked_program(program: object) -> Program:
    """Returns the program that an argument stands for. None is the default main program."""
    if isinstance(program, CompiledProgram):
        program = program.program
    if program is None:
        return default_main_program()
    if not isinstance(program, Program):
        raise TypeError(f"{program!r} is not a Program")
    return program


def names_of(variables: Any) -> list[str]:
    """Lists the names of variables, which may be given as names, alone or in nested lists."""
    if isinstance(variables, list | tuple):
        return [name for item in variables for name in names_of(item)]
    if isinstance(variables, VarDesc):
        return [variables.name]
    if not isinstance(variables, str):
        raise TypeError(f"{variables!r} is neither a variable nor a name")
    return [variables]


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    if startup_program is None:
        startup_program = _Defaults.startup
    for program in (main_program, startup_program):
        if not isinstance(program, Program):
            raise TypeError(f"{program!r} is not a Program")
    with (
        temporarily_set(_Defaults, "main", main_program),
        temporarily_set(_Defaults, "startup", startup_program),
    ):
        yield


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """A hint. In Paddle it only groups operators for drawing, and names no variable."""
    yield


@contextmanager
def training_part(program: Program, startup: Program | None = None) -> Iterator[None]:
    """A context that adds operators to `program` which a clone for testing leaves out."""
    with program_guard(program, startup), temporarily_set(program, "adds_training", True):
        yield
