"""ONNX files written in its text form, and ONNX Runtime's answer for one."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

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
