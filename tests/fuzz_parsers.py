"""Fuzzes one of convolt's parsers with Atheris.

    python -m tests.fuzz_parsers NAME FOLDER [libFuzzer's options]

An input must give a result, or an error that convolt itself raised and that names the file. The
first input for each other outcome is kept in the folder as finding-*, and fuzzing goes on.
"""

import gc
import math
import os
import resource
import sys
import traceback
import warnings
from pathlib import Path
from types import FunctionType

import atheris
import numpy as np

import convolt.onnx
import convolt.paddle
import convolt.tf1 as tf
from convolt.cli.inputs import made_up_inputs
from convolt.cli.kernels import find_kernels
from convolt.darknet import Network
from convolt.darknet.training import folder
from convolt.darknet.training.augmentation import Augmentation
from convolt.darknet.training.boxes import read_boxes
from convolt.darknet.training.datasets import read_data_set
from convolt.darknet.training.record import Record, cfg_changes, cfg_facts
from convolt.errors import error_context
from convolt.io import sorted_tables
from convolt.io.checkpoints import read_checkpoint
from convolt.io.text import read_names
from convolt.tf1.files import checkpoints
from convolt.train import Adam, Trainer
from tests.darknet.test_layers import FORWARD_ONLY, LAYERS
from tests.support.darknet_files import cfg_text
from tests.support.saved import unpacked

# Larger networks are loaded and not run, since the fuzzer would spend all of its time on them.
MAX_ELEMENTS = 100_000
CLASSIFIER = "conv filters=2 batch_normalize=1 | avgpool | connected output=2 | softmax"


def written(name, data):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(name)


def classifier():
    return Network(written("net.cfg", cfg_text(CLASSIFIER, shape=(3, 4, 4))))


def cfg():
    def parse(path):
        net = Network(path)
        sizes = (
            max(one.inputs, one.outputs, one.nweights) * max(one.size, 1) for one in net.layers
        )
        if sum(sizes) * net.batch < MAX_ELEMENTS:
            x = np.ones((net.batch, *net.shape))
            net.fused()(x)
            if net.heads and net.c in (1, 3):
                net.detect(np.zeros((5, 7, 3), np.uint8))
            Augmentation.of(net)
            net.seen = 1000
            boxes = np.tile([0.5, 0.5, 0.3, 0.2, 0], (net.batch, 1, 1))
            net.train_batch(x, boxes if net.heads else np.zeros((net.batch, net.outputs)))

    rates = (
        "steps steps=1,2 scales=.1,.2",
        "sgdr sgdr_cycle=4",
        "exp gamma=.9",
        "step step=2 scale=.5",
    )
    seeds = [cfg_text(f"{one} | cost", shape=(3, 6, 8)) for one in LAYERS | FORWARD_ONLY]
    seeds += [cfg_text(CLASSIFIER, f"burn_in=2 power=2 hue=.1 policy={one}") for one in rates]
    return "input.cfg", parse, seeds


def weights():
    classifier().save_weights("seed")

    def parse(path):
        for options in ({"layers": 1}, {"partial": True}, {}):
            Network("net.cfg", path, **options).fused()(np.ones((1, 3, 4, 4)))

    return "input.weights", parse, [Path("seed").read_bytes()]


def data():
    net = classifier()
    written("a.names", "cat\ndog\n"), written("a.list", "cat/1.png\ndog/2.png\n")
    seed = "classes=2\ntrain=a.list\nvalid = a.list # c\nlabels=a.names\nnames=a.names\ntop=2\n"

    def parse(path):
        if b"/" not in path.read_bytes() and b"\\" not in path.read_bytes():  # stay in the folder
            read_data_set(path, net, 0.1)

    return "input.data", parse, [seed, seed.encode("utf-16")]


def labels():
    seeds = "0 0.5 0.25 .1 1e-1 # c\r\n1,0.5,0.5,1,1\n", "1;0,5;0,5;0,1;0,1"
    return "input.txt", lambda path: read_boxes(path, 2), [*seeds, seeds[0].encode("utf-16")]


def names():
    seed = "cat # a remark\r\n# a title\n\n狗和自行车\n"
    return (
        "input.names",
        lambda path: read_names(path, 2),
        [seed.encode(one) for one in ("utf-8", "utf-16", "gbk")],
    )


def kernel():
    seeds = [
        "1/16 2 -3e1 # c\n4 5 6\n",
        '"1,5";2\r\n3;4',
        "[[1, 2],\n [3, 4]]",
        "[1 2; 3 4]",
        "1\t2",
    ]
    return "input.txt", lambda path: find_kernels(str(path)), [*seeds, seeds[0].encode("utf-16")]


def load_and_run(path):
    network = convolt.load(path)
    shapes = [port.shape for port in network.inputs.values()]
    if all(
        one is not None and math.prod(size or 224 for size in one) < MAX_ELEMENTS for one in shapes
    ):
        inputs = made_up_inputs(network, [])
        if all(
            step.output is not None
            and None not in step.output
            and math.prod(step.output) < MAX_ELEMENTS > step.flops / 100
            and step.operation != "repeat"
            for step in network.explain(**inputs)
        ):
            network(**inputs)


