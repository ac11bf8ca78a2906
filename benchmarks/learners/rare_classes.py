"""Balanced accuracy with rare classes: python -m benchmarks.learners.rare_classes --data DIR"""

import argparse
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.harness.datasets import Stream
from benchmarks.harness.label_curves import (
    OPEN_AT_ONCE,
    Curve,
    Labels,
    Rows,
    events_for,
    load_rows,
    means,
    pool_curve,
    rounds,
    span_of,
    stored,
    stream_curve,
)
from benchmarks.harness.peers import Classes, Features, RefittedPeer
from benchmarks.harness.protocol import BATCH, Conditions, run_peer
from benchmarks.harness.store import RESULTS
from benchmarks.harness.tables import markdown
from labelsieve.learners.rules.galaxy import UNLABELLED, Galaxy
from labelsieve.ops.logs import configure_logging

TASKS = {
    "fashion-mnist": ("6",),
    "mnist": ("3", "5"),
    "letter": ("G", "R"),
    "mammography": ("1",),
}
"""The rare classes. Fashion-MNIST's 6 is the shirt. Mammography keeps its own 2.3%."""
METHODS = {
    "balanced": {"goal": "balanced"},
    "galaxy": {"goal": "balanced", "strategy": "galaxy"},
    "margin": {"goal": "balanced", "strategy": "margin"},
    "default": {},
    "forest": None,
}
MARKS = (40, 80, 150, 300)
RARE_SHARE = 0.01
POOL_ROWS = 10_000
HELD_OUT_COMMON, HELD_OUT_RARE = 1000, 300
OTHER = "other"


def thinned(rows: Rows, rare: Sequence[str], size: int, seed: int) -> tuple[Rows, Rows]:
    """At most `size` rows with the other classes merged, and held-out rows with more of the rare classes."""
    random = np.random.default_rng(seed)
    rows = Rows(rows.columns, rows.values, np.where(np.isin(rows.labels, rare), rows.labels, OTHER))
    kept, held_out = [], []
    for name in rare:
        members = random.permutation(np.flatnonzero(rows.labels == name))
        scarce = len(members) < HELD_OUT_RARE
        count = len(members) * 4 // 5 if scarce else round(RARE_SHARE * size)
        kept.append(members[:count])
        held_out.append(members[count : count + HELD_OUT_RARE])
    others = random.permutation(np.flatnonzero(rows.labels == OTHER))
    held_out.append(others[:HELD_OUT_COMMON])
    kept.append(others[HELD_OUT_COMMON:][: size - sum(map(len, kept))])
    return rows.take(random.permutation(np.concatenate(kept))), rows.take(np.concatenate(held_out))


def judge(held_out: Rows, predictions: Labels, labels: Labels) -> dict[str, float]:
    """A class that is not among the labels counts as seen with the next one."""
    names = np.unique(held_out.labels)
    recalls = [np.mean(predictions[held_out.labels == name] == name) for name in names]
    return {
        "balanced accuracy": 100 * float(np.mean(recalls)),
        "rare labels": float(np.sum(labels != OTHER)),
        "until all seen": float(max(np.append(labels, name).tolist().index(name) for name in names) + 1),
    }


class Forest(RefittedPeer):
    """A class-weighted forest that notes its figures at each mark. It is given thresholds where they help."""

    def __init__(self, rows: Rows, held_out: Rows, class_count: int, seed: int) -> None:
        super().__init__(RandomForestClassifier(class_weight="balanced", random_state=seed), class_count)
        self._rows, self._held_out = rows, held_out
        self._names = np.unique(rows.labels)
        self.curve: Curve = []

    def learn(self, x: Features, classes: Classes) -> None:
        for row in range(len(x)):
            self._x.append(x[row : row + 1])
            self._classes.append(classes.item(row))
            if len(self._classes) in MARKS:
                self._fitted_count = 0
                super().learn(x[:0], classes[:0])
                self._note()
        super().learn(x[:0], classes[:0])

    def _note(self) -> None:
        probabilities, usual = (self.scores(x).clip(min=0) for x in (self._held_out.values, self._rows.values[:2000]))
        figures = [
            judge(self._held_out, self._names[(probabilities / priors).argmax(axis=1)], self._names[self._classes])
            for priors in (1.0, usual.mean(axis=0) + 1e-9)
        ]
        self.curve.append(max(figures, key=lambda each: each["balanced accuracy"]))


