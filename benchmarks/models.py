"""Time your own ONNX files beside ONNX Runtime, on an input that changes from call to call.

A detector then finds another number of boxes each time. A model takes one input of a fixed shape.
"""

import argparse
import itertools
import os
from pathlib import Path

import numpy as np

from processes import in_new_process

INPUTS = 12


def seconds(runtime: str, path: Path, args: argparse.Namespace) -> float:
    import onnxruntime

    import convolt.onnxruntime
    from convolt.cli.bench import median_seconds

    module = convolt.onnxruntime if runtime == "convolt" else onnxruntime
    module.disable_telemetry_events()
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = args.threads, 4
    session = module.InferenceSession(path, options)
    (port,), generator = session.get_inputs(), np.random.default_rng(0)
    scales = np.linspace(0.5, 1, INPUTS, dtype=np.float32)
    feeds = itertools.cycle(
        [{port.name: generator.random(port.shape, np.float32) * one} for one in scales]
    )
    return median_seconds(lambda: session.run(None, next(feeds)), args.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6, help="per runtime and round")
    args = parser.parse_args()

    print("| Model | convolt ms | ONNX Runtime ms | Ratio |\n|---|--:|--:|--:|")
    for path in args.models:
        rounds = [
            [in_new_process(seconds, runtime, path, args) for runtime in ("convolt", "onnxruntime")]
            for _ in range(args.rounds)
        ]
        ours, peer = np.min(rounds, 0)
        print(f"| {path.stem} | {ours * 1e3:.1f} | {peer * 1e3:.1f} | **{peer / ours:.2f}** |")


if __name__ == "__main__":
    main()
