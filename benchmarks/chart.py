"""Draw the README's chart from the tables of the manual, so that the two always agree."""

import re
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from compare import MAX_RATIO

DOCS = Path(__file__).parents[1] / "docs"
# Each row's name, its page, and the start of its table's first line.
ROWS = {
    "Single layers\nbeside the fastest of six": ("performance.md", "| Family |"),
    "Filters\nbeside SciPy and OpenCV": ("performance.md", "| Filter |"),
    "ONNX networks\nbeside the fastest of four": ("performance.md", "| Network | Image side |"),
    "Quantized networks\nbeside ONNX Runtime and OpenVINO": ("integers.md", "| QDQ model |"),
    "A layer's training step\nbeside PyTorch": ("performance.md", "| Forward and both"),
}


def ratios(page: str, heading: str) -> list[float]:
    """The bold figures of a table."""
    table = (DOCS / page).read_text("utf-8").split(heading)[1].split("\n\n")[0]
    return [min(float(one), MAX_RATIO) for one in re.findall(r"\*\*([\d.]+)\*\*", table)]


def main() -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    for row, source in enumerate(ROWS.values()):
        found = ratios(*source)
        colors = ["#2a78b5" if one >= 1 else "#d1603d" for one in found]
        axes.scatter(found, [row] * len(found), c=colors, alpha=0.6, linewidths=0)
        mean = geometric_mean(found)
        axes.scatter(mean, row, c="black", marker="|", s=200)
        axes.text(mean, row - 0.25, f"{mean:.2f}", ha="center", fontsize=9, weight="bold")
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_yticks(range(len(ROWS)), list(ROWS), fontsize=9)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, MAX_RATIO], ["0.5", "1", "2", f"{MAX_RATIO:g} or more"])
    axes.minorticks_off()
    axes.set(xlim=(0.45, 1.15 * MAX_RATIO), ylim=(len(ROWS) - 0.6, -0.7))
    axes.set_xlabel("Speed over the fastest peer's: each case, and the mean", fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "overview.png", dpi=100)


if __name__ == "__main__":
    main()
