"""Simulate a network on more threads than this machine has.

One thread runs and times the tasks that each thread count would get. Those times are then replayed
by the pool's own rule. Shared caches and memory bandwidth are not simulated.
"""

import argparse
import heapq
import tempfile
from collections import deque
from pathlib import Path

import numpy as np

import convolt
import networks
from convolt.backends.cpu.compiled_graph import TaskTimes
from convolt.cli.inputs import made_up_inputs
from convolt.runtime.network import Network
from processes import in_new_process

# Assumed: a cache line takes about this long to pass from one core to another.
HANDOVER_SECONDS = 1e-7


def replay(times: TaskTimes) -> float:
    """A thread takes its own range of tasks, and then steals from the far end of the next ones."""
    if times.threads == 1:
        return times.serial + sum(times.tasks)
    queues = [deque(part) for part in np.array_split(times.tasks, times.threads)]
    # The leader invites one helper after another, and then starts too.
    free = [((thread or times.threads) * HANDOVER_SECONDS, thread) for thread in range(len(queues))]
    heapq.heapify(free)
    for _ in times.tasks:
        now, thread = heapq.heappop(free)
        if queues[thread]:
            now += queues[thread].popleft()
        else:
            victim = next(queue for queue in queues[thread:] + queues[:thread] if queue)
            now += 3 * HANDOVER_SECONDS + victim.pop()
        heapq.heappush(free, (now, thread))
    return times.serial + max(free)[0] + times.threads * HANDOVER_SECONDS


def simulated_seconds(network: Network, threads: int, runs: int) -> float:
    """Each time is its least over the runs, since a disturbance would stall every thread."""
    feeds = network._feeds((), made_up_inputs(network, []))
    _, compiled, inputs = network._executor.prepare(network._fetches, feeds)
    total = 0.0
    for same in zip(*(compiled.time_tasks(inputs, threads) for _ in range(runs)), strict=True):
        serial, woken, tasks = zip(*same, strict=True)
        total += replay(TaskTimes(min(serial), woken[0], np.min(tasks, axis=0).tolist()))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["ResNet-50", "Detector"], help="or files")
    parser.add_argument("--threads", type=int, nargs="+", default=[8, 32, 64])
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    print("| Network | ms on 1 |", " | ".join(f"On {count}" for count in args.threads), "|")
    print("|---" + "|--:" * (1 + len(args.threads)) + "|")
    for model in args.models:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "net.onnx") if model in networks.NETWORKS else Path(model)
            if model in networks.NETWORKS:
                in_new_process(networks.export, model, path)
            network = convolt.load(path)
            alone, *shared = (simulated_seconds(network, n, args.runs) for n in [1, *args.threads])
        efficiencies = alone / (np.array(shared) * args.threads)
        cells = " | ".join(f"{efficiency:.0%}" for efficiency in efficiencies)
        print(f"| {Path(model).stem} | {alone * 1e3:.1f} | {cells} |")


if __name__ == "__main__":
    main()