def forest_curve(rows: Rows, held_out: Rows, percent: float | None, seed: int) -> Curve:
    names, classes = np.unique(rows.labels, return_inverse=True)
    forest = Forest(rows, held_out, len(names), seed)
    if percent:
        stream = Stream("", seed, rows.columns, [], rows.labels.tolist(), rows.labels.tolist())
        run_peer(lambda *_: forest, stream, rows.values, Conditions(percent, span_of(OPEN_AT_ONCE, percent) - BATCH))
        return forest.curve
    random, free = np.random.default_rng(seed), np.arange(len(classes))
    for held, following in pairwise(rounds(MARKS)):
        margins = np.diff(np.sort(forest.scores(rows.values[free]))[:, -2:])[:, 0] if held else np.zeros(len(free))
        picked = free[np.lexsort((random.random(len(free)), margins))[: following - held]]
        forest.learn(rows.values[picked], classes[picked])
        free = np.setdiff1d(free, picked)
    return forest.curve


def curve_of(data: Path, name: str, rare: Sequence[str], percent: float | None, method: str, seed: int) -> Curve:
    size = events_for(MARKS[-1], percent) if percent else POOL_ROWS
    rows, held_out = thinned(load_rows(data, name), rare, size, seed)
    if percent and len(rows.labels) < size:
        raise SystemExit(f"{name} is too short for {MARKS[-1]} labels at {percent:g}%")
    if METHODS[method] is None:
        return forest_curve(rows, held_out, percent, seed)
    arguments = rows, held_out, MARKS, partial(judge, held_out)
    if percent:
        return stream_curve(*arguments, percent, seed=seed, model=METHODS[method])
    return pool_curve(*arguments, seed=seed, model=METHODS[method])


def leads_with_half(balanced: Sequence[Curve], margin: Sequence[Curve]) -> list[str]:
    """The goal's balanced accuracy at each mark, less uncertainty sampling's on the same stream at the next."""
    figure = "balanced accuracy"
    leads = [
        [{figure: early[figure] - late[figure]} for early, late in zip(ours[:-1], theirs[1:], strict=True)]
        for ours, theirs in zip(balanced, margin, strict=True)
    ]
    return means(leads, figure)


def time_galaxy(size: int = 1_000_000, picks: int = 100) -> None:
    for classes in (2, 10):
        random = np.random.default_rng(0)
        scores = random.dirichlet(np.ones(classes), size).astype(np.float32)
        truth = scores.argmax(axis=1)
        labels = np.where(np.arange(size) < 200, truth, UNLABELLED)
        for at_once in (picks, 1):
            started = time.process_time()
            galaxy = Galaxy(scores, labels)
            for _ in range(picks // at_once):
                rows = galaxy.ask(at_once)
                galaxy.tell(rows, truth[rows])
            print(f"{classes} classes, {picks} picks, {at_once} at once: {time.process_time() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), help="or with rare classes, as letter:B,K")
    parser.add_argument("--budgets", nargs="+", type=float, default=[3.5, 0], help="in percent; 0 is a pool")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS), help="none: only print")
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(100, 105)))
    parser.add_argument("--speed", action="store_true", help="time GALAXY on a million scored rows instead")
    options = parser.parse_args()
    if options.speed:
        time_galaxy()
        return
    configure_logging("warning", "console")
    table, halving = [], []
    for task, percent in product(options.tasks, options.budgets):
        name, _, given = task.partition(":")
        if not given and name not in TASKS:
            parser.error(f"name the rare classes of {name}, as in letter:B,K")
        run = partial(curve_of, options.data, name, given.split(",") if given else TASKS[name], percent)
        where, found = f"stream, {percent:g}%" if percent else "pool", {}
        for method in METHODS:
            curves = [
                stored(
                    RESULTS / "rare-classes" / f"{task.replace(':', '-')}.{percent:g}.{method}.{seed}.json",
                    partial(run, method, seed) if method in options.methods else None,
                )
                for seed in options.seeds
            ]
            if all(curves):
                found[method] = curves
                counts = (means(curves, figure)[-1] for figure in ("rare labels", "until all seen"))
                table.append([task, where, method, *means(curves, "balanced accuracy"), *counts])
        if found.keys() >= {"balanced", "margin"}:
            halving.append([task, where, *leads_with_half(found["balanced"], found["margin"])])
    marks = (f"{mark} labels" for mark in MARKS)
    print(markdown(["Data", "Setting", "Method", *marks, "Rare labels", "Labels until all are seen"], table))
    if halving:
        pairs = (f"balanced at {few} less margin at {many}" for few, many in pairwise(MARKS))
        print(f"\n{markdown(['Data', 'Setting', *pairs], halving)}")


if __name__ == "__main__":
    main()
