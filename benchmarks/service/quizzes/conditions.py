"""The streams on which quiz estimates are judged, and one replay of each with its true figures."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks.harness.datasets import DRIFTING, SHUFFLED_ROWS, TABULAR
from labelsieve.service.replay.run import Replay
from labelsieve.service.replay.summary import as_json
from labelsieve.service.settings import Settings
from labelsieve.streams.files.read import read_rows

Run = Row = dict[str, Any]
_FRESH = 4000
NOISES = {
    "normal": lambda draw, count: draw.normal(size=count),
    "student-2": lambda draw, count: draw.standard_t(2, count),
    "student-3": lambda draw, count: draw.standard_t(3, count),
    "lognormal": lambda draw, count: draw.lognormal(0, 1.2, count),
    "outliers": lambda draw, count: draw.normal(size=count) * np.where(draw.random(count) < 0.02, 30, 1),
}


@dataclass(frozen=True)
class Condition:
    streams: Sequence[str]
    rows: int = SHUFFLED_ROWS
    batch: int = 50
    delay: int = 0
    change: Literal["swap", "creep"] | None = None
    """Two classes swap meaning halfway, or from there on more and more labels are wrong: a fifth from 70% on."""
    settings: dict[str, Any] = field(default_factory=dict)


_NUMBERS = {"task": "regression"}
CONDITIONS = {
    "default": Condition(TABULAR),
    "late": Condition(TABULAR, rows=4000, delay=1000),
    "drift": Condition((*DRIFTING, "magic", "pendigits"), rows=4000, change="swap"),
    "creeping": Condition(
        ("magic", "pendigits", "nursery"), 3000, change="creep", settings={"budget": "10%", "quiz_share": 0.75}
    ),
    "20-quizzes": Condition(TABULAR, rows=3000),
    # The first batch has no model, and at 50 events that alone is 0.7% of this stream.
    "under-1%": Condition(("mushroom",), batch=20),
    "balanced": Condition(("mammography", "adult", "nursery"), rows=4000, settings={"model": {"goal": "balanced"}}),
    "rare-class": Condition(("mammography",)),
    "rare-class-10%": Condition(("mammography",), settings={"budget": "10%"}),
    "regression": Condition(("kin8nm", "california_housing", "normal"), rows=5000, settings=_NUMBERS),
    "heavy-tails": Condition(tuple(NOISES)[1:], rows=5000, settings=_NUMBERS),
}


@cache
def all_rows(data: Path, name: str) -> list[Row]:
    return list(chain.from_iterable(read_rows(data / f"{name}.csv.gz", "label")))


def shuffled(data: Path, name: str, seed: int) -> list[Row]:
    rows = [row.copy() for row in all_rows(data, name)]
    random.Random(seed).shuffle(rows)
    return rows


def _rows_of(data: Path, name: str, seed: int, condition: Condition) -> tuple[list[Row], list[Row]]:
    """The stream, and rows that it does not hold, on which the final model is judged."""
    draw = random.Random(seed)
    if name in DRIFTING:
        start = draw.randrange(len(all_rows(data, name)) - condition.rows)
        return [row.copy() for row in all_rows(data, name)[start : start + condition.rows]], []
    rows = _noisy(name, seed, 2 * condition.rows) if name in NOISES else shuffled(data, name, seed)
    count = min(condition.rows, len(rows) * 9 // 10)
    if condition.change:
        classes = sorted({row["label"] for row in rows})
        one, other = draw.sample(classes, 2)
        for number, row in enumerate(rows[count // 2 :]):
            if condition.change == "swap":
                row["label"] = {one: other, other: one}.get(row["label"], row["label"])
            elif draw.random() < min(number / count, 0.2):
                row["label"] = draw.choice([each for each in classes if each != row["label"]])
    return rows[:count], rows[count : count + _FRESH]


def _noisy(noise: str, seed: int, count: int) -> list[Row]:
    draw = np.random.default_rng(seed)
    x = draw.normal(size=(count, 4))
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.5 * NOISES[noise](draw, count)
    return [dict(zip(("a", "b", "c", "d", "label"), row, strict=True)) for row in np.c_[x, y].tolist()]


def measure(data: Path, name: str, seed: int, condition: Condition) -> Run:
    stream, fresh = _rows_of(data, name, seed, condition)
    settings = Settings(**{"budget": "3%", "seed": seed} | condition.settings)
    replay, labels, served = Replay(settings, condition.batch, condition.delay), _labels(stream, settings), []
    run = as_json(replay.run([stream], lambda _, scored: served.extend(scored.values)))
    truth, fitted = {"risk": run["error"]}, replay.learner.published_model().fitted
    regrets = np.nan_to_num(_losses(served, labels) - _losses(fitted.predict(stream).values, labels))
    truth |= {"regret": regrets.sum(), "recent_regret": regrets[round(0.75 * len(regrets)) :].mean()}
    if fresh:
        final, fresh_labels = fitted.predict(fresh), _labels(fresh, settings)
        truth["current_risk"] = _losses(final.values, fresh_labels).mean()
    if fresh and fitted.classes:
        columns = [fitted.classes.index(label) if label in fitted.classes else -1 for label in fresh_labels]
        chances = np.pad(final.outputs, ((0, 0), (0, 1)))[np.arange(len(fresh)), columns]
        truth["cross_entropy"] = -np.log(chances.clip(min=1e-3)).mean()
        truth |= _of_rarest_class(run, served, labels)
    return run | {"stream": name, "seed": seed, "truth": truth}


def _of_rarest_class(run: Run, served: list[Any], labels: list[Any]) -> dict[str, float]:
    """Of those with at least 1% of the events. Its published figures are copied to the top of `run`."""
    name = min((count, name) for name, count in Counter(labels).items() if count >= 0.01 * len(labels))[1]
    pairs = [(said == name, label == name) for said, label in zip(served, labels, strict=True) if said is not None]
    said, was = np.array(pairs).T
    run |= {"rare_precision": run["precision"].get(name), "rare_recall": run["recall"].get(name)}
    return {"rare_recall": said[was].mean()} | ({"rare_precision": was[said].mean()} if said.any() else {})


def _labels(rows: Sequence[Row], settings: Settings) -> list[Any]:
    return [(float if settings.task == "regression" else str)(row["label"]) for row in rows]


def _losses(predictions: Sequence[Any], labels: list[Any]) -> np.ndarray:
    """A null number's is NaN."""
    if isinstance(labels[0], str):
        return 1.0 * (np.array(predictions, object) != np.array(labels, object))
    return (np.array(predictions, float) - labels) ** 2
