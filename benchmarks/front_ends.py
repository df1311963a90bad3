"""Time a training step of a classic MNIST network in a front end and in its original.

    python benchmarks/front_ends.py tensorflow|paddle PYTHON

PYTHON is that of an environment with the original. One program runs on both, from the same
weights, and their first losses must agree.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

BATCH = 64
Step = Callable[[], Any]

random = np.random.RandomState(0)
IMAGES, LABELS = random.rand(BATCH, 784).astype(np.float32), random.randint(10, size=BATCH)


def weight(*shape: int) -> Any:
    return (random.randn(*shape) * 0.03).astype(np.float32)


def tensorflow_step(tf: Any, threads: int) -> Step:
    """Two 5x5 layers of 32 and 64 filters with pooling, 1024 units, dropout and Adam."""
    tf.disable_v2_behavior()
    x, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int64, [None])
    keep = tf.placeholder(tf.float32)
    y = tf.reshape(x, [-1, 28, 28, 1])
    for channels, filters in ((1, 32), (32, 64)):
        y = tf.nn.conv2d(y, tf.Variable(weight(5, 5, channels, filters)), [1, 1, 1, 1], "SAME")
        y = tf.nn.relu(y + tf.Variable(weight(filters)))
        y = tf.nn.max_pool(y, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    y = tf.matmul(tf.reshape(y, [-1, 3136]), tf.Variable(weight(3136, 1024)))
    y = tf.nn.dropout(tf.nn.relu(y + tf.Variable(weight(1024))), keep)
    y = tf.matmul(y, tf.Variable(weight(1024, 10))) + tf.Variable(weight(10))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, y)
    train = tf.train.AdamOptimizer(1e-4).minimize(loss)
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    session.run(tf.global_variables_initializer())
    shares = iter([1.0] * 3)  # the steps that are compared drop nothing
    feeds = {x: IMAGES, labels: LABELS}
    return lambda: session.run([train, loss], feeds | {keep: next(shares, 0.5)})[1]


def paddle_step(paddle: Any, threads: int) -> Step:
    """The network of examples/paddle_digits.py, in layers that serve both of Paddle 3's modes."""
    nn, static, is_eager = paddle.nn, paddle.static, "EAGER" in os.environ
    paddle.disable_static() if is_eager else paddle.enable_static()
    if paddle.__name__ == "paddle":
        paddle.base.core.set_num_threads(threads)

    def fixed(*shape: int) -> Any:
        return paddle.ParamAttr(initializer=nn.initializer.Assign(weight(*shape)))

    network = nn.Sequential(
        *(nn.Conv2D(1, 20, 5, weight_attr=fixed(20, 1, 5, 5)), nn.ReLU(), nn.MaxPool2D(2)),
        nn.BatchNorm2D(20),
        *(nn.Conv2D(20, 50, 5, weight_attr=fixed(50, 20, 5, 5)), nn.ReLU(), nn.MaxPool2D(2)),
        *(nn.Flatten(), nn.Linear(800, 10, fixed(800, 10))),
    )
    optimizer = paddle.optimizer.Adam(1e-3, parameters=network.parameters())
    feed = {"x": IMAGES.reshape(BATCH, 1, 28, 28), "labels": LABELS[:, None]}

    def eager_step() -> Any:
        x, labels = map(paddle.to_tensor, feed.values())
        loss = nn.functional.cross_entropy(network(x), labels)
        loss.backward(), optimizer.step(), optimizer.clear_grad()
        return loss

    if is_eager:
        return eager_step
    x, labels = static.data("x", [None, 1, 28, 28]), static.data("labels", [None, 1], "int64")
    optimizer.minimize(loss := nn.functional.cross_entropy(network(x), labels))
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    return lambda: executor.run(feed=feed, fetch_list=[loss])[0]


PROGRAMS = {"tensorflow": tensorflow_step, "paddle": paddle_step}
# Each module with the settings to try it in. Ratios are to the first.
RUNS: dict[str, list[tuple[str, dict[str, str]]]] = {
    "tensorflow": [
        ("convolt.tf1", {}),
        *(("tensorflow.compat.v1", {"TF_ENABLE_ONEDNN_OPTS": switch}) for switch in "01"),
    ],
    "paddle": [
        *(("convolt.paddle", mode) for mode in ({}, {"EAGER": "1"})),
        *(
            ("paddle", mode | {"FLAGS_use_onednn": switch})
            for mode in ({}, {"FLAGS_enable_pir_api": "0"}, {"EAGER": "1"})
            for switch in "01"
        ),
    ],
}


def measure(args: argparse.Namespace) -> None:
    step = PROGRAMS[args.framework](importlib.import_module(args.module), args.threads)
    losses, times = [float(step()) for _ in range(3)], []
    while sum(times) < args.seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(json.dumps([statistics.median(times), losses]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=PROGRAMS)
    parser.add_argument("python")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--module", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.module:
        return measure(args)

    threads = dict.fromkeys(["CONVOLT_NUM_THREADS", "OMP_NUM_THREADS"], str(args.threads))
    runs, wanted = RUNS[args.framework], None
    times = [math.inf] * len(runs)
    for at, (module, setting) in list(enumerate(runs)) * args.rounds:
        python = sys.executable if module.startswith("convolt") else args.python
        command, environment = (
            [python, *sys.argv, "--module", module],
            os.environ | threads | setting,
        )
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            print(module, setting, "fails:", done.stderr.strip().splitlines()[-1], file=sys.stderr)
            continue
        seconds, losses = json.loads(done.stdout.splitlines()[-1])
        np.testing.assert_allclose(losses, wanted := wanted or losses, 1e-3, err_msg=module)
        times[at] = min(times[at], seconds)
    for (module, setting), seconds in zip(runs, times, strict=True):
        print(f"{seconds * 1e3:7.2f} ms {seconds / times[0]:5.2f} {module}", setting or "")
    return None


if __name__ == "__main__":
    main()
