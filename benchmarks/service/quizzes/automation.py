"""Automatic decisions: whether the limit holds, how many get through after a drift, and how many are automated."""

import argparse
import random
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from scipy.stats import binom

from benchmarks.harness.tables import markdown
from benchmarks.service.quizzes.conditions import Row, shuffled
from labelsieve.ops.logs import configure_logging
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings

SHARES = np.arange(1, 21) / 20
_STARTS = (0.05, 0.2, 0.4)
_HELD_OUT, _EVENTS_PER_LOOK, _DRAWS = 2000, 1000, 20
_MANY_QUIZZES = {"budget": "15%", "quiz_share": 0.8, "model": {"members": ["plain"]}}
"""The test does not depend on the model, so the 200 runs take a quick one and look at it often."""


def automatic(
    rows: list[Row], limit: float, seed: int, delay: int = 0, **settings: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Which predictions were automatic, and which were wrong."""
    labels, autos, served = [str(row["label"]) for row in rows], [], []
    replay = Replay(Settings(seed=seed, decisions={"max_error": limit}, **settings), delay=delay)
    replay.run([rows], lambda _, scored: (autos.extend(scored.autos), served.extend(scored.values)))
    return np.array(autos), np.array(served, object) != np.array(labels, object)


def with_noise(rows: list[Row], share: float, seed: int) -> list[Row]:
    draw, classes = random.Random(seed), sorted({row["label"] for row in rows})
    others = {name: [each for each in classes if each != name] for name in classes}
    return [row | {"label": draw.choice(others[row["label"]])} if draw.random() < share else row for row in rows]


def validity(data: Path, runs: int) -> str:
    """With noise just above the limit nothing may be automatic, which is the hardest case for the test."""
    cases = {
        "magic, 15%": ("magic", 0.15, 0),
        "pendigits, 5%": ("pendigits", 0.05, 0),
        "mushroom with 9% wrong labels, 10%": ("mushroom", 0.1, 0.09),
        "mushroom with 11% wrong labels, 10%": ("mushroom", 0.1, 0.11),
    }
    rows = []
    for (title, (name, limit, noise)), delay in product(cases.items(), (0, 500)):
        results = []
        for seed in range(-(-runs // (2 * len(cases)))):
            stream = with_noise(shuffled(data, name, seed + delay)[:3000], noise, seed)
            auto, wrong = automatic(stream, limit, seed, delay, **_MANY_QUIZZES)
            results.append((auto.mean(), wrong[auto].sum() <= limit * auto.sum()))
        shares, within = zip(*results, strict=True)
        rows.append([title, f"{delay}", f"{fmean(shares):.0%}", f"{sum(within)} of {len(within)}"])
    return markdown(["Stream and limit", "Delay", "Automatic", "Within the limit"], rows)


def after_drift(data: Path, seeds: Sequence[int]) -> str:
    """At 6,000 events. Quizzes come every 40 events, and the limit is 10%."""
    changes = {"Every class is renamed as another": 1.0, "Three labels in ten turn wrong": 0.3}
    rows = []
    for (title, share), name in product(changes.items(), ("mushroom", "pendigits")):
        counts = []
        for seed in seeds:
            stream = shuffled(data, name, seed)[:8000]
            classes, draw = sorted({row["label"] for row in stream}), random.Random(seed)
            for row in stream[6000:]:
                row["label"] = classes[classes.index(row["label"]) - (draw.random() < share)]
            auto, wrong = automatic(stream, 0.1, seed, budget="5%", quiz_share=0.5)
            if auto[5950:6000].any():
                counts.append(((auto & wrong)[6000:].sum(), auto[6000:].sum()))
        bad, made = zip(*counts, strict=True)
        rows.append([title, name, f"{len(bad)}", f"{median(bad):.0f}", f"{max(bad)}", f"{median(made):.0f}"])
    return markdown(["Change", "Stream", "Runs", "Wrong and automatic: median", "most", "Automatic: median"], rows)


def binomial_shares(
    loss: np.ndarray, wrong: np.ndarray, labels: int, limit: float, draw: np.random.Generator
) -> list[float]:
    """What a fixed sequence of exact tests accepts of a frozen model's predictions, from each starting share."""
    rows, cutoffs = draw.integers(len(loss), size=labels), np.quantile(loss, SHARES)
    accepted = loss[rows, None] <= cutoffs
    passed, testable = binom.cdf(wrong[rows] @ accepted, accepted.sum(axis=0), limit) <= 0.05, accepted.sum(axis=0)
    tested = [((1 - limit) ** testable <= 0.05) & (start <= SHARES) for start in _STARTS]
    return [float(SHARES[each][np.minimum.accumulate(passed[each])].max(initial=0)) for each in tested]


def beside_binomial(data: Path, name: str, limit: float, seed: int, events: int) -> tuple[np.ndarray, np.ndarray]:
    """Our share over the run and at its end, and the peer's from each start.

    Every thousand events the peer tests our model of that time, on twice as many fresh labels as we have had quizzes.
    """
    rows, draw = shuffled(data, name, seed), np.random.default_rng(seed)
    test, autos, looks = rows[:_HELD_OUT], [], []
    replay = Replay(Settings(budget="10%", seed=seed, decisions={"max_error": limit}))

    def look(_: object, scored: Any) -> None:
        autos.extend(scored.autos)
        if replay.events // _EVENTS_PER_LOOK > len(looks):
            now = replay.learner.published_model().fitted.predict(test)
            wrong = np.array([float(said != str(row["label"])) for said, row in zip(now.values, test, strict=True)])
            labels = 2 * sum(kind == "quiz" for kind in replay.requested.values())
            looks.append(
                np.mean([binomial_shares(now.expected_loss, wrong, labels, limit, draw) for _ in range(_DRAWS)], 0)
            )

    summary = replay.run([rows[_HELD_OUT : _HELD_OUT + events]], look)
    over_the_run = np.trapezoid([np.zeros(len(_STARTS)), *looks], axis=0) / len(looks)
    return np.array([fmean(autos), summary.learner.automation.share]), np.array([over_the_run, looks[-1]])


def efficiency(data: Path, streams: Sequence[str], seeds: Sequence[int], events: int) -> str:
    rows = []
    for name, limit in product(streams, (0.03, 0.05, 0.15)):
        ours, peers = zip(*(beside_binomial(data, name, limit, seed, events) for seed in seeds), strict=True)
        pairs = zip(np.mean(ours, axis=0), np.mean(peers, axis=0).max(axis=1), strict=True)
        rows.append([name, f"{limit:.0%}", *(f"{one:.0%} / {other:.0%}" for one, other in pairs)])
    return markdown(["labelsieve / binomial", "Limit", "Over the run", "At its end"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=["validity", "drift", "efficiency"])
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--runs", type=int, default=200, help="for validity")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--streams", nargs="+", default=["adult", "letter", "banking77"])
    add("--events", type=int, default=15_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    configure_logging("error")
    match options.part:
        case "validity":
            print(validity(options.data, options.runs))
        case "drift":
            print(after_drift(options.data, options.seeds))
        case _:
            print(efficiency(options.data, options.streams, options.seeds, options.events))


if __name__ == "__main__":
    main()