def onnx():
    from onnx import numpy_helper
    from onnx.backend.test.case.node import collect_testcases

    seeds = []
    for case in collect_testcases():
        graph, (inputs, _) = case.model.graph, case.data_sets[0]
        if {node.op_type for node in graph.node} <= convolt.onnx.OPERATORS:
            # All inputs but the first become constants, whose values the fuzzer can change.
            for port, values in list(zip(graph.input, inputs, strict=False))[1:]:
                if isinstance(values, np.ndarray | np.generic):
                    graph.initializer.append(numpy_helper.from_array(np.asarray(values), port.name))
            seeds.append(case.model.SerializeToString())
    return "input.onnx", load_and_run, [seed for seed in seeds if len(seed) < 1500]


def saved(archive, pattern):
    return [path.read_bytes() for path in sorted(unpacked(archive, Path("saved")).glob(pattern))]


def frozen():
    return "input.pb", load_and_run, saved("tensorflow_1", "*.pb")


def meta():
    def parse(path):
        with tf.Graph().as_default():
            tf.train.import_meta_graph(path)

    return "input.meta", parse, saved("tensorflow_1", "[do]*s.meta")


def table():
    """Checksums are not compared, or no change would get past them."""

    class Any:
        def __eq__(self, other):
            return True

    sorted_tables.masked_checksum = checkpoints.masked_checksum = lambda _: Any()
    seeds = saved("tensorflow_1", "version_2/*.index") + saved("tensorflow_1", "version_1/model*")
    for shard in Path("saved/version_2").glob("*.data*"):
        written(shard.name, shard.read_bytes())

    def parse(path):
        for prefix in "model", path.name:  # as an index, and as version 1
            try:
                for entry in checkpoints.read_entries(prefix).values():
                    if math.prod(entry.shape) < MAX_ELEMENTS:
                        entry.read()
            except (ValueError, OSError) as error:
                if not is_clear(error, "model"):
                    raise

    return "model.index", parse, seeds


def paddle():
    written("input.pdiparams", *saved("paddle_2", "net.pdiparams"))
    seeds = saved("paddle_1", "separate/__model__") + saved("paddle_2", "net.pdmodel")
    return "input.pdmodel", load_and_run, seeds


def pickle():
    return "input.pdparams", convolt.paddle.load, saved("paddle_2", "*.pdparams")


def checkpoint():
    net, trainer = classifier(), Trainer(lambda layers, x: layers.dense(x, 2), (3,), Adam(0.1))
    trainer.save("seed"), folder.save(Path(), net, [1.0], Record(cfg_facts(net), {}))

    def parse(path):
        if b"layers/" in path.read_bytes():
            with error_context(str(path)):
                arrays = read_checkpoint(path)
                if record := Record.of(arrays):
                    cfg_changes(record, net)
                folder.restore(net, arrays)
            net.train_batch(np.ones((1, *net.shape)), np.eye(1, 2))
        else:
            trainer.restore(path)
            trainer.fit(np.ones((2, 3)), [0, 1], steps=trainer.steps + 1)

    return (
        "input.safetensors",
        parse,
        [Path(name).read_bytes() for name in ("seed", folder.CHECKPOINT)],
    )


def is_clear(error, name):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = f"{os.sep}convolt{os.sep}" in frame.filename and frame.line.startswith("raise")
    if isinstance(error, OSError):  # the system's own words, about a file that the input names
        return bool(error.filename)
    return (
        is_ours
        and isinstance(error, ValueError)
        and any(
            one in str(error) for one in (name, "input.pdiparams", "a.list", "a.names", "net.cfg")
        )
    )


def main(target, place, *options):
    (Path(place) / "corpus").mkdir(parents=True, exist_ok=True)
    os.chdir(place)
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    convolt.set_num_threads(1)
    # Atheris's import hook does not see an editable install.
    for function in gc.get_objects():
        if type(function) is FunctionType and str(function.__module__).startswith("convolt"):
            atheris.instrument_func(function)
    warnings.simplefilter("ignore")
    name, parse, seeds = globals()[target]()
    for number, seed in enumerate(seeds):
        written(f"corpus/seed{number}", seed)

    def test(given):
        try:
            parse(written(name, given))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = [
                one for one in frames if "convolt" in Path(one.filename).parts or one is frames[0]
            ][-1]
            kept = Path(
                f"finding-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            )
            if not (is_clear(error, name) or kept.exists()):
                kept.write_bytes(given)
                print(f"FINDING {kept}: {error!s:.300}", file=sys.stderr, flush=True)

    atheris.Setup([sys.argv[0], "corpus", "-timeout=10", "-rss_limit_mb=3000", *options], test)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
