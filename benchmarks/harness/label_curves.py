"""Judges a model on held-out rows as its labels grow: in a stream through `Replay`, on a pool through `select_rows`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.protocol import ADVANCE
from labelsieve.learners.interface import Ints
from labelsieve.service.api.select import select_rows
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import load_settings
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch, joined

OPEN_AT_ONCE = 20
_IN_RESERVE = 10
_CHUNK = 1000

Labels = NDArray[np.str_]
Curve = list[dict[str, float]]
"""Figures at each mark."""
Judge = Callable[[Labels, Labels], dict[str, float]]
"""From the predictions for the held-out rows, and the labels that were bought, in order."""


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    values: NDArray[np.float32]
    labels: Labels

    def take(self, rows: Ints) -> Rows:
        return Rows(self.columns, self.values[rows], self.labels[rows])

    def events(self) -> Sequence[Event]:
        return joined(list(self.chunks()))

    def chunks(self, labelled: bool = False) -> Iterator[EventBatch]:
        # Python shares small integers, so whole numbers take far less memory and time.
        kind = np.int64 if (self.values % 1 == 0).all() else np.float32
        positions = {name: place for place, name in enumerate([*self.columns, *["label"] * labelled])}
        for start in range(0, len(self.labels), _CHUNK):
            rows, labels = self.values[start : start + _CHUNK].astype(kind), self.labels[start : start + _CHUNK]
            yield EventBatch(
                positions, [(*row, label) for row, label in zip(rows.tolist(), labels.tolist(), strict=True)]
            )


@lru_cache(maxsize=1)
def load_rows(data: Path, name: str) -> Rows:
    stream = load_stream(data, name, seed=0, limit=None)
    return Rows(stream.columns, np.array(stream.rows, dtype=np.float32), np.array(stream.labels))


def span_of(requests: float, percent: float) -> int:
    """The events that earn this many requests."""
    return round(requests * 100 / percent)


def events_for(labels: int, percent: float) -> int:
    """Enough for this many answers, with some of the budget in reserve."""
    return span_of(labels - ADVANCE + OPEN_AT_ONCE + _IN_RESERVE, percent)


def stream_curve(rows: Rows, held_out: Rows, marks: Sequence[int], judge: Judge, percent: float, **given: Any) -> Curve:
    """At each mark, the last model that had no more labels than that. `given` are settings."""
    # A batch earns half of the open requests, and its answers come after the next batch is decided.
    batch = span_of(OPEN_AT_ONCE / 2, percent)
    run = Replay(load_settings(budget=f"{percent:g}%", quiz_share=0, **given), batch, delay=batch)
    models = {}

    def on_batch(*_: object) -> None:
        for mark in marks:
            if run.labels <= mark:
                models[mark] = run.learner.published_model().fitted

    run.run(rows.chunks(labelled=True), on_batch)
    if run.labels < marks[-1]:
        raise RuntimeError(f"the stream ended after {run.labels} labels")
    events, asked = held_out.events(), rows.labels[list(run.requested)]
    return [judge(np.array(models[mark].predict(events).values), asked[:mark]) for mark in marks]


def pool_curve(rows: Rows, held_out: Rows, marks: Sequence[int], judge: Judge, **given: Any) -> Curve:
    settings, pool, events = load_settings(**given), rows.events(), held_out.events()
    asked, curve = list[int](), []
    for held, following in pairwise([*rounds(marks), marks[-1] + 1]):
        labels = [{"id": str(row), "label": rows.labels.item(row)} for row in asked]
        selection = select_rows(pool, labels, following - held, settings)
        if selection.model and held in marks:
            curve.append(judge(np.array(selection.model.predict(events).values), rows.labels[asked]))
        asked += [int(row["id"]) for row in selection.rows]
    return curve


def rounds(marks: Sequence[int]) -> list[int]:
    """The number of labels before each round on a pool, and after the last."""
    return sorted({*range(0, marks[-1], OPEN_AT_ONCE), *marks})


def stored(path: Path, compute: Callable[[], Curve] | None) -> Curve | None:
    """The curve in this file, which is first written anew if `compute` is given."""
    if compute:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text()) if path.exists() else None


def means(curves: Sequence[Curve], figure: str) -> list[str]:
    """At each mark, the mean over seeds with its standard error."""
    table = np.array([[point[figure] for point in curve] for curve in curves])
    errors = table.std(axis=0, ddof=len(table) > 1) / len(table) ** 0.5
    return [f"{mean:.1f} ± {error:.1f}" for mean, error in zip(table.mean(axis=0), errors, strict=True)]
