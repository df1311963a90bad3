"""Shapes that depend on values, branches, loops and sequences."""

import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convolt
from convolt.runtime import executor
from tests.support.onnx_files import assert_as_peer, assert_same_as_peer, model
from tests.support.reference import normal

CONSTANTS = {
    "w": normal(8, 3, 3, 3),
    "dense": normal(8, 8),
    "zero": np.float32(0),
    "half": np.float32(0.5),
    "first": [0],
    "second": [1],
    "rows": [-1, 8],
    "one": 1,
    "yes": True,
}
# A backbone, the pixels whose first channel is above a limit, and then whatever follows.
HEAD = """(float[1,3,12,12] x, float limit) => (y) {{
    c = Conv(x, w) r = Relu(c) t = Transpose<perm=[0,2,3,1]>(r) all = Reshape(t, rows)
    lead = Gather<axis=1>(all, one) above = Greater(lead, limit)
    chosen = Compress<axis=0>(all, above)
    {}
}}"""
TAILS = {
    "arithmetic": "s = Sigmoid(chosen) e = Erf(s) l = LeakyRelu(e) y = Softmax(l)",
    "layers": """a = Gemm(chosen, dense) b = Relu(a) f = Flatten(b) g = Gemm(f, dense)
        y = Mul(g, half)""",
    "top": "n = Shape<end=1>(chosen) flat = Reshape(chosen, any) y, i = TopK(flat, n)",
    "range": "n = Size(chosen) y = Range(one, n, one)",
    "count": "f = Cast<to=7>(above) n = ReduceSum(f) y, i = TopK(lead, n)",
    "slice": "n = Shape<end=1>(chosen) y = Slice(all, first, n, first)",
    "fill": "n = Shape(chosen) y = ConstantOfShape<value=float[1] {2}>(n)",
    "unique": "k = Round(chosen) u, i, y, n = Unique<sorted=0>(k)",
    "branch": """n = Size(chosen) some = Greater(n, one)
        y = If(some) <then_branch = a () => (p) { m = ReduceMax(chosen, first) p = Gemm(m, dense) },
                      else_branch = b () => (q) { q = Identity(dense) }>""",
    "loop": """s = Shape(chosen) n = Gather(s, nought)
        total, y = Loop(n, yes, zero) <body = b (int64 i, bool go, float sum)
                => (bool on, float next, float[8] row) {
            on = Identity(go) part = Gather(chosen, i) add = ReduceSum<keepdims=0>(part)
            next = Add(sum, add) row = Mul(part, next) }>""",
    "sequence": """s = Shape(chosen) n = Gather(s, nought) start = SequenceConstruct(lead)
        list = Loop(n, yes, start) <body = b (int64 i, bool go, seq(float) old)
                => (bool on, seq(float) new) {
            on = Identity(go) part = Gather(chosen, i) new = SequenceInsert(old, part) }>
        y = ConcatFromSequence<axis=0>(list)""",
}
X = normal(1, 3, 12, 12)


def data(text, **constants):
    return model(text, **CONSTANTS, nought=0, any=[-1], **constants).SerializeToString()


@pytest.fixture
def compiled(monkeypatch):
    """The number of instructions of each graph that is compiled."""
    sizes, original = [], executor.compile_graph

    def counting(*arguments, **options):
        sizes.append(len(graph := original(*arguments, **options)))
        return graph

    monkeypatch.setattr(executor, "compile_graph", counting)
    return sizes


@pytest.mark.parametrize("name", TAILS)
def test_any_count_gives_the_peers_result_and_compiles_the_fixed_part_once(name, compiled):
    source = data(HEAD.format(TAILS[name]))
    network = pickle.loads(pickle.dumps(convolt.load(source)))
    for limit in [3, 0, 99, -1, 7] if name != "loop" else [3, 0, -1, 7]:
        assert_same_as_peer(network, source, X, np.array(limit, np.float32))
    assert network.explain(X, 0.0)[0].operation == "conv 3x3, relu"
    assert len(network.profile(X, 0.0)) == len(network.explain(X, 0.0))
    sections = {"layers": 5, "branch": 1}.get(name, 0)
    assert len(compiled) <= 2 + sections if sections else len(compiled) == 1


