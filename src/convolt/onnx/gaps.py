"""All that a model needs and convolt lacks, so that one error can name it."""

from collections import defaultdict
from collections.abc import Iterator

from convolt.io import onnx_schema as schema
from convolt.io.protobuf import Message
from convolt.onnx.cutting import inner_graphs
from convolt.onnx.operators import FLOW_ATTRIBUTES, is_supported
from convolt.onnx.operators.registry import takes_attribute
from convolt.onnx.ports import declaration
from convolt.onnx.reader import operator_key
from convolt.onnx.tensors import dtype_of

_BLOCKED_DOMAIN = "com.microsoft.nchwc."
_BLOCKED_ADVICE = (
    "; the nchwc operators are for one CPU alone, so use the original model, or optimize it with "
    "ORT_ENABLE_EXTENDED"
)
_DTYPE_ATTRIBUTES = "to", "dtype", "output_datatype"


def describe_gaps(model: Message, graph: Message) -> str:
    """Empty unless an operator is missing, or several things. One alone has its own error."""
    gaps = defaultdict(set)
    for kind, name in _gaps(model, graph):
        gaps[kind].add(name)
    operators = gaps.get("operators", ())
    if not operators and sum(map(len, gaps.values())) < 2:
        return ""
    lines = (
        f"unsupported {kind}: {', '.join(sorted(gaps[kind]))}"
        for kind in sorted(gaps, key=lambda kind: kind != "operators")
    )
    is_blocked = any(name.startswith(_BLOCKED_DOMAIN) for name in operators)
    return "; ".join(lines) + _BLOCKED_ADVICE * is_blocked


def _gaps(model: Message, graph: Message) -> Iterator[tuple[str, str]]:
    functions = {
        operator_key(one, "name"): one for one in model.messages("functions", schema.FUNCTION)
    }
    codes = [declaration(value).dtype_code for value in graph.messages("input", schema.VALUE)]
    if 0 in codes:
        yield "features", "inputs that are maps or optional"
    graphs, bodies, called = [graph], [graph], set()
    while bodies:
        for node in bodies.pop().messages("node", schema.NODE):
            inner, key = list(inner_graphs(node)), operator_key(node, "op_type")
            graphs += inner
            bodies += inner
            if key in functions:
                bodies += [] if key in called else [functions[key]]
                called.add(key)
            elif not is_supported(key[0]):
                yield "operators", key[0]
            else:
                for attribute in node.messages("attribute", schema.ATTRIBUTE):
                    codes.append(_dtype_code(attribute))
                    if not _takes(key[0], attribute.text("name")):
                        yield "attributes", f"{key[0]}.{attribute.text('name')}"
    for one in graphs:
        codes += (
            tensor.integer("data_type") for tensor in one.messages("initializer", schema.TENSOR)
        )
        if one.parts("sparse_initializer"):
            yield "features", "sparse initializers"
    for code in set(codes) - {0}:
        try:
            dtype_of(code)
        except ValueError:
            yield "dtypes", schema.DATA_TYPES.get(code, str(code))


def _takes(operator: str, attribute: str) -> bool:
    if operator in FLOW_ATTRIBUTES:
        return attribute in FLOW_ATTRIBUTES[operator]
    return takes_attribute(operator, attribute)


def _dtype_code(attribute: Message) -> int:
    """0 if it names no dtype."""
    if attribute.text("name") in _DTYPE_ATTRIBUTES:
        return attribute.integer("i")
    return attribute.message("t", schema.TENSOR).integer("data_type")
