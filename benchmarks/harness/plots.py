"""Learning curves of stored runs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from benchmarks.harness.protocol import BATCH, Outcome
from benchmarks.harness.store import Runs

PANELS_ACROSS = 3
CURVE_POINTS = 10


def learning_curve(outcomes: Sequence[Outcome]) -> tuple[list[float], list[float]]:
    """Labels held, and error in percent, over successive stretches of the stream; means over the seeds."""
    mistakes = np.mean([outcome.mistakes for outcome in outcomes], axis=0)
    requests = np.mean([outcome.requests for outcome in outcomes], axis=0)
    asked_before = requests.cumsum() - requests
    # No model has a label during the first batch, and the last may be short.
    stretches = np.array_split(np.arange(1, len(mistakes) - 1), CURVE_POINTS)
    return [asked_before[s].mean() for s in stretches], [100 * mistakes[s].mean() / BATCH for s in stretches]


def plot_learning_curves(runs: Runs, streams: Sequence[str], path: Path) -> None:
    across = min(PANELS_ACROSS, len(streams))
    down = math.ceil(len(streams) / across)
    figure = Figure(figsize=(4 * across, 2.8 * down + 0.6), layout="constrained")
    lines = {}
    for position, stream in enumerate(streams, start=1):
        axes = figure.add_subplot(down, across, position, title=stream, xlabel="labels", ylabel="error, %")
        for index, (model, by_stream) in enumerate(runs.items()):
            style = {"color": "black", "lw": 2.2, "zorder": 3} if model == "labelsieve" else {"color": f"C{index}"}
            if stream in by_stream:
                (lines[model],) = axes.plot(*learning_curve(by_stream[stream]), **{"lw": 1.1} | style)
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.5)))
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2 * across, frameon=False)
    save_figure(figure, path)


def plot_error_by_labels(errors: Mapping[str, Mapping[int, Mapping[str, Sequence[float]]]], path: Path) -> None:
    """`errors` are by set, number of labels and model; one for each seed."""
    figure = Figure(figsize=(4 * len(errors), 3.4), layout="constrained")
    for position, (name, by_size) in enumerate(errors.items(), start=1):
        axes = figure.add_subplot(1, len(errors), position, title=name, xlabel="labels", ylabel="error, %")
        for model in by_size[max(by_size)]:
            sizes = [size for size in sorted(by_size) if model in by_size[size]]
            style = {"color": "black", "lw": 2.2, "zorder": 3} if model == "labelsieve" else {"lw": 1.1}
            axes.plot(sizes, [np.mean(by_size[size][model]) for size in sizes], label=model, marker=".", **style)
        axes.set_xscale("symlog", linthresh=10, linscale=0.5)
        axes.set_yscale("log")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2.5, 0.5)))
        axes.legend(frameon=False)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80, pil_kwargs={"optimize": True})
