"""How many labels it takes to tell labelsieve from the user's present model, against uniform quizzes."""

import argparse
import math
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import load_stream, prepared_features
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import events_of
from labelsieve.learners.risk.quiz_estimators import Z
from labelsieve.ops.logs import configure_logging
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings

_TAUGHT, _EVENTS = 300, 4000


def measure(data: Path, name: str, seed: int) -> dict[str, float]:
    """The present model is a forest that was fitted to 300 other rows. Uniform quizzes are paired too."""
    stream = load_stream(data, name, seed, _TAUGHT + _EVENTS)
    x, labels = prepared_features(stream), np.array(stream.labels, object)
    old = RandomForestClassifier(50, random_state=seed).fit(x[:_TAUGHT], labels[:_TAUGHT]).predict(x[_TAUGHT:])
    events = [event | {"old": said} for event, said in zip(events_of(stream)[_TAUGHT:], old, strict=True)]
    served, settings = [], Settings(budget="5%", quiz_share=0.4, seed=seed, baseline={"field": "old"})
    replay = Replay(settings)
    learner = replay.run([events], lambda _, scored: served.extend(scored.values)).learner
    ours, truth = np.array(served, object), labels[_TAUGHT:]
    differences = (1.0 * (old != truth) - (ours != truth))[[each is not None for each in served]]
    (estimate, low, high), risk = learner.figures.baseline.served_difference, learner.figures.baseline.risk
    now, current = (
        replay.learner.published_model().fitted.predict(events).values,
        learner.figures.baseline.current_difference,
    )
    return {
        "current held": current.low <= fmean(old != truth) - fmean(np.array(now, object) != truth) <= current.high,
        "disagree": fmean(old != ours),
        "uniform": differences.var() / learner.requests["quiz"],
        "squared": (estimate - differences.mean()) ** 2,
        "variance": ((high - low) / (2 * Z)) ** 2,
        "held": low <= differences.mean() <= high,
        "risk held": risk.low <= fmean(old != truth) <= risk.high,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    parser.add_argument("--streams", nargs="+", default=["adult", "magic", "pendigits", "spambase", "nursery"])
    parser.add_argument("--runs", type=int, default=100)
    options, rows = parser.parse_args(), []
    configure_logging("error")
    for name in options.streams:
        with threadpool_limits(1):
            runs = [measure(options.data, name, seed) for seed in range(math.ceil(options.runs / len(options.streams)))]
        mean = {key: fmean(run[key] for run in runs) for key in runs[0]}
        ratios = (f"{mean[key] / mean['uniform']:.2f}" for key in ("variance", "squared"))
        rows.append(
            [
                name,
                f"{mean['disagree']:.0%}",
                *ratios,
                *(f"{mean[key]:.0%}" for key in ("held", "current held", "risk held")),
            ]
        )
    header = [
        "Disagree",
        "Labels / uniform, by the interval",
        "by the squared error",
        "Held: served",
        "current",
        "its error",
    ]
    print(markdown(["", *header], rows))


if __name__ == "__main__":
    main()
