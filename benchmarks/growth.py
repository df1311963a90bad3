"""How the time to build and compile a graph grows with its size, and what a loop of runs costs.

Each figure is processor time. With ten times the size, ten times the time is linear growth.
"""

import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import convolt
import convolt.tf1 as tf
from convolt.paddle import fluid

IMAGE = np.ones((2, 4, 8, 8), np.float32)
Case = Callable[[int], Iterator[str]]
"""Does its work at a given size, and yields the name of each phase as it ends."""


def tf1_layers(count: int):
    y = x = tf.placeholder(tf.float32, [None, 4, 8, 8])
    for _ in range(count):
        y = y + tf.layers.conv2d(y, 8, 3, padding="same", activation=tf.nn.relu) * 0.1
    return x, y


def tf1_deep(layers: int) -> Iterator[str]:
    with tf.Graph().as_default(), tf.Session() as session:
        x, y = tf1_layers(layers)
        yield "build"
        step = tf.train.AdamOptimizer().minimize(tf.reduce_mean(y))
        yield "minimize"
        session.run(tf.global_variables_initializer())
        yield "initialize"
        session.run(step, {x: IMAGE})
        yield "first step"


def tf1_wide(branches: int) -> Iterator[str]:
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 4, 8, 8])
        y = tf.concat([tf.tanh(x + number) for number in range(branches)], 3)
        yield "build"
        gradient = tf.gradients(y * y, x)
        yield "gradients"
        session.run(gradient, {x: IMAGE})
        yield "first run"


def paddle_deep(layers: int) -> Iterator[str]:
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        y = fluid.data("x", [None, 4, 8, 8])
        for _ in range(layers):
            y = y + fluid.layers.batch_norm(fluid.layers.conv2d(y, 4, 3, padding=1), act="relu")
        yield "build"
        fluid.optimizer.Adam(1e-3).minimize(fluid.layers.mean(y))
        yield "minimize"
        executor = fluid.Executor()
        executor.run(fluid.default_startup_program())
        executor.run(feed={"x": IMAGE})
        yield "first step"


def onnx_wide(branches: int) -> Iterator[str]:
    """Each branch is read twice, so all of them are alive at once."""
    names = [f"branch{number}" for number in range(branches)]
    nodes = [
        helper.make_node("Elu", ["x"], [name], alpha=1.0 + at) for at, name in enumerate(names)
    ]
    nodes.append(helper.make_node("Concat", names, ["y"], axis=1))
    nodes.append(helper.make_node("Concat", names[::-1], ["z"], axis=3))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, 4, 8, 8])
    outputs = list(map(helper.make_empty_tensor_value_info, "yz"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.onnx")
        onnx.save(helper.make_model(helper.make_graph(nodes, "wide", [x], outputs)), path)
        yield ""
        network = convolt.load(path)
    yield "load"
    network(IMAGE)
    yield "first call"


CASES: dict[str, tuple[Case, int]] = {
    "TensorFlow 1, layers": (tf1_deep, 20),
    "TensorFlow 1, parts of a concat": (tf1_wide, 200),
    "Paddle, layers": (paddle_deep, 10),
    "ONNX, parts of a Concat": (onnx_wide, 800),
}


def phase_seconds(case: Case, size: int) -> dict[str, float]:
    gc.collect()
    seconds, start = {}, time.process_time()
    for phase in case(size):
        seconds[phase] = time.process_time() - start
        start = time.process_time()
    return seconds


def sizes() -> None:
    print("| Graph | Size | Phase | Seconds | At ten times the size | Ratio |")
    print("|---|--:|---|--:|--:|--:|")
    for name, (case, size) in CASES.items():
        phase_seconds(case, 2)  # for the imports
        small, large = phase_seconds(case, size), phase_seconds(case, 10 * size)
        for phase in filter(None, small):
            figures = f"{small[phase]:.3f} | {large[phase]:.2f} | {large[phase] / small[phase]:.1f}"
            print(f"| {name} | {size} | {phase} | {figures} |")


def loops() -> None:
    print("\n| Distinct runs in a loop | Microseconds per run |\n|--:|--:|")
    for count in (32, 33, 300, 1000):
        with tf.Graph().as_default(), tf.Session() as session:
            x, y = tf1_layers(3)
            fetches = [y + number for number in range(count)]
            session.run(tf.global_variables_initializer())
            for _ in range(2):  # the first round compiles
                start = time.process_time()
                for fetch in fetches:
                    session.run(fetch, {x: IMAGE})
            print(f"| {count} | {(time.process_time() - start) / count * 1e6:.0f} |")


if __name__ == "__main__":
    convolt.set_num_threads(1)  # a spinning worker would count as processor time
    sizes()
    loops()
