"""The files that TensorFlow writes."""

import pickle
import shutil

import numpy as np
import pytest
from tensorboard.compat.proto import graph_pb2
from tensorboard.util.tensor_util import make_tensor_proto

import convolt
import convolt.tf1 as tf
from convolt.tf1.files.operators import DILATED, OPERATORS
from tests.support.paths import ROOT
from tests.support.saved import assert_results, recorded, unpacked

GRAPHS = "default_flag", "fed_flag", "dilations", "images", "others", "suppression"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return unpacked("tensorflow_1", tmp_path_factory.mktemp("saved"))


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as opened:
        yield opened


def case(saved, name):
    """The feeds, the names of the outputs, and TensorFlow's results."""
    x, want = recorded(saved / f"{name}.npz")
    feeds = {"x:0": x, "flag:0": False} if name == "fed_flag" else {"x:0": x}
    return feeds, [f"y{at}:0" for at in range(len(want))], want


def graph(*nodes):
    """Each node is its name, its op, its inputs, and any value. All are float32."""
    made = graph_pb2.GraphDef()
    for name, op, inputs, *value in nodes:
        node = made.node.add(name=name, op=op, input=inputs.split())
        node.attr["dtype"].type = 1
        if value:
            node.attr["value"].tensor.CopyFrom(make_tensor_proto(*value))
    return made.SerializeToString()


X = "x", "Placeholder", ""


@pytest.mark.parametrize("name", GRAPHS)
def test_a_frozen_graph_loads_and_pickles(saved, name):
    feeds, names, want = case(saved, name)
    network = convolt.load(saved / f"{name}.pb")
    assert (list(network.inputs), list(network.outputs)) == (list(feeds), names)
    assert_results(network(feeds), want)
    assert_results(pickle.loads(pickle.dumps(network))(feeds), want)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_frozen_graph_runs_in_a_session(saved, session, name):
    feeds, names, want = case(saved, name)
    graph_def = tf.GraphDef.FromString((saved / f"{name}.pb").read_bytes())
    fetches = tf.import_graph_def(graph_def, return_elements=names, name="")
    assert {op.name for op in session.graph.get_operations()} == {x.name for x in graph_def.node}
    assert_results(session.run(fetches, feeds), want)


@pytest.mark.parametrize("name", ["default_flag", "fed_flag", "dilations", "others"])
def test_a_meta_graph_restores_its_checkpoint(saved, session, name):
    feeds, names, want = case(saved, name)
    saver = tf.train.import_meta_graph(saved / f"{name}.meta")
    session.run(tf.global_variables_initializer())
    saver.restore(session, saved / name)
    assert_results(session.run(names, feeds), want)


def test_a_meta_graph_moves_statistics_and_has_gradients_but_does_not_train(saved, session):
    tf.train.import_meta_graph(saved / "default_flag.meta").restore(session, saved / "default_flag")
    feeds = case(saved, "default_flag")[0]
    x, y = map(session.graph.get_tensor_by_name, ["x:0", "y0:0"])
    assert len(tf.trainable_variables()) == 8
    gradient, step = session.run(tf.gradients(y, x), feeds)[0], np.float32(0.01)
    slope = (y.eval({x: feeds["x:0"] + step}) - y.eval({x: feeds["x:0"] - step})).sum() / step / 2
    assert gradient.sum() == pytest.approx(slope, rel=1e-2)
    (mean,) = tf.global_variables("BatchNorm/moving_mean")
    before = mean.eval()
    y.eval(feeds | {"flag:0": True})
    assert (mean.eval() != before).all()
    with pytest.raises(tf.errors.UnimplementedError, match="ApplyAdam"):
        session.run("train", feeds)


def test_a_dilation_is_one_convolution(saved):
    network = convolt.load(saved / "dilations.pb", outputs="y0")
    steps = network.explain(case(saved, "dilations")[0])
    assert [step.operation for step in steps] == ["conv 3x3"]


def test_a_default_can_become_an_input(saved):
    feeds, _, want = case(saved, "default_flag")
    network = convolt.load(saved / "default_flag.pb", inputs=["x", "flag"])
    assert_results(network(feeds["x:0"], False), want)
    assert not np.allclose(network(feeds["x:0"], True), want[0])


def test_only_what_a_fetch_reaches_needs_a_translation(session):
    data = graph(X, ("a", "Odd", "x"), ("b", "Odder", "a"), ("y", "Neg", "b"), ("z", "Neg", "x"))
    with pytest.raises(ValueError, match="unsupported ops: Odd, Odder"):
        convolt.load(data)
    assert convolt.load(data, inputs="b", outputs="y")(np.float32(2)) == -2
    tf.import_graph_def(tf.GraphDef.FromString(data))
    assert session.run(["import/y:0", "import/z:0"], {"import/x:0": 1, "import/b:0": 2}) == [-2, -1]
    with pytest.raises(tf.errors.UnimplementedError, match=r"import/a \(Odd\)"):
        session.run("import/y:0", {"import/x:0": 1})


