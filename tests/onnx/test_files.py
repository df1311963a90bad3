"""Calling a loaded network, and files that are wrong."""

import contextlib
import os
import shutil
import sys

import numpy as np
import onnx
import pytest

import convolt
from convolt.io import onnx_schema as schema
from tests.support.onnx_files import assert_same_as_peer, model, save
from tests.support.reference import normal

SMALL = """(float[n,3,h,w] x) => (y) {
    [first] a = Conv<pads=[1,1,1,1], strides=[1,1]>(x, w)
    b = MaxPool<kernel_shape=[2,2]>(a)
    c = Resize<mode="linear">(b, , scales)
    d = Transpose<perm=[0,2,3,1]>(c)
    e = Reshape(d, shape)
    y = Softmax<axis=1>(e)
}"""
CONSTANTS = {"w": normal(2, 3, 3, 3), "scales": np.float32([1, 1, 2, 2]), "shape": [0, -1]}
TWO = '(float[?] a, int32[?] "b:0") => (sum, "out/2") { sum = Add(a, a) "out/2" = Neg("b:0") }'


def test_batch_and_image_sizes_are_free(tmp_path):
    path = save(tmp_path, SMALL, **CONSTANTS)
    network = convolt.load(path)
    assert network.inputs == {"x": (np.float32, (None, 3, None, None))}
    for shape in [(1, 3, 8, 8), (3, 3, 5, 21), (1, 3, 8, 8)]:
        assert_same_as_peer(network, path, normal(*shape))


def test_any_array_is_read_by_its_values(tmp_path):
    network, x = convolt.load(save(tmp_path, SMALL, **CONSTANTS)), normal(2, 3, 6, 6)
    for form in (np.asfortranarray(x), x.astype(">f4"), x.astype(float), x.tolist()):
        np.testing.assert_array_equal(network(form), network(x), strict=True)


def test_inputs_and_outputs_go_by_position_or_by_name(tmp_path):
    network = convolt.load(save(tmp_path, TWO))
    for results in (network([1.5], [4]), network(**{"b:0": [4], "a": [1.5]})):
        total, negated = results
        assert (total, negated, results["sum"], results["out/2"]) == (3, -4, 3, -4)
    with pytest.raises(KeyError, match="there are 'sum', 'out/2'"):
        results["y"]


@pytest.mark.parametrize(
    ("arrays", "named", "error", "message"),
    [
        ([[1.0]], {}, TypeError, "the inputs are 'a', 'b:0', but the call gives 1 by position"),
        ([[1.0], [1]], {"a": [1.0]}, TypeError, "2 by position and 'a'"),
        ([[1], [1]], {}, TypeError, "'a' has dtype int64, expected float32; convert it"),
        ([[1.0], [2**40]], {}, TypeError, "'b:0' has dtype int64, expected int32"),
        ([[[1.0]], [1]], {}, convolt.ShapeError, r"'a' has shape \(1, 1\), expected \(\?,\)"),
    ],
)
def test_a_wrong_call_is_named(tmp_path, arrays, named, error, message):
    with pytest.raises(error, match=rf"net\.onnx: .*{message}"):
        convolt.load(save(tmp_path, TWO))(*arrays, **named)


def test_what_only_a_call_can_show_names_the_node(tmp_path):
    with pytest.raises(convolt.ShapeError, match=r"net\.onnx: MaxPool node 'b': the window"):
        convolt.load(save(tmp_path, SMALL, **CONSTANTS))(normal(1, 3, 1, 9))
    network = convolt.load(save(tmp_path, "(float[3] x, int64[1] i) => (y) { y = Gather(x, i) }"))
    with pytest.raises(ValueError, match=r"net\.onnx: Gather node 'y': index 3 is out of bounds"):
        network(normal(3), [3])


