"""Draws the charts of docs/reference/performance.md."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import scale_out
from rivals import Result

OWN, OTHER, LIMIT = "#1f6fb2", "#9aa3ab", "#c8553d"

# Text stays text, and the same figures give the same file.
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "crowfly", "font.size": 9})
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})


def save(figure: Figure, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def draw_scale_out(figures: scale_out.Figures, folder: Path) -> None:
    clusters = [cluster for cluster in dict.fromkeys(key[0] for key in figures) if cluster.redundancy == "none"]
    counts = [cluster.targets for cluster in clusters]
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, (work, rate) in zip(figure.subplots(1, 2), scale_out.MEGABYTES_A_SECOND.items(), strict=True):
        axes.plot(counts, [cluster.ideal(work) for cluster in clusters], "--", color=LIMIT, label="linear")
        for shape, marker in zip(scale_out.SHAPES, "ox", strict=True):
            axes.plot(counts, [figures[cluster, work, shape] for cluster in clusters], marker, color=OWN, label=shape)
        axes.set(title=f"{work.title()}s, each target held to {rate} MB/s", xlabel="targets", ylabel="MB/s")
        axes.set(xticks=counts, ylim=(0, None))
        axes.legend(frameon=False)
    save(figure, folder / "scale-out.svg")


def draw_rivals(results: Sequence[Result], folder: Path) -> None:
    rows = (len(results) + 2) // 3
    figure = Figure(figsize=(11, 1.9 * rows), layout="constrained")
    for number, result in enumerate(results, start=1):
        bars = dict(result.medians)
        colours = [OWN if name == "Crowfly" else OTHER for name in bars]
        if result.row.limit and result.limit:
            bars[result.row.limit.__name__] = result.limit
            colours.append(LIMIT)
        axes = figure.add_subplot(rows, 3, number)
        drawn = axes.barh(list(bars), list(bars.values()), color=colours)
        axes.bar_label(drawn, [f"{value:,.0f}" for value in bars.values()], padding=3)
        axes.set(xticks=[], xlim=(0, 1.25 * max(bars.values())))
        axes.set_title(f"{result.row.title} ({result.row.unit})", fontsize=9)
        axes.invert_yaxis()
    save(figure, folder / "peers.svg")
