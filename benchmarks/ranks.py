"""Time a small VGG's training on several ranks beside one, each with one thread.

    mpiexec -n 2 python benchmarks/ranks.py

Every rank has as many images as the single one. A time is the lowest of the rounds' medians.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import convolt
from convolt.darknet import Network
from convolt.darknet.sharing import BatchShare
from convolt.train import SGD, Layers, Trainer, world
from convolt.train.ranks import Ranks

WIDTHS, SHAPE, CLASSES, IMAGES_PER_RANK = (64, 128, 256), (3, 32, 32), 10, 32
ROUNDS, STEPS = 5, 12
Step = Callable[[], Any]


def vgg(layers: Layers, x: Any) -> Any:
    for width in WIDTHS:
        for _ in range(2):
            x = layers.relu(layers.batch_norm(layers.conv(x, width, bias=False)))
        x = layers.max_pool(x)
    return layers.dense(x, CLASSES)


def examples(count: int) -> tuple[Any, Any]:
    return np.random.default_rng(0).random((count, *SHAPE), np.float32), np.arange(count) % CLASSES


def trainer_step(ranks: Ranks) -> tuple[Step, int]:
    """With the bytes that the ranks sum."""
    trainer = Trainer(vgg, SHAPE, SGD(0.001, momentum=0.9), parallel=ranks.size > 1)
    x, y = examples(IMAGES_PER_RANK * ranks.size)
    summed = (one for name, one in trainer.arrays().items() if name.startswith(("param", "stat")))
    return lambda: trainer.step(x, y), sum(one.nbytes for one in summed)


def darknet_step(ranks: Ranks) -> tuple[Step, int]:
    conv = "[conv] filters={} size=3 pad=1 batch_normalize=1 activation=relu "
    words = "[net] batch={} channels={} height={} width={} ".format(
        IMAGES_PER_RANK * ranks.size, *SHAPE
    )
    words += "".join(2 * conv.format(width) + "[max] stride=2 " for width in WIDTHS)
    words += f"[connected] output={CLASSES} activation=linear [softmax]"
    with tempfile.TemporaryDirectory() as folder:
        (cfg := Path(folder, "vgg.cfg")).write_text(words.replace(" ", "\n"))
        network = Network(cfg)
    share = BatchShare.of(network.batch, network.subdivisions, ranks)
    x, y = examples(IMAGES_PER_RANK)
    truth, sizes = (
        np.eye(CLASSES, dtype=np.float32)[y],
        (one.parameter_sizes for one in network.layers),
    )
    return lambda: network.train_share(x, truth, share), 4 * sum(sum(one.values()) for one in sizes)


def milliseconds(step: Step) -> float:
    """A fixed number of steps, since all ranks must take the same."""
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    ranks = world()
    convolt.set_num_threads(1)
    lines = [f"| Trained by | Summed MB | One rank, ms | {ranks.size} ranks, ms | Efficiency |"]
    lines.append("|---|--:|--:|--:|--:|")
    for name, make in (("`Trainer`", trainer_step), ("`convolt train`", darknet_step)):
        (alone, size), (shared, _) = make(Ranks()), make(ranks)
        rounds = [
            (ranks.on_rank_zero(lambda alone=alone: milliseconds(alone)), milliseconds(shared))
            for _ in range(ROUNDS)
        ]
        one, many = map(min, zip(*rounds, strict=True))
        lines.append(
            f"| {name} | {size / 1e6:.1f} | {one:.1f} | {many:.1f} | **{one / many:.0%}** |"
        )
    if ranks.rank == 0:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