def test_names_that_differ_in_case_stay_and_a_short_list_is_filled(session):
    values = "Add", "Const", "", [1.0, 2.0], None, [4]
    tf.import_graph_def(tf.GraphDef.FromString(graph(values, ("add", "Neg", "Add"))), name="")
    assert session.run("add:0").tolist() == [-1, -2, -2, -2]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([X, X], "two nodes are named 'x'"),
        ([("y", "Neg", "x")], "no node has that name"),
        ([X, ("y", "Neg", "x:1")], "x has no output 1"),
        ([X, ("y", "Neg", "x:99999999999")], "not the name of a tensor"),
        ([("a", "Neg", "b"), ("b", "Neg", "a")], "part of a cycle"),
        ([X, ("y", "Conv2D", "x x")], r"y \(Conv2D\): it has no attribute 'strides'"),
        ([X], "no outputs"),
    ],
)
def test_a_bad_graph_is_named(tmp_path, nodes, message):
    (tmp_path / "bad.pb").write_bytes(graph(*nodes))
    with pytest.raises(ValueError, match=rf"bad\.pb: .*{message}"):
        convolt.load(tmp_path / "bad.pb")


def test_other_forms_of_a_model_say_what_to_do(saved):
    with pytest.raises(ValueError, match="import_meta_graph"):
        convolt.load(saved / "others.meta")
    with pytest.raises(ValueError, match="similar names are 'y0'"):
        convolt.load(saved / "suppression.pb", outputs="y00")


@pytest.mark.parametrize("version", [1, 2])
def test_shards_give_every_dtype_and_a_partitioned_variable(saved, version):
    folder = saved / f"version_{version}"
    with np.load(folder / "values.npz") as want:
        assert tf.train.list_variables(folder) == sorted((x, list(want[x].shape)) for x in want)
        for name, array in want.items():
            np.testing.assert_array_equal(tf.train.load_variable(folder, name), array, strict=True)


def flipped(path):
    content = bytearray(path.read_bytes())
    content[4] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "damage",
    [flipped, lambda path: path.write_bytes(path.read_bytes()[:-3]), lambda path: path.unlink()],
    ids=["flipped", "cut", "missing"],
)
def test_damage_to_any_file_is_never_taken_for_no_checkpoint(saved, tmp_path, version, damage):
    paths = sorted((saved / f"version_{version}").glob("model*"))
    assert len(paths) > 2
    for path in paths:
        folder = shutil.copytree(path.parent, tmp_path / path.name)
        damage(folder / path.name)
        with pytest.raises((tf.errors.DataLossError, tf.errors.NotFoundError), match="model"):
            [tf.train.load_variable(folder, name) for name, _ in tf.train.list_variables(folder)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_an_edited_list_of_checkpoints_is_read(tmp_path, encoding):
    name = "训练好的模型"
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{name}"\r\n', encoding)
    assert tf.train.get_checkpoint_state(tmp_path).model_checkpoint_path == str(tmp_path / name)


def test_a_new_optimizer_trains_an_imported_graph(saved, session, tmp_path):
    saver = tf.train.import_meta_graph(saved / "dilations.meta")
    loss = tf.nn.l2_loss(session.graph.get_tensor_by_name("y1:0"))
    step, feeds = tf.train.AdamOptimizer(0.01).minimize(loss), case(saved, "dilations")[0]
    session.run(tf.global_variables_initializer())
    saver.restore(session, saved / "dilations")
    first, second = (session.run([loss, step], feeds)[0] for _ in range(2))
    assert second < first
    with pytest.raises(NotImplementedError, match="no meta graph"):
        tf.train.import_meta_graph(saver.save(session, tmp_path / "own") + ".meta")


def test_only_no_checkpoint_is_a_value_error(saved, session, tmp_path):
    saver = tf.train.Saver([tf.Variable(1.0)])
    with pytest.raises(ValueError, match="not a valid checkpoint"):
        saver.restore(session, tmp_path / "model")
    with pytest.raises(tf.errors.DataLossError, match="expected its prefix"):
        saver.restore(session, saved / "others.index")
    (tmp_path / "checkpoint").write_text("")
    with pytest.raises(tf.errors.DataLossError, match="names no model_checkpoint_path"):
        tf.train.latest_checkpoint(tmp_path)


def test_the_manual_lists_every_op():
    listed = (ROOT / "docs/tf1.md").read_text().partition("are translated:")[2].partition(".")[0]
    assert OPERATORS.keys() - listed.replace(",", " ").split() == {DILATED}
