"""Paddle's inference models, as programs of the primitive `stored_op`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from convolt.arguments import check_tensor_names
from convolt.arrays import Array, DType
from convolt.errors import error_context
from convolt.io.protobuf import DAMAGED, Message, check_node_count, message_bytes
from convolt.ir.ops.sources import placeholder
from convolt.paddle.files import schema
from convolt.paddle.files.parameters import read_combined, read_separate, tensor_type
from convolt.paddle.parameters import ParamAttr
from convolt.paddle.primitives import Call
from convolt.paddle.primitives.registry import partial_sizes
from convolt.paddle.primitives.stored_ops import OPERATORS, result_slots
from convolt.paddle.programs import Operator, Program
from convolt.paddle.tensors import Tensor

_COMBINED_NAMES = "__params__", "params"


class Model(NamedTuple):
    """An inference model, whether convolt or Paddle saved it."""

    program: Program
    feeds: list[str]
    fetches: list[str]
    arrays: dict[str, Array]


def loaded_program(arrays: dict[str, Array]) -> Program:
    """Starts a model's program, with a parameter for each array."""
    program = Program()
    program.is_loaded = True
    for name, array in arrays.items():
        x = program.declare(Tensor(array.dtype, array.shape, name))
        x.persistable = x.is_parameter = x.trainable = True
        x.attributes = ParamAttr(name)
    return program