def test_layers_after_the_count_are_fused_in_one_section():
    network = convolt.load(data(HEAD.format(TAILS["layers"])))
    assert [one.algorithm for one in network.explain(X, 0.0)].count("section") == 1


@pytest.mark.parametrize("name", ["layers", "top", "branch", "sequence"])
def test_new_counts_grow_no_cache(name):
    network = convolt.load(data(HEAD.format(TAILS[name])))
    limits = np.sort(np.maximum(convolt.conv2d(X, CONSTANTS["w"])[0, 1].ravel(), 0))[:-46:-1]

    def held_after(some):
        for limit in some:
            network(X, limit)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(limits[:15])
        # Only the bounded tables of the shape rules may hold a little more.
        assert held_after(limits[15:]) - before < 30 * 1500
    finally:
        tracemalloc.stop()


def test_a_loop_of_no_turns_gives_empty_stacks():
    assert convolt.load(data(HEAD.format(TAILS["loop"])))(X, 99.0).shape == (0, 8)


def test_threads_may_share_a_network():
    network, limits = convolt.load(data(HEAD.format(TAILS["layers"]))), np.linspace(0, 9, 40)
    with ThreadPoolExecutor(4) as pool:
        for limit, result in zip(
            limits, pool.map(lambda one: network(X, one), limits), strict=True
        ):
            np.testing.assert_array_equal(result, network(X, limit))


def test_results_are_new_arrays():
    network = convolt.load(
        data(
            "(float[4] x) => (a, b, c) { n = NonZero(x) s = Shape<start=1>(n) "
            "a = Slice(x, first, s, first) b = Identity(a) c = Slice(dense, first, s, first) }"
        )
    )
    x = np.ones(4, np.float32)
    a, b, c = network(x)
    assert not np.shares_memory(a, x)
    assert not np.shares_memory(a, b)
    c[...] = 0
    np.testing.assert_array_equal(network(x)[2], CONSTANTS["dense"][:4])


def test_a_fed_count_after_the_layers_compiles_nothing_again(compiled):
    network = convolt.load(
        data("(float[1,3,12,12] x, int64[1] k) => (y) { c = Conv(x, w) y, i = TopK(c, k) }")
    )
    assert [network(X, [k]).shape[-1] for k in (1, 5, 3)] == [1, 5, 3]
    assert len(compiled) == 1


def test_a_fed_size_before_the_layers_is_compiled_in():
    network = convolt.load(
        data("(float[1,3,12,12] x, int64[4] s) => (y) { r = Resize(x, , , s) y = Conv(r, w) }")
    )
    assert not {"numpy", "section"} & {one.algorithm for one in network.explain(X, [1, 3, 9, 9])}


def test_known_loops_and_sequences_leave_nothing_behind():
    text = """(float[n,3,12,12] x) => (y) {
        s = Shape(x) count = Gather(s, nought) parts = SplitToSequence(x) none = SequenceEmpty()
        list = Loop(count, yes, none) <body = b (int64 i, bool go, seq(float) old)
                => (bool on, seq(float) new) {
            on = Identity(go) part = SequenceAt(parts, i) c = Conv(part, w) r = Relu(c)
            new = SequenceInsert(old, r) }>
        y = ConcatFromSequence<axis=0>(list) }"""
    x = normal(3, 3, 12, 12)
    assert [one.operation for one in assert_as_peer(data(text), x).explain(x)] == [
        "conv 3x3, relu"
    ] * 3


