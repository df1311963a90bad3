"""Time a frozen TensorFlow graph beside its ONNX form, both through `convolt.load`.

    python benchmarks/frozen.py model.pb model.onnx

tf2onnx writes the second from the first. The two take turns, and their results must agree.
"""

import argparse
import statistics

import numpy as np

import convolt
from convolt.cli.bench import median_seconds

ROUNDS, SECONDS = 9, 0.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=2)
    networks = [convolt.load(path) for path in parser.parse_args().models]
    (port,) = networks[0].inputs.values()
    x = np.random.default_rng(0).random([size or 1 for size in port.shape or ()], np.float32)
    results = [network(x) for network in networks]
    np.testing.assert_allclose(*results, 0, 1e-4 * np.abs(results[1]).max())
    rounds = [
        [median_seconds(lambda network=network: network(x), SECONDS) for network in networks]
        for _ in range(ROUNDS)
    ]
    frozen, onnx = map(statistics.median, zip(*rounds, strict=True))
    print("| Frozen ms | ONNX ms | Ratio |\n|--:|--:|--:|")
    print(f"| {frozen * 1e3:.2f} | {onnx * 1e3:.2f} | **{onnx / frozen:.2f}** |")


if __name__ == "__main__":
    main()
