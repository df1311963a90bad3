"""The chart of a run's loss."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from convolt.errors import needs_extra
from convolt.io.files import atomic_write


def write_chart(path: Path, losses: Sequence[float]) -> None:
    with needs_extra("plot"):
        from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, steps = figure.subplots(), np.arange(1, len(losses) + 1)
    span = max(len(losses) // 50, 1)
    axes.plot(steps, losses, color="0.8", linewidth=0.6, label="each step")
    means = np.convolve(losses, np.full(span, 1 / span), "valid")
    axes.plot(steps[span - 1 :], means, label=f"mean of {span}")
    axes.set(xlabel="step", ylabel="loss", yscale="log" if min(losses) > 0 else "linear")
    axes.legend()
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