class _StoredOp:
    def __init__(self, message: Message) -> None:
        self.message, self.type = message, message.text("type")
        self.inputs, self.outputs = (
            {x.text("parameter"): x.texts("arguments") for x in message.messages(side, schema.SLOT)}
            for side in ("inputs", "outputs")
        )

    def reads(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    def writes(self) -> list[str]:
        """Its results, without what only training reads."""
        slots = result_slots(self.type) if self.type in OPERATORS else self.outputs
        return [name for slot in slots for name in self.outputs.get(slot, ())]

    def attributes(self) -> dict[str, Any]:
        named = ((x.text("name"), x) for x in self.message.messages("attrs", schema.ATTRIBUTE))
        # Those that start so are for Paddle's own bookkeeping, such as a call stack.
        return {name: _value(name, x) for name, x in named if not name.startswith("op_")}


def _value(name: str, attribute: Message) -> Any:
    field = schema.ATTRIBUTE_FIELDS.get(attribute.integer("type"))
    if field is None:
        raise ValueError(f"its attribute {name!r} is a variable or a block, expected a value")
    values: Sequence[Any]
    if field in ("s", "strings"):
        values = attribute.texts(field)
    elif field.startswith("f"):
        values = attribute.fixed(field, "<f8" if "64" in field else "<f4").tolist()
    elif field.startswith("scalar"):
        scalars = attribute.messages(field, schema.SCALAR)
        values = [
            sum(x.fixed("r", "<f8").tolist()) + x.integer("i") + x.integer("b") for x in scalars
        ]
    else:
        values = attribute.few_integers(field)
    is_list = field != "s" and field.endswith("s")
    return values if is_list else next(iter(values), None)


def read_model(
    path: Path, parameters: Path | None, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Model:
    """Reads a model, or with names the part between those variables.

    Args:
        path: The program's file.
        parameters: The file of all parameters. The default is what Paddle writes beside a program.
        inputs: Variables that are fed. The model's own feeds that are still needed follow them.
        outputs: Variables that are fetched, in place of the model's own.

    Raises:
        ValueError: A file is damaged, or the part needs ops that convolt lacks.
        OSError: A file is missing.
    """
    with error_context(str(path)):
        if path.suffix == ".json":
            raise ValueError("this is Paddle 3's format; export it with FLAGS_enable_pir_api=0")
        blocks = Message(message_bytes(path), schema.PROGRAM).messages("blocks", schema.BLOCK)
        if (block := next(blocks, None)) is None:
            raise ValueError(f"this is not a Paddle model, or {DAMAGED}")
        check_node_count(len(block.parts("ops")))
        ops = [_StoredOp(op) for op in block.messages("ops", schema.OP)]
        variables = {x.text("name"): x for x in block.messages("vars", schema.VARIABLE)}
        fetches = list(outputs) or _by_column(ops, "fetch")
        if not fetches:
            raise ValueError("it fetches nothing, so it is no inference model")
        check_tensor_names([*inputs, *fetches], variables)
        kept, needed = _needed(ops, inputs, fetches)
        if lacking := sorted({op.type for op in kept}.difference(OPERATORS)):
            raise ValueError(f"unsupported ops: {', '.join(lacking)}")
        is_cut = bool(inputs or outputs)
        own_feeds = [name for name in _by_column(ops, "feed") if name in needed or not is_cut]
        feeds = list(dict.fromkeys([*inputs, *own_feeds]))
        stored = [name for name, x in variables.items() if _is_stored(x)]
    arrays = _parameters(path, parameters, stored)
    arrays = {name: x for name, x in arrays.items() if name in needed and name not in feeds}
    with error_context(str(path)):
        program = _sources(variables, feeds, arrays)
        _add_operators(program, kept, variables, fetches)
    return Model(program, feeds, fetches, arrays)


def _by_column(ops: Iterable[_StoredOp], kind: str) -> list[str]:
    """The names of the feeds or of the fetches, in their order."""
    ends = sorted((op for op in ops if op.type == kind), key=_column)
    return [name for op in ends for name in (op.writes() if kind == "feed" else op.reads())]


def _column(op: _StoredOp) -> int:
    column = op.attributes().get("col")
    return column if isinstance(column, int) else 0


def _needed(
    ops: Sequence[_StoredOp], feeds: Sequence[str], fetches: Sequence[str]
) -> tuple[list[_StoredOp], set[str]]:
    """The ops that lead from the feeds to the fetches, and what they leave to be given."""
    needed, kept = set(fetches), []
    for op in reversed(ops):
        made = needed.intersection(op.writes()).difference(feeds)
        if made and op.type not in ("feed", "fetch"):
            kept.append(op)
            needed -= made
            needed.update(op.reads())
    return kept[::-1], needed


def _is_stored(variable: Message) -> bool:
    kind = variable.message("type", schema.VARIABLE_TYPE).integer("type")
    return bool(variable.integer("persistable")) and kind == schema.DENSE_TENSOR


def _parameters(model: Path, given: Path | None, names: list[str]) -> dict[str, Array]:
    if not names:
        return {}
    if given is None and model.suffix == ".pdmodel":
        given = model.with_suffix(".pdiparams")
    beside = (model.with_name(name) for name in _COMBINED_NAMES if name not in names)
    combined = given or next(filter(Path.is_file, beside), None)
    return read_combined(combined, names) if combined else read_separate(model.parent, names)


def _declared(variables: dict[str, Message], name: str) -> tuple[DType, tuple[int, ...]]:
    if name not in variables:
        raise ValueError(f"{name!r} is not declared")
    kind = variables[name].message("type", schema.VARIABLE_TYPE)
    tensor = kind.message("lod_tensor", schema.LOD_TENSOR).message("tensor", schema.TENSOR)
    return tensor_type(tensor)


def _sources(
    variables: dict[str, Message], feeds: Sequence[str], arrays: dict[str, Array]
) -> Program:
    """A program that has only the parameters and the feeds."""
    program = loaded_program(arrays)
    for name in feeds:
        dtype, shape = _declared(variables, name)
        fed = program.declare(Tensor(dtype, tuple(None if n < 0 else n for n in shape), name))
        fed.is_data = True
    for name, array in arrays.items():
        dtype, shape = _declared(variables, name)
        has_sizes = min(shape, default=-1) >= 0
        if dtype != array.dtype or (has_sizes and shape != array.shape):
            raise ValueError(
                f"{name} is {dtype} {shape}, but its file has {array.dtype} {array.shape}"
            )
    return program


def _call(op: _StoredOp, variables: dict[str, Message]) -> Call:
    types = [_declared(variables, name) for name in op.writes()]
    settings = {
        "op": op.type,
        "slots": [(slot, len(names)) for slot, names in op.inputs.items() if names],
        "attributes": list(op.attributes().items()),
        "results": [(dtype.name, len(shape)) for dtype, shape in types],
    }
    return Call.of("stored_op", settings)


def _add_operators(
    program: Program,
    ops: Sequence[_StoredOp],
    variables: dict[str, Message],
    fetches: Sequence[str],
) -> None:
    """An op may work in place, but a saved program makes each variable once.

    So all but the last value of a name get a number.
    """
    given = set(program.vars)
    # Nodes, since they know more of a variable than its shape.
    nodes = {name: placeholder(x.dtype, x.sizes, name) for name, x in program.vars.items()}
    latest = {name: name for name in given}
    writes_left = Counter(name for op in ops for name in op.writes())

    def read(name: str) -> str:
        if name not in latest:
            raise ValueError(f"nothing that convolt computes gives {name!r}")
        return latest[name]

    for op in ops:
        with error_context(op.writes()[0]):
            call, inputs = _call(op, variables), tuple(map(read, op.reads()))
            results = call.build([nodes[name] for name in inputs])
        outputs = []
        for name, y in zip(op.writes(), results, strict=True):
            writes_left[name] -= 1
            own = f"{name}@{writes_left[name]}" if writes_left[name] or name in given else name
            variable = program.declare(Tensor(y.dtype, partial_sizes(y), own))
            variable.trainable, nodes[own] = y.dtype.kind == "f", y
            outputs.append(own)
            if name not in given or name in op.reads():
                latest[name] = own
        program.operators.append(Operator(call, inputs, tuple(outputs)))
    if changed := [name for name in fetches if read(name) != name]:
        raise ValueError(f"{changed[0]} is both given and changed in place")
