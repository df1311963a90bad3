"""The chart of a run's loss, and of a detector's scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from convolt.darknet.training.validation import Score
from convolt.errors import needs_extra
from convolt.io.files import atomic_write


def write_chart(path: Path, losses: Sequence[float], scores: Sequence[Score] = ()) -> None:
    with needs_extra("plot"):
        from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, steps = figure.subplots(), np.arange(1, len(losses) + 1)
    span = max(len(losses) // 50, 1)
    axes.plot(steps, losses, color="0.8", linewidth=0.6, label="each step")
    means = np.convolve(losses, np.full(span, 1 / span), "valid")
    axes.plot(steps[span - 1 :], means, label=f"mean of {span}")
    axes.set(xlabel="step", ylabel="loss", yscale="log" if min(losses) > 0 else "linear")
    if scores:
        right, (scored_steps, *figures) = axes.twinx(), zip(*scores, strict=True)
        for values, label, color in zip(figures, ("0.5", "0.5 to 0.95"), ("C1", "C2"), strict=True):
            right.plot(scored_steps, values, f"{color}.-", label=f"mAP at {label}")
        right.set(ylabel="mAP", ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
