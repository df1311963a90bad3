"""ONNX files written in its text form, and ONNX Runtime's answer for one."""

import pickle

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper

import convolt

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


def model(text, opset=21, **constants):
    """`text` is a graph without its name, as in "(float[2] x) => (y) { y = Relu(x) }"."""
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
    for name, values in constants.items():
        parsed.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return parsed


def save(folder, text, opset=21, **constants):
    onnx.save(model(text, opset, **constants), folder / "net.onnx")
    return folder / "net.onnx"


def peer_results(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return session.run(
        None, {one.name: x for one, x in zip(session.get_inputs(), inputs, strict=True)}
    )


def assert_same_as_peer(network, path, *inputs, tolerance=1e-4):
    results = network(*inputs)
    results = results if isinstance(results, tuple) else [results]
    for got, want in zip(results, peer_results(path, *inputs), strict=True):
        scale = np.abs(want).max(initial=0)
        np.testing.assert_allclose(got, want, 0, tolerance * scale, strict=True)


def one_node(operator, inputs, outputs=1, opset=22, constants=(), domain="", **attributes):
    """The bytes of a model for inputs like these. None is one that is left out."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    results = [f"y{at}" for at in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for at, (name, x) in enumerate(zip(names, inputs, strict=True))
            if name and at not in constants
        ],
        list(map(helper.make_empty_tensor_value_info, results)),
        [onnx.numpy_helper.from_array(inputs[at], names[at]) for at in constants],
    )
    opsets = [helper.make_opsetid(*one) for one in ({domain: 1} | {"": opset}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def assert_as_peer(data, *inputs, tolerance=1e-4):
    """Returns the network, which has been through a pickle."""
    network = pickle.loads(pickle.dumps(convolt.load(data)))
    assert_same_as_peer(network, data, *(x for x in inputs if x is not None), tolerance=tolerance)
    return network
