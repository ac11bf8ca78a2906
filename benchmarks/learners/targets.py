"""Accuracy on the digits 3, 6 and 9 of MNIST, given as targets: python -m benchmarks.learners.targets --data DIR"""

import argparse
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness.label_curves import (
    Curve,
    Labels,
    Rows,
    events_for,
    load_rows,
    means,
    pool_curve,
    stored,
    stream_curve,
)
from benchmarks.harness.store import RESULTS
from benchmarks.harness.tables import markdown
from labelsieve.learners.rules.transductive import GAINS
from labelsieve.learners.standalone.fine_tuning import pick_by_embedding
from labelsieve.ops.logs import configure_logging
from labelsieve.streams.files.write import write_rows

DIGITS = ("3", "6", "9")
TARGETS, HELD_OUT, POOL_ROWS = 100, 1000, 2000
MARKS = (40, 80, 160)
AIMED = ("ntk", *GAINS)
BASELINES = ("margin", "random")


def judge(held_out: Rows, predictions: Labels, labels: Labels) -> dict[str, float]:
    accuracy, on_target = np.mean(predictions == held_out.labels), np.isin(labels, DIGITS).mean()
    return {"accuracy": 100 * float(accuracy), "on target": 100 * float(on_target)}


def split(rows: Rows, size: int, seed: int) -> tuple[Rows, Rows, Rows]:
    """Rows of all digits, and from the rest the targets and the held-out rows."""
    kept, rest = np.split(np.random.default_rng(seed).permutation(len(rows.labels)), [size])
    rest = rest[np.isin(rows.labels[rest], DIGITS)]
    return rows.take(kept), rows.take(rest[:TARGETS]), rows.take(rest[TARGETS : TARGETS + HELD_OUT])


def curve_of(data: Path, percent: float, strategy: str, seed: int) -> Curve:
    marks = MARKS if strategy in BASELINES else MARKS[:-1]
    size = events_for(MARKS[-1], percent) if percent else POOL_ROWS
    rows, targets, held_out = split(load_rows(data, "mnist"), size, seed)
    if percent:
        rows = rows.take(np.arange(events_for(marks[-1], percent)))
    arguments = rows, held_out, marks, partial(judge, held_out)
    with tempfile.TemporaryDirectory() as folder:
        write_rows(file := Path(folder, "targets.jsonl"), targets.events())
        given = {"seed": seed, "model": {"strategy": strategy}, "targets": {"file": file} if strategy in AIMED else {}}
        return stream_curve(*arguments, percent, **given) if percent else pool_curve(*arguments, **given)


def against_activeft(data: Path, seeds: list[int], picks: int = 50, noise: float = 0.1) -> None:
    """Both get one batch of 1,000 candidates, activeft's default, embedded by a random ReLU layer of width 256."""
    from activeft.acquisition_functions import ctl, itl, vtl

    table = []
    for rule, peer in {"itl": itl.ITL, "vtl": vtl.VTL, "ctl": ctl.CTL}.items():
        ours = theirs = leading = shared = 0.0
        for seed in seeds:
            pool, targets, _ = split(load_rows(data, "mnist"), 1000, seed)
            layer = torch.randn(len(pool.columns), 256, generator=torch.Generator().manual_seed(seed))
            x, aims = (
                torch.nn.functional.normalize((torch.tensor(each.values) @ layer).relu()) for each in (pool, targets)
            )
            started = time.process_time()
            own = pick_by_embedding(x, aims, picks, rule, noise).rows
            ours += time.process_time() - started
            started = time.process_time()
            other = peer(aims, noise_std=noise).select_from_minibatch(picks, None, x, None)[0].numpy()
            theirs += time.process_time() - started
            leading += np.cumprod(own == other).sum()
            shared += len(np.intersect1d(own, other))
        figures = 1000 * ours, 1000 * theirs, len(seeds) * theirs / ours, leading, shared
        table.append([rule, *(f"{figure / len(seeds):.1f}" for figure in figures)])
    print(markdown(["Rule", "labelsieve, ms", "activeft, ms", "Ratio", "Same in order", f"Shared of {picks}"], table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budgets", nargs="+", type=float, default=[3, 0], help="in percent; 0 is a pool")
    parser.add_argument("--strategies", nargs="*", default=[*AIMED, *BASELINES], help="none: only print")
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--activeft", action="store_true", help="compare speed and picks with activeft instead")
    options = parser.parse_args()
    if options.activeft:
        against_activeft(options.data, options.seeds)
        return
    configure_logging("warning", "console")
    table = []
    for percent, strategy in product(options.budgets, AIMED + BASELINES):
        curves = [
            stored(
                RESULTS / "targeted" / f"{percent:g}.{strategy}.{seed}.json",
                partial(curve_of, options.data, percent, strategy, seed) if strategy in options.strategies else None,
            )
            for seed in options.seeds
        ]
        if all(curves):
            accuracies, where = means(curves, "accuracy"), f"stream, {percent:g}%" if percent else "pool"
            table.append([where, strategy, *[*accuracies, ""][: len(MARKS)], means(curves, "on target")[1]])
    print(
        markdown(["Setting", "Strategy", *(f"{mark} labels" for mark in MARKS), f"On target at {MARKS[1]}, %"], table)
    )


if __name__ == "__main__":
    main()
