"""What these benchmarks share: their options, their rows, and a stream that named people answer."""

import argparse
import csv
import gzip
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import batched
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.harness.protocol import BATCH
from labelsieve import Prediction, Sieve
from labelsieve.ops.logs import configure_logging

Reply = Callable[[str, Sequence[str | None]], tuple[str | None, Any]]
"""From an event's id and those who have answered for it, to a labeller and their answer."""


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    options.add_argument("--seeds", nargs="+", type=int, default=list(range(seeds)))
    return options


def read_rows(data: Path, name: str) -> list[dict[str, str]]:
    with gzip.open(data / f"{name}.csv.gz", "rt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def in_parallel[Result](run: Callable[..., Result], jobs: Iterable[tuple]) -> dict[tuple, Result]:
    with ProcessPoolExecutor(os.cpu_count(), initializer=_quietly) as workers:
        runs = {job: workers.submit(run, *job) for job in jobs}
        return {job: each.result() for job, each in runs.items()}


def with_error(values: Sequence[float]) -> str:
    """In points: the mean, and its standard error."""
    return f"{100 * fmean(values):.1f}" + (
        f" ± {100 * stdev(values) / len(values) ** 0.5:.1f}" if len(values) > 1 else ""
    )


def play(sieve: Sieve, events: Sequence[dict], reply: Reply) -> list[Prediction]:
    predictions = []
    for batch in batched(events, BATCH, strict=False):
        predictions += sieve.process(batch)
        while requests := sieve.take_requests():
            answers: dict[str | None, dict[str, Any]] = {}
            for request in requests:
                labeller, label = reply(request.id, sieve.answered_by(request.id))
                answers.setdefault(labeller, {})[request.id] = label
            for labeller, labels in answers.items():
                sieve.learn(labels, labeller=labeller)
    return predictions


def _quietly() -> None:
    configure_logging("error")
    threadpool_limits(1)
