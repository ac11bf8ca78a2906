"""What predictions cost when a missed positive is worth 20 false alarms, beside LightGBM with twice the labels."""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import Stream, load_stream, prepared_features
from benchmarks.harness.peers import PEERS
from benchmarks.harness.protocol import BATCH, Conditions, SmallestMargins
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import events_of
from labelsieve.ops.logs import configure_logging
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings


def mean_cost(flagged: np.ndarray, positive: np.ndarray, ratio: float) -> float:
    """The first batch is left out: nobody has a label then."""
    return float((ratio * (positive & ~flagged) + (flagged & ~positive))[BATCH:].mean())


def by_labelsieve(stream: Stream, rare: str, ratio: float, percent: float) -> tuple[np.ndarray, bool]:
    """With its usual share of quizzes. Also whether the published interval held the true cost."""
    settings, served = Settings(budget=f"{percent}%", seed=stream.seed, decisions={"costs": {rare: ratio}}), []
    summary = Replay(settings).run([events_of(stream)], lambda _, scored: served.extend(scored.values))
    _, low, high = summary.learner.figures.cost
    return np.array(served, object) == rare, low <= summary.other_errors["true_cost"] <= high


def by_lightgbm(stream: Stream, positive: np.ndarray, ratio: float, percent: float, at_random: bool) -> np.ndarray:
    """It flags where that is cheaper by its probabilities, and asks near that threshold or at random."""
    features, random = prepared_features(stream), np.random.default_rng(stream.seed)
    peer, picker = (
        PEERS["lightgbm"](2, stream.seed),
        SmallestMargins(Conditions(percent), stream.seed),
    )
    flagged = np.zeros(len(positive), np.bool_)
    for start in range(0, len(positive), BATCH):
        x = features[start : start + BATCH]
        at_stake = (peer.scores(x) if start else np.ones((len(x), 2))).clip(min=1e-9) * [1, ratio]
        flagged[start : start + BATCH] = at_stake[:, 1] > at_stake[:, 0]
        margins = np.abs(np.diff(at_stake)[:, 0]) / at_stake.sum(axis=1)
        if len(rows := picker.choose(random.random(len(x)) if at_random else margins)):
            peer.learn(x[rows], positive[start + rows].astype(np.int64))
    return flagged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--streams", nargs="+", default=["adult", "mammography", "magic", "spambase"])
    add("--ratio", type=float, default=20)
    add("--budget", type=float, default=3, metavar="PERCENT")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options, rows = parser.parse_args(), []
    configure_logging("error")
    for name in options.streams:
        runs, held = [], 0
        for seed in options.seeds:
            stream = load_stream(options.data, name, seed)
            rare = min(sorted(set(stream.labels)), key=stream.labels.count)
            positive = np.array(stream.labels) == rare
            with threadpool_limits(1):
                ours, holds = by_labelsieve(stream, rare, options.ratio, options.budget)
                peers = [
                    by_lightgbm(stream, positive, options.ratio, 2 * options.budget, each) for each in (False, True)
                ]
            runs.append([mean_cost(each, positive, options.ratio) for each in (ours, *peers, np.ones_like(positive))])
            held += holds
        rows.append([name, *(f"{fmean(each):.3f}" for each in zip(*runs, strict=True)), f"{held} of {len(runs)}"])
    header = ["labelsieve", "LightGBM near its threshold", "LightGBM at random", "Flag everything", "Interval held"]
    print(markdown(["Cost for each event", *header], rows))


if __name__ == "__main__":
    main()
