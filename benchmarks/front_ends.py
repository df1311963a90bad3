"""Time a training step of the classic MNIST network in a front end and in its original.

    python benchmarks/front_ends.py tensorflow PYTHON

PYTHON is that of an environment with the original. One program runs on both, from the same
weights, and their first losses must agree.
"""

import argparse
import importlib
import json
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


# The program, our module, the original's, and the settings of the original to try.
FRAMEWORKS: dict[str, Any] = {
    "tensorflow": (
        tensorflow_step,
        "convolt.tf1",
        "tensorflow.compat.v1",
        [{"TF_ENABLE_ONEDNN_OPTS": switch} for switch in "01"],
    ),
}


def measure(args: argparse.Namespace) -> None:
    step = FRAMEWORKS[args.framework][0](importlib.import_module(args.module), args.threads)
    losses, times = [float(step()) for _ in range(3)], []
    while sum(times) < args.seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(json.dumps([statistics.median(times), losses]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=FRAMEWORKS)
    parser.add_argument("python")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--module", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.module:
        return measure(args)

    _, ours, original, settings = FRAMEWORKS[args.framework]
    runs = [(sys.executable, ours, {}), *((args.python, original, one) for one in settings)]
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(args.rounds):
        losses = []
        for (python, module, setting), found in zip(runs, times, strict=True):
            command = [python, *sys.argv, "--module", module]
            done = subprocess.run(command, env=os.environ | setting, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            seconds, first = json.loads(done.stdout.splitlines()[-1])
            found.append(seconds)
            losses.append(first)
        np.testing.assert_allclose(losses, [losses[0]] * len(runs), 1e-3)
    for (_, module, setting), found in zip(runs, times, strict=True):
        print(
            f"{min(found) * 1e3:7.2f} ms {min(found) / min(times[0]):5.2f} {module}", setting or ""
        )
    return None


if __name__ == "__main__":
    main()
