"""How good the quiz estimates are: python -m benchmarks.service.quizzes.risk --data DIR

Every run is a default replay. Its figures are compared with the truth, and with a uniform quiz of as many labels,
whose squared error and Wilson width are calculated exactly.
"""

import argparse
import json
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from statistics import fmean, geometric_mean, stdev
from typing import Any

import numpy as np
import torch
from scipy.stats import binom

from benchmarks.harness.datasets import DRIFTING, SHUFFLED_ROWS, TABULAR
from benchmarks.harness.store import RESULTS
from benchmarks.harness.tables import markdown
from labelsieve.learners.risk.quiz_estimators import proportion
from labelsieve.ops.logs import configure_logging
from labelsieve.service.replay.run import Replay
from labelsieve.service.replay.summary import as_json
from labelsieve.service.settings import Settings
from labelsieve.streams.files.read import read_rows

Run = dict[str, Any]
FIGURES = {"risk": "served", "current_risk": "current", "cross_entropy": "cross-entropy", "regret": "regret"}


@dataclass(frozen=True)
class Condition:
    streams: Sequence[str]
    rows: int = SHUFFLED_ROWS
    batch: int = 50
    delay: int = 0
    drifts: bool = False
    """Ordered streams run on a seeded stretch; in the others two classes swap meaning halfway."""


CONDITIONS = {
    "default": Condition(TABULAR),
    "late": Condition(TABULAR, rows=4000, delay=1000),
    "drift": Condition((*DRIFTING, "magic", "pendigits"), rows=4000, drifts=True),
    "20-quizzes": Condition(TABULAR, rows=3000),
    # The first batch has no model, and at 50 events that alone is 0.7% of this stream.
    "under-1%": Condition(("mushroom",), batch=20),
}


@cache
def _all_rows(data: Path, name: str) -> list[dict[str, Any]]:
    return list(chain.from_iterable(read_rows(data / f"{name}.csv.gz", "label")))


def _rows_of(data: Path, name: str, seed: int, condition: Condition) -> tuple[list[Run], list[Run]]:
    """The stream, and rows that it does not hold, on which the final model is judged."""
    rows, draw = [row.copy() for row in _all_rows(data, name)], random.Random(seed)
    if name in DRIFTING:
        start = draw.randrange(len(rows) - condition.rows)
        return rows[start : start + condition.rows], []
    draw.shuffle(rows)
    count = min(condition.rows, len(rows) * 9 // 10)
    if condition.drifts:
        one, other = draw.sample(sorted({row["label"] for row in rows}), 2)
        for row in rows[count // 2 :]:
            row["label"] = {one: other, other: one}.get(row["label"], row["label"])
    return rows[:count], rows[count : count + 4000]


def measure(data: Path, name: str, seed: int, condition: Condition) -> Run:
    stream, fresh = _rows_of(data, name, seed, condition)
    replay = Replay(Settings(budget="3%", seed=seed), condition.batch, condition.delay)
    run = as_json(replay.run([stream])) | {"stream": name, "seed": seed, "truth": {}}
    run["truth"]["risk"] = run["error"]
    if fresh and (fitted := replay.learner.published_model().fitted):
        served, labels = fitted.predict(fresh), [row["label"] for row in fresh]
        chances = np.pad(served.outputs, ((0, 0), (0, 1)))
        columns = [fitted.classes.index(label) if label in fitted.classes else -1 for label in labels]
        run["truth"]["current_risk"] = error = fmean(map(str.__ne__, served.values, labels, strict=True))
        run["truth"]["cross_entropy"] = -np.log(chances[np.arange(len(fresh)), columns].clip(min=1e-3)).mean()
        if not condition.drifts:
            run["truth"]["regret"] = (run["error"] - error) * run["events"]
    return run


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
        "held": sum(said["low"] <= truth <= said["high"] for said, truth, _ in given) / len(judged),
        "bias": fmean(misses),
        "noise": stdev(misses) / math.sqrt(len(misses)),
        "squared": fmean(miss**2 for miss in misses),
        "width": fmean((said["high"] - said["low"]) / unit for said, _, unit in given),
    }


def _cells(quality: dict[str, float]) -> list[str]:
    bias = f"{100 * quality['bias']:+.2f} ± {100 * quality['noise']:.2f}"
    return [f"{quality['runs']}", f"{quality['held']:.1%}", bias, f"{100 * quality['width']:.1f}"]


def served_table(groups: dict[str, list[Run]]) -> str:
    rows = []
    for name, runs in groups.items():
        by_stream = _by_stream(runs).values()
        ratio = geometric_mean(_quality(each, "risk")["squared"] / _against_uniform(each)[0] for each in by_stream)
        facts = f"{fmean(run['error'] for run in runs):.2%}", f"{fmean(run['requests']['quiz'] for run in runs):.0f}"
        rows.append(
            [name, *facts, *_cells(_quality(runs, "risk")), f"{100 * _against_uniform(runs)[1]:.1f}", f"{ratio:.2f}"]
        )
    header = ["", "True error", "Quizzes", "Runs", "Held", "Bias ± s.e.", "Width", "Wilson", "Squared error / uniform"]
    return markdown(header, rows)


def other_table(groups: dict[str, list[Run]]) -> str:
    rows = [
        [title, name, *_cells(quality)]
        for figure, title in list(FIGURES.items())[1:]
        for name, runs in groups.items()
        if (quality := _quality(runs, figure))
    ]
    return markdown(["Figure", "Condition", "Runs", "Held", "Bias ± s.e.", "Width"], rows)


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
        print("", served_table(_by_stream(groups["default"])), sep="\n")
    print("", other_table(groups), sep="\n")


if __name__ == "__main__":
    main()
