"""How good the quiz estimates are: python -m benchmarks.service.quizzes.risk --data DIR

Every run is a default replay. Its figures are compared with the truth, and with a uniform quiz of as many labels,
whose squared error and Wilson width are calculated exactly.
"""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean, median, stdev

import numpy as np
import torch
from scipy.stats import binom

from benchmarks.harness.store import RESULTS
from benchmarks.harness.tables import markdown
from benchmarks.service.quizzes.conditions import CONDITIONS, Run, measure
from labelsieve.learners.risk.quiz_estimators import proportion
from labelsieve.ops.logs import configure_logging

FIGURES = {
    "risk": "served",
    "current_risk": "current",
    "cross_entropy": "cross-entropy",
    "regret": "regret",
    "recent_regret": "recent regret",
    "rare_precision": "the rarest class's precision",
    "rare_recall": "its recall",
}


@cache
def _wilson_widths(count: int) -> list[float]:
    nothing = np.empty(0)
    intervals = (proportion(np.ones(k), np.ones(count - k), nothing, nothing) for k in range(count + 1))
    return [interval.high - interval.low for interval in intervals]


def _against_uniform(runs: Sequence[Run]) -> tuple[float, float]:
    """A uniform quiz's squared error and its interval's width, as means over the runs."""
    squared, widths = [], []
    for run in runs:
        count, error = run["requests"]["quiz"], run["error"]
        squared.append(error * (1 - error) / count * (1 - count / run["events"]))
        widths.append(binom.pmf(range(count + 1), count, error) @ _wilson_widths(count))
    return fmean(squared), fmean(widths)


def _quality(runs: Sequence[Run], figure: str) -> dict[str, float]:
    """Regret is taken per event. A run that gives no figure counts as not holding the truth."""
    judged = [run for run in runs if figure in run["truth"]]
    given = [
        (run[figure], run["truth"][figure], run["events"] if figure == "regret" else 1) for run in judged if run[figure]
    ]
    if len(given) < 2:
        return {}
    misses = [(said["estimate"] - truth) / unit for said, truth, unit in given]
    return {
        "runs": len(judged),
        "held": sum(said["low"] - 1e-9 <= truth <= said["high"] + 1e-9 for said, truth, _ in given) / len(judged),
        "bias": fmean(misses),
        "noise": stdev(misses) / math.sqrt(len(misses)),
        "squared": fmean(miss**2 for miss in misses),
        "miss": median(abs(said["estimate"] / truth - 1) if truth else math.inf for said, truth, _ in given),
        "width": fmean((said["high"] - said["low"]) / unit for said, _, unit in given),
    }


def _cells(quality: dict[str, float]) -> list[str]:
    bias = f"{100 * quality['bias']:+.2f} ± {100 * quality['noise']:.2f}"
    return [f"{quality['runs']}", f"{quality['held']:.1%}", bias, f"{100 * quality['width']:.1f}"]


def served_table(groups: dict[str, list[Run]]) -> str:
    rows = []
    for name, runs in groups.items():
        by_stream = _by_stream(runs).values()
        if "balanced_error" not in runs[0]:
            rows.append([name, "", "", *_cells(_quality(runs, "risk")), "", ""])
            continue
        ratio = geometric_mean(_quality(each, "risk")["squared"] / _against_uniform(each)[0] for each in by_stream)
        facts = f"{fmean(run['error'] for run in runs):.2%}", f"{fmean(run['requests']['quiz'] for run in runs):.0f}"
        rows.append(
            [name, *facts, *_cells(_quality(runs, "risk")), f"{100 * _against_uniform(runs)[1]:.1f}", f"{ratio:.2f}"]
        )
    header = ["", "True error", "Quizzes", "Runs", "Held", "Bias ± s.e.", "Width", "Wilson", "Squared error / uniform"]
    return markdown(header, rows)


def other_table(groups: dict[str, list[Run]]) -> str:
    rows = [
        [title, name, *_cells(quality), f"{quality['miss']:.0%}"]
        for figure, title in list(FIGURES.items())[1:]
        for name, runs in groups.items()
        if (quality := _quality(runs, figure))
    ]
    return markdown(["Figure", "Condition", "Runs", "Held", "Bias ± s.e.", "Width", "Median miss"], rows)


def _by_stream(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run["stream"]].append(run)
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--runs", type=int, default=200, help="at least this many for each condition")
    parser.add_argument("--results", type=Path, default=RESULTS / "risk", help="runs found here are not repeated")
    options = parser.parse_args()
    torch.set_num_threads(1)
    configure_logging("warning")
    groups: dict[str, list[Run]] = defaultdict(list)
    for title in options.conditions:
        condition = CONDITIONS[title]
        for seed in range(math.ceil(options.runs / len(condition.streams))):
            for name in condition.streams:
                path = options.results / title / f"{name}.{seed}.json"
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(json.dumps(measure(options.data, name, seed, condition)))
                groups[title].append(json.loads(path.read_text()))
    print("Bias and widths are in points (hundredths).", served_table(groups), sep="\n\n")
    if "default" in groups:
        print("", *(table(_by_stream(groups["default"])) for table in (served_table, other_table)), sep="\n\n")
    print("", other_table(groups), sep="\n")


if __name__ == "__main__":
    main()
