"""Error on 4,000 held-out rows as the labels grow, beside untuned models that are fitted to the same labels."""

import argparse
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import PIXELS, load_stream, prepared_features
from benchmarks.harness.plots import plot_error_by_labels
from benchmarks.harness.tables import markdown
from labelsieve import Sieve

HELD_OUT, BATCH, CHOSEN_SHARE = 4000, 250, "40%"
NUMERIC = ("kin8nm", "california_housing")
Errors = dict[str, dict[int, dict[str, list[float]]]]
"""By set, number of labels and model; one for each seed."""


class Split:
    """A shuffled set, whose first rows are held out."""

    def __init__(self, data: Path, name: str, seed: int, most_rows: int | None) -> None:
        stream = load_stream(data, name, seed, limit=None)
        order = random.Random(seed).sample(range(len(stream.rows)), len(stream.rows))
        order = order[: most_rows and HELD_OUT + most_rows]
        self._stream = replace(stream, rows=[stream.rows[row] for row in order])
        self._features, self._seed, self._numeric = prepared_features(self._stream), seed, name in NUMERIC
        self._labels = np.array([stream.labels[row] for row in order], float if self._numeric else str)
        self.rows = range(HELD_OUT, len(order))

    def given(self, sizes: Sequence[int]) -> Iterator[tuple[int, Sieve, Sequence[int]]]:
        """For each size, a new sieve that was taught so many random labels."""
        for size in (size for size in sizes if size <= len(self.rows)):
            sieve, rows = self._sieve(), self.rows[:size]
            sieve.teach(self._events(rows), self._labels[rows].tolist())
            yield size, sieve, rows

    def chosen(self, sizes: Sequence[int]) -> Iterator[tuple[int, Sieve, Sequence[int]]]:
        """One sieve that asks about the stream, whenever it has reached a size."""
        sieve, asked, sizes = self._sieve(budget=CHOSEN_SHARE, quiz_share=0), list[int](), sorted(sizes)
        for start in range(0, len(self.rows), BATCH):
            sieve.process(self._events(self.rows[start : start + BATCH]))
            rows = [int(request.id) for request in sieve.take_requests()]
            sieve.learn({str(row): self._labels[row].item() for row in rows})
            asked += rows
            if len(asked) >= sizes[0]:
                yield sizes.pop(0), sieve, asked
            if not sizes:
                return

    def errors(self, sieve: Sieve, rows: Sequence[int], alone: bool) -> dict[str, float]:
        """In percent: of the rows, or for numbers of their standard deviation."""
        predict = sieve.model().predict if rows else sieve.process
        ours = [each.prediction for each in predict(self._events(range(HELD_OUT)))]
        errors = {"labelsieve": self._error(np.array(ours))}
        for name, peer in self._peers().items() if rows and not alone else ():
            peer.fit(self._features[rows], self._labels[rows])
            errors[name] = self._error(peer.predict(self._features[:HELD_OUT]))
        return errors

    def _error(self, predictions: np.ndarray) -> float:
        truth = self._labels[:HELD_OUT]
        if self._numeric:
            return float(100 * np.sqrt(np.square(predictions - truth).mean()) / truth.std())
        return float(100 * np.mean(predictions != truth))

    def _peers(self) -> dict[str, Any]:
        boosted, trees = (
            (LGBMRegressor, ExtraTreesRegressor) if self._numeric else (LGBMClassifier, ExtraTreesClassifier)
        )
        peers = {
            "LightGBM": boosted(n_estimators=200, learning_rate=0.07, n_jobs=1, verbose=-1),
            "extra trees": trees(100, random_state=self._seed),
        }
        if self._stream.name in PIXELS:
            peers["MLP"] = MLPClassifier((256, 256), random_state=self._seed)
        return peers

    def _sieve(self, **settings: Any) -> Sieve:
        return Sieve(task="regression" if self._numeric else "classification", seed=self._seed, **settings)

    def _events(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        columns, cells = self._stream.columns, self._stream.rows
        return [dict(zip(columns, map(_value, cells[row]), strict=True), id=str(row)) for row in rows]


def _value(cell: str) -> int | float | str | None:
    try:
        return int(cell) if cell.isdigit() else float(cell)
    except ValueError:
        return cell or None


def report(errors: Errors) -> str:
    """Each cell is labelsieve's error and the better peer's. The last column is the geometric mean of their ratios."""
    rows = []
    for size in sorted({size for by_size in errors.values() for size in by_size} - {0}):
        cells, ratios = [], []
        for by_size in errors.values():
            means = {model: fmean(each) for model, each in by_size.get(size, {}).items()}
            ours, best = means.pop("labelsieve", None), min(means.values(), default=None)
            cells.append(" / ".join(f"{each:.2f}" for each in (ours, best) if each is not None))
            ratios += [ours / best] if ours and best else []
        rows.append([f"{size:,}", *cells, f"{geometric_mean(ratios):.3f}" if ratios else ""])
    return markdown(["Labels", *errors, "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--sets", nargs="+", default=["adult", "electricity", "letter", "magic", "weather"])
    add("--sizes", nargs="+", type=int, default=[2000, 5000, 15_000, 40_000])
    add("--seeds", nargs="+", type=int, default=[0])
    add("--chosen", action="store_true", help=f"labelsieve picks the labels, {CHOSEN_SHARE}% of a stream")
    add("--alone", action="store_true", help="without the peers")
    add("--plot", type=Path, metavar="OUT.png")
    arguments = parser.parse_args()
    errors: Errors = {name: defaultdict(lambda: defaultdict(list)) for name in arguments.sets}
    for name in arguments.sets:
        for seed in arguments.seeds:
            split = Split(arguments.data, name, seed, None if arguments.chosen else max(arguments.sizes))
            with threadpool_limits(1):
                started = time.process_time()
                for size, sieve, rows in (split.chosen if arguments.chosen else split.given)(arguments.sizes):
                    seconds, found = time.process_time() - started, split.errors(sieve, rows, arguments.alone)
                    for model, error in found.items():
                        errors[name][size][model].append(error)
                    figures = ", ".join(f"{model} {error:.2f}" for model, error in found.items())
                    print(f"{name}, seed {seed}, {size:,} labels, {seconds:.0f} CPU s: {figures}", file=sys.stderr)
                    started = time.process_time()
    print(report(errors))
    if arguments.plot:
        plot_error_by_labels(errors, arguments.plot)


if __name__ == "__main__":
    main()