def test_nodes_may_come_in_any_order_and_in_functions(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21, "own": 1]>
        g (float[2] x, float top) => (y) { y = own.Leak(t, top) t = own.Leak<slope=0.25>(x) }
        <domain: "own", opset_import: ["": 21]>
        Leak <slope: float = 0.5> (x, top) => (y) {
            t = LeakyRelu<alpha: float = @slope>(x) y = Clip(t, , top)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    assert convolt.load(tmp_path / "net.onnx")([-8.0, 5.0], 3.0).tolist() == [-1, 3]


def with_functions(folder, model_imports, outer_opset):
    """Before opset 13, Softmax takes all axes but the first together."""
    text = f"""<ir_version: 10, opset_import: [{model_imports}"own": 1]>
        g (float[?,3,2] x) => (a, b, c) {{ a, b, c = own.Outer(x) }}
        <domain: "own", opset_import: ["": {outer_opset}, "own": 1]>
        Outer (x) => (a, b, c) {{
            a = Softmax(x)
            b = own.Inner(x)
            yes = Constant<value = bool {{1}}>()
            c = If(yes) <then_branch = t () => (t) {{ t = Softmax(x) }},
                         else_branch = e () => (e) {{ e = Neg(x) }}>
        }}
        <domain: "own", opset_import: ["": 13]>
        Inner (x) => (y) {{ y = Softmax(x) }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize("model_imports", ["", '"": 21, ', '"": 9, '])
def test_each_function_has_its_own_opset(tmp_path, model_imports):
    results = convolt.load(with_functions(tmp_path, model_imports, 11))(np.zeros((1, 3, 2)))
    np.testing.assert_allclose([y.max() for y in results], [1 / 6, 1 / 2, 1 / 6], 1e-6)


def test_a_function_of_an_unknown_opset_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"own\.Outer node 'a': the opset is 99, expected 1 to"):
        convolt.load(with_functions(tmp_path, '"": 21, ', 99))


def test_a_branch_is_chosen_by_shape(tmp_path):
    text = """(float[?,?] x) => (y) {
        rows = Shape<end=1>(x)
        single = Equal(rows, one)
        y = If(single) <then_branch = a () => (t) { t = Squeeze(x, zero) },
                        else_branch = b () => (e) { e = Identity(x) }>
    }"""
    network = convolt.load(save(tmp_path, text, one=[1], zero=[0]))
    assert [network(normal(rows, 3)).shape for rows in (1, 2)] == [(3,), (2, 3)]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Odd(x) b = my.Relu(a) y = Det(b)", "unsupported operators: Det, Odd, my.Relu$"),
        ("a = Add(x, y) y = Relu(a)", "(Add|Relu) node '.': it is part of a cycle"),
        ("y = Add(x, z)", "Add node 'y': nothing defines 'z'"),
        ("y = Relu(x) y = Neg(x)", "Neg node 'y': its output 'y' is already defined"),
        ("z = Relu(x)", "nothing defines 'y'"),
        ("y = Add(x)", "Add node 'y': its input 'b' is missing"),
        ("y = Relu<alpha=1.0>(x)", "Relu node 'y': attribute 'alpha' is not supported"),
        ("y = Relu(x, x)", "Relu node 'y': it has 2 inputs, expected at most 1"),
        ("y, z = Relu(x)", "Relu node 'y': it has 2 outputs, expected 1"),
        ("y = Conv(x, , w)", "Conv node 'y': its input 'weight' is missing"),
        ("y = Sum()", "Sum node 'y': its input 'inputs' is missing"),
        ("y = Concat(x, x)", "Concat node 'y': its attribute 'axis' is missing"),
        ("y = Add<b=1>(x)", "Add node 'y': attribute 'b' has the wrong type"),
        ("y = Elu<alpha=[1.0]>(x)", "Elu node 'y': attribute 'alpha' has the wrong type"),
        ("y = Softmax<opset=1>(x)", "Softmax node 'y': attribute 'opset' is not supported"),
        ("y = Conv<group=1.0>(x, w)", "Conv node 'y': attribute 'group' has the wrong type"),
        ("y = Conv<strides=[0,1]>(x, w)", "Conv node 'y': strides is 0"),
        ('y = Conv<auto_pad="ANY">(x, w)', "Conv node 'y': auto_pad is 'ANY'"),
        ("[stem] y = Conv<group=2>(x, w)", "Conv node 'stem': x has shape .* with 3 channels"),
        ("y = Conv<pads=[9999999,9999999,0,0]>(x, w)", "Conv node 'y': .* larger than .* memory"),
        ("y = MaxPool<kernel_shape=[1,1,1,1]>(x)", "MaxPool node 'y': it is 4-D"),
        ("y = Cast<to=16>(x)", "Cast node 'y': dtype bfloat16 is not supported"),
        ("y = Add(x, huge)", "Add node 'y': .*float32 and int64"),
        ("y = ConstantOfShape(huge)", "ConstantOfShape node 'y': .* larger than .* memory"),
        ("y = Reshape(x, huge)", "Reshape node 'y': .* cannot be reshaped"),
        ("y = Tile(x, huge)", "Tile node 'y': .* larger than .* memory"),
        ("y = Resize(x, , , huge)", "Resize node 'y': "),
    ],
)
def test_a_wrong_model_is_refused_at_load(tmp_path, nodes, message):
    constants = {"w": CONSTANTS["w"], "huge": [1, 1, 2**40, 2**40]}
    path = save(tmp_path, f"(float[1,3,8,8] x) => (y) {{ {nodes} }}", **constants)
    with pytest.raises(ValueError, match=rf"net\.onnx: .*({message})"):
        convolt.load(path)


@pytest.mark.parametrize(
    ("last", "message"),
    [("Neg", "more than 100,000 nodes"), ("f.F0", "more than 64 deep")],
)
def test_functions_that_multiply_themselves_are_refused_before_they_grow(tmp_path, last, message):
    text = '<ir_version: 10, opset_import: ["": 21, "f": 1]> g (float[2] x) => (y) { y = f.F0(x) }'
    for level in range(60):
        inner = f"f.F{level + 1}" if level < 59 else last
        text += f'<domain: "f", opset_import: ["": 21, "f": 1]> F{level} (a) => (c) '
        text += f"{{ b = {inner}(a) c = {inner}(b) }}"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    with pytest.raises(ValueError, match=message):
        convolt.load(tmp_path / "net.onnx")


def test_every_file_that_is_cut_short_is_refused(tmp_path):
    path = save(tmp_path, SMALL, **CONSTANTS)
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with pytest.raises(ValueError, match=r"net\.onnx: "):
            convolt.load(path)


def test_a_changed_byte_gives_a_result_or_a_plain_error(tmp_path):
    path = save(tmp_path, SMALL, **CONSTANTS)
    data, refused = path.read_bytes(), []
    for position, flip in np.ndindex(len(data), 4):
        changed = bytearray(data)
        changed[position] ^= (1, 2, 16, 128)[flip]
        path.write_bytes(changed)
        try:
            network = convolt.load(path)
            with contextlib.suppress(TypeError):  # the input's dtype may have changed
                network(normal(1, 3, 4, 4))
        except ValueError as error:
            refused.append(str(error))
    assert len(refused) > len(data)
    assert all(message.startswith(f"{path}: ") for message in refused)


@pytest.fixture
def external(tmp_path):
    """A model whose weight lies beside it. The same bytes also lie outside its folder."""
    path = tmp_path / "modèle 1" / "net.onnx"
    path.parent.mkdir()
    parsed = model(SMALL, **CONSTANTS)
    onnx.save(parsed, path, save_as_external_data=True, location="w.data", size_threshold=100)
    shutil.copy(path.with_name("w.data"), tmp_path)
    return path


def test_external_data_is_read_once_and_from_the_models_folder(external, tmp_path, monkeypatch):
    monkeypatch.chdir(external.parent)
    networks = [convolt.load(external), convolt.load("net.onnx")]
    external.with_name("w.data").write_bytes(bytes(CONSTANTS["w"].nbytes))
    for network in networks:
        assert_same_as_peer(network, save(tmp_path, SMALL, **CONSTANTS), normal(1, 3, 5, 5))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("location", "../w.data"),
        ("location", "{outside}"),
        ("location", "link.data"),
        ("location", "up/w.data"),
        ("location", "missing.data"),
        ("location", "."),
        ("offset", "8"),
        ("offset", "-1"),
        ("length", "8"),
        ("length", str(2**60)),
    ],
)
def test_external_data_outside_its_folder_or_its_file_is_refused(external, tmp_path, key, value):
    external.with_name("link.data").symlink_to(tmp_path / "w.data")
    external.with_name("up").symlink_to(tmp_path)
    parsed = onnx.load(external, load_external_data=False)
    (entry,) = (entry for entry in parsed.graph.initializer[0].external_data if entry.key == key)
    entry.value = value.format(outside=tmp_path / "w.data")
    external.write_bytes(parsed.SerializeToString())
    with pytest.raises(ValueError, match=r"net\.onnx: initializer 'w': "):
        convolt.load(external)


def test_a_model_and_its_data_may_both_be_links_into_a_cache(external, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in ("net.onnx", "w.data"):
        (tmp_path / "snapshot" / name).symlink_to(external.with_name(name))
    assert_same_as_peer(convolt.load(tmp_path / "snapshot/net.onnx"), external, normal(1, 3, 5, 5))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", *"efd"])
def test_every_dtype_in_both_encodings(tmp_path, code, raw):
    values = np.random.default_rng(0).integers(0, 2**64, (3, 64), np.uint64) >> np.uint64(range(64))
    values = normal(3, 64, dtype=code) if code in "efd" else values.astype(code)
    parsed, kind = model("() => (y) {}"), onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    parsed.graph.initializer.append(onnx.helper.make_tensor("y", kind, values.shape, values, raw))
    onnx.save(parsed, tmp_path / "net.onnx")
    np.testing.assert_array_equal(convolt.load(tmp_path / "net.onnx")(), values, strict=True)


def test_the_schema_is_the_onnx_packages():
    messages = {
        "MODEL": onnx.ModelProto,
        "OPSET": onnx.OperatorSetIdProto,
        "GRAPH": onnx.GraphProto,
        "FUNCTION": onnx.FunctionProto,
        "NODE": onnx.NodeProto,
        "ATTRIBUTE": onnx.AttributeProto,
        "TENSOR": onnx.TensorProto,
        "ENTRY": onnx.StringStringEntryProto,
        "VALUE": onnx.ValueInfoProto,
        "TYPE": onnx.TypeProto,
        "TENSOR_TYPE": onnx.TypeProto.Tensor,
        "SEQUENCE_TYPE": onnx.TypeProto.Sequence,
        "SHAPE": onnx.TensorShapeProto,
        "DIMENSION": onnx.TensorShapeProto.Dimension,
    }
    for name, message in messages.items():
        fields = {(field.name, field.number) for field in message.DESCRIPTOR.fields}
        assert getattr(schema, name).items() <= fields
    for names, kind in [
        (schema.DATA_TYPES, onnx.TensorProto.DataType),
        (schema.ATTRIBUTE_TYPES, onnx.AttributeProto.AttributeType),
    ]:
        assert names == {code: kind.Name(code).lower() for code in names}
    assert onnx.defs.onnx_opset_version() == schema.NEWEST_OPSET


@pytest.mark.parametrize(
    ("opset", "message"),
    [(99, "the opset is 99, expected 1 to"), (6, "PRelu node 'y': in opset 6")],
)
def test_an_opset_with_other_meanings_is_refused(tmp_path, opset, message):
    with pytest.raises(ValueError, match=message):
        convolt.load(save(tmp_path, "(float[2] x) => (y) { y = PRelu(x, x) }", opset))


def test_loading_needs_only_numpy_and_lets_go_of_the_file(external, fresh_python):
    loaded = fresh_python(f"""
        import gc, sys, numpy
        gc.disable()
        before = set(sys.modules)
        import convolt
        network = convolt.load({str(external)!r})
        assert "net.onnx" not in open("/proc/self/maps").read()
        print(*{{name.split(".")[0] for name in set(sys.modules) - before}})
    """)
    assert set(loaded.split()) - sys.stdlib_module_names <= {"convolt", "numpy"}
