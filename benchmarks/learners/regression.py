"""Regression against river's regressors and a refitted random forest.

python -m benchmarks.learners.regression --data DIR [--streams NAME ...] [--seeds 0 1 2] [--models NAME ...]
"""

import argparse
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np
from river import feature_extraction, forest, linear_model, neighbors, rules, tree
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import Stream, load_stream, prepared_features
from benchmarks.harness.peers import REFIT_GROWTH
from benchmarks.harness.protocol import BATCH, Conditions, SmallestMargins
from benchmarks.harness.replays import replay_decisions
from benchmarks.harness.tables import table
from labelsieve.learners.interface import Floats


class Result(NamedTuple):
    error: float
    """The root mean squared error after the first batch, over the standard deviation of the target."""
    labels: int
    cpu_seconds: float
    coverage: float | None = None


class Peer(Protocol):
    def learn(self, x: Floats, targets: Floats) -> None: ...

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Predictions, and how doubtful each is. Equal doubts make the picks random."""


class RiverRegressor:
    def __init__(self, model: Any) -> None:
        self._model = model

    def learn(self, x: Floats, targets: Floats) -> None:
        for row, target in zip(x.tolist(), targets.tolist(), strict=True):
            self._model.learn_one(self._named(row), target)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        return np.array([self._model.predict_one(self._named(row)) for row in x.tolist()]), np.zeros(len(x))

    @staticmethod
    def _named(row: list[float]) -> dict[str, float]:
        return {f"x{index}": value for index, value in enumerate(row)}


class RefittedForest:
    """With `asks`, it picks the events on which its trees disagree most."""

    def __init__(self, seed: int, asks: bool) -> None:
        self._forest = RandomForestRegressor(max_features=0.6, random_state=seed)
        self._asks = asks
        self._x: list[Floats] = []
        self._targets: list[float] = []
        self._fitted_count = 0

    def learn(self, x: Floats, targets: Floats) -> None:
        self._x.append(x)
        self._targets += targets.tolist()
        if len(self._targets) >= REFIT_GROWTH * self._fitted_count:
            self._forest.fit(np.vstack(self._x), self._targets)
            self._fitted_count = len(self._targets)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        rows = x.astype(np.float32)
        by_tree = np.array([each.predict(rows, check_input=False) for each in self._forest.estimators_])
        return by_tree.mean(axis=0), by_tree.std(axis=0) * self._asks


def _neighbours(count: int) -> Any:
    return neighbors.KNNRegressor(count, neighbors.LazySearch(window_size=5000), "weighted_mean")


# The trees split sooner than by river's defaults, which expect far more labels.
RIVER: dict[str, Callable[[int], Any]] = {
    "amf": lambda seed: forest.AMFRegressor(50, seed=seed),
    "arf": lambda seed: forest.ARFRegressor(grace_period=20, delta=0.1, max_features=0.6, seed=seed),
    "oxt": lambda seed: forest.OXTRegressor(seed=seed),
    "hoeffding-tree": lambda _: tree.HoeffdingTreeRegressor(grace_period=50, delta=0.05),
    "amrules": lambda _: rules.AMRules(n_min=50, delta=0.05),
    "knn-5": lambda _: _neighbours(5),
    "knn-8": lambda _: _neighbours(8),
    "bayesian-linear": lambda _: linear_model.BayesianLinearRegression(),
    "bayesian-quadratic": lambda _: (
        feature_extraction.PolynomialExtender(include_bias=True) | linear_model.BayesianLinearRegression(alpha=30)
    ),
}


def run_peer(make_peer: Callable[[int], Peer], stream: Stream, conditions: Conditions) -> Result:
    """The peer gets standardised features and a standardised target."""
    started, features, truth = time.process_time(), prepared_features(stream), _standardised(stream, stream.labels)
    peer, rule = make_peer(stream.seed), SmallestMargins(conditions, stream.seed)
    predictions, requested = np.zeros(len(truth)), np.zeros(len(truth), dtype=bool)
    for start in range(0, len(truth), BATCH):
        batch = slice(start, start + BATCH)
        doubts = np.zeros(len(truth[batch]))
        if start:
            predictions[batch], doubts = peer.predict(features[batch])
        rows = start + rule.choose(-doubts)
        requested[rows] = True
        if len(rows):
            peer.learn(features[rows], truth[rows])
    return _judged(stream, conditions, predictions[BATCH:], requested, time.process_time() - started)


def run_labelsieve(settings: Mapping[str, str], stream: Stream, conditions: Conditions) -> Result:
    """Through `labelsieve replay --task regression` on the raw file. The interpreter's start-up is not timed."""
    lines, seconds = replay_decisions(stream, conditions, ("--task", "regression"), settings, in_process=True)
    mean, low, high = (np.array([line[key] for line in lines[BATCH:]], float) for key in ("prediction", "low", "high"))
    truth, requested = np.array(stream.labels[BATCH:], float), np.array([bool(line["request"]) for line in lines])
    result = _judged(stream, conditions, _standardised(stream, mean), requested, seconds)
    return result._replace(coverage=float(np.mean((low <= truth) & (truth <= high))))


def _standardised(stream: Stream, values: Any) -> Floats:
    truth = np.array(stream.labels, float)
    return (np.array(values, float) - truth.mean()) / truth.std()


def _judged(stream: Stream, conditions: Conditions, predictions: Floats, requested: Any, seconds: float) -> Result:
    if requested.sum() > conditions.ceiling(len(requested)):
        raise ValueError(f"{requested.sum()} requests are over the ceiling")
    errors = predictions - _standardised(stream, stream.labels[BATCH:])
    return Result(float(np.sqrt(np.mean(errors**2))), int(requested.sum()), seconds)


Run = Callable[[Stream, Conditions], Result]
MODELS: dict[str, tuple[Run, int]] = {
    "labelsieve": (partial(run_labelsieve, {}), 1),
    "labelsieve-random": (partial(run_labelsieve, {"LABELSIEVE_MODEL__STRATEGY": "random"}), 1),
    "labelsieve-growing": (
        partial(run_labelsieve, {"LABELSIEVE_MODEL__REGRESSORS": '["rotated", "stepped", "growing"]'}),
        1,
    ),
    "forest": (partial(run_peer, partial(RefittedForest, asks=False)), 1),
    "forest-asking": (partial(run_peer, partial(RefittedForest, asks=True)), 1),
} | {
    f"river-{name}": (partial(run_peer, lambda seed, make=make: RiverRegressor(make(seed))), 5)
    for name, make in RIVER.items()
}
"""How each model is run, and how many times the budget it gets."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files, target last")
    parser.add_argument("--streams", nargs="+", default=["kin8nm", "california_housing"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--budget", type=float, default=3, help="labels per hundred events")
    arguments = parser.parse_args()
    for name in arguments.streams:
        streams, figures = [load_stream(arguments.data, name, seed) for seed in arguments.seeds], {}
        for model in arguments.models:
            run, multiple = MODELS[model]
            with threadpool_limits(1):
                results = [run(stream, Conditions(multiple * arguments.budget)) for stream in streams]
            columns = dict(zip(Result._fields, zip(*results, strict=True), strict=True))
            figures[model] = {field: fmean(values) for field, values in columns.items() if None not in values}
            for result, seed in zip(results, arguments.seeds, strict=True):
                figures[model][f"error {seed}"] = result.error
                figures[model] |= {} if result.coverage is None else {f"coverage {seed}": result.coverage}
        by_seed = [f"{field} {seed}" for field in ("error", "coverage") for seed in arguments.seeds]
        print(table(name, figures, [*Result._fields, *by_seed], ".4g"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
