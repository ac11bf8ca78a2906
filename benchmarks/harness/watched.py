"""Replays a stream in this process, and tests the served model on held-out events as it goes."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.datasets import Stream
from benchmarks.harness.protocol import BATCH
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import load_settings
from labelsieve.streams.decoding.decoder import Event


class Watched(NamedTuple):
    """The state after a batch and its answers."""

    labels: int
    error: float
    """On the held-out events; NaN if there were none."""
    cpu_seconds: float


def events_of(stream: Stream) -> list[Event]:
    """The stream's rows with their labels. A column of numbers becomes floats."""
    columns = []
    for cells in zip(*stream.rows, strict=True):
        try:
            numbers = {cell: float(cell) for cell in set(cells)}
            columns.append([numbers[cell] for cell in cells])
        except ValueError:
            columns.append([cell or None for cell in cells])
    names = [*stream.columns, "label"]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, stream.labels, strict=True)]


def watch_replay(
    events: Sequence[Event], held_out: Callable[[int], Sequence[Event]], batch: int = BATCH, **settings: Any
) -> tuple[list[Watched], list[int]]:
    """`held_out` gives the events to test on after so many events. The requested rows are returned too."""
    replay = Replay(load_settings(None, **({"budget": "3%", "quiz_share": 0} | settings)), batch)
    checks = []

    def check(*_: object) -> None:
        test, model, error = held_out(replay.events), replay.learner.published_model().fitted, np.nan
        if test and model:
            predictions = model.predict(test).values
            error = np.mean([prediction != event["label"] for prediction, event in zip(predictions, test, strict=True)])
        checks.append(Watched(len(replay.requested), float(error), time.process_time()))

    replay.run(([dict(event)] for event in events), check)
    return checks, list(replay.requested)