def test_a_backbone_after_a_loop_that_only_a_run_can_end_is_compiled_once(compiled):
    text = """(float[1,3,12,12] x) => (y) {
        small = Loop(, yes, x) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new) {
            new = Mul(old, half) top = ReduceMax<keepdims=0>(new) on = Greater(top, half) }>
        a = Conv(small, w) r = Relu(a) p = MaxPool<kernel_shape=[2,2]>(r) f = Reshape(p, rows)
        y = Gemm(f, dense) }"""
    network = convolt.load(data(text))
    for scale in 1, 50, 3000:
        assert_same_as_peer(network, data(text), X * scale)
    assert len(compiled) == 2


@pytest.mark.parametrize("steps", [4, 3000])
def test_a_scan_is_the_same_written_out_or_not(steps):
    text = f"""(float[8] h, float[8,{steps}] x) => (last, y) {{
        last, y = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[8] old, float[8] part) => (float[8] new, float[8] out) {{
                m = Mul(old, half) a = Add(m, part) new = Tanh(a) out = Neg(new) }}> }}"""
    assert_as_peer(data(text), normal(8), normal(8, steps))


def test_many_loops_are_not_all_written_out():
    loop = "v{1} = Loop(many, yes, v{0}) <body = b (i, c, u) => (c, t) {{ t = Neg(u) }}>"
    loops = " ".join(loop.format(at, at + 1) for at in range(60))
    network = convolt.load(data(f"(float[1] v0) => (v60) {{ {loops} }}", many=3))
    assert [one.operation for one in network.explain([1.0])].count("repeat") == 12
    assert network([2.0]) == 2


def test_float16_keeps_its_dtype():
    text = """(float16[9] x) => (y) {
        z = CastLike(zero, x) m = Greater(x, z) c = Compress(x, m) s = Sigmoid(c) y = Add(s, c) }"""
    assert_as_peer(data(text), normal(9).astype(np.float16), tolerance=1e-3)


def test_a_fault_in_a_run_names_its_node():
    network = convolt.load(data(HEAD.format("[pick] y = Gather(chosen, far)"), far=50))
    with pytest.raises(ValueError, match="Gather node 'pick': index 50 is out of bounds"):
        network(X, 7.0)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "Relu node 'y': an input is a sequence"),
        ("y = SequenceAt(x, one)", "SequenceAt node 'y': .* expected a sequence"),
        (
            "s = SequenceConstruct(x) y = SequenceAt(s, one)",
            "position 1 is outside a sequence of 1",
        ),
        ("y = Loop(one, yes, x) <body = b (i, c) => (c) {}>", "expected a graph of 3 inputs"),
        (
            "y = Loop(one, yes, x) <body = b (i, c, v) => (c, i) {}>",
            "turns a carried float32 into int64",
        ),
        (
            "c = IsNaN(x) y = If(c) <then_branch = a () => (p) { p = Elu<beta=1>(x) }, "
            "else_branch = b () => (q) { q = Neg(x) }>",
            "Elu node 'p': attribute 'beta' is not supported",
        ),
    ],
)
def test_a_wrong_model_is_refused_at_load(nodes, message):
    with pytest.raises(ValueError, match=message):
        convolt.load(data(f"(float[1] x) => (y) {{ {nodes} }}"))


def test_an_endless_loop_loads_and_ends_at_ctrl_c(fresh_python, tmp_path):
    inner = "Loop(, yes, v) <body = c (j, d, u) => (d, t) { t = Neg(u) }>"
    (tmp_path / "m.onnx").write_bytes(
        data(
            f"(float[1] x) => (y) {{ y = Loop(, yes, x) "
            f"<body = b (i, c, v) => (c, n) {{ n = {inner} }}> }}"
        )
    )
    assert (
        fresh_python(f"""
        import signal, convolt
        network = convolt.load({str(tmp_path / "m.onnx")!r})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1)
        try:
            network([1.0])
        except KeyboardInterrupt:
            print("interrupted")
    """)
        == "interrupted"
    )
