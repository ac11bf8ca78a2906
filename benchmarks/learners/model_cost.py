"""CPU time of the model alone: scoring, ranking and learning, as the labels grow."""

import argparse
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.tables import markdown
from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.options import ModelOptions

SCORED, RANKED, LEARNED = 1000, 100, 20


def least_seconds(action: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def measure(columns: int, classes: int, label_counts: list[int]) -> list[list[str]]:
    """Classes are the largest outputs of a random network, with noise."""
    random = np.random.default_rng(0)
    x = random.normal(size=(max(label_counts) + SCORED, columns)).astype(np.float32)
    outputs = np.tanh(x @ random.normal(size=(columns, 32)) / columns**0.5) @ random.normal(size=(32, classes))
    y = (outputs + random.normal(size=outputs.shape)).argmax(axis=1)

    def labels(start: int, stop: int) -> Labelled:
        return Labelled(np.arange(start, stop), x[start:stop], y[start:stop])

    sampler, unseen, rows, known = make_sampler(ModelOptions(), 0), x[-SCORED:], [], 0
    kinds = Columns(np.array(["number"] * columns), np.arange(columns), np.zeros(columns), np.ones(columns))
    sampler.restart(kinds, x[:2000], labels(0, 0))
    for count in label_counts:
        singly_from, started = count - 20 * LEARNED, time.process_time()
        sampler.learn(labels(known, singly_from))
        bulk, started = (time.process_time() - started) / (singly_from - known), time.process_time()
        for start in range(singly_from, count, LEARNED):
            sampler.learn(labels(start, start + LEARNED))
        singly, known, predictor = (time.process_time() - started) / (count - singly_from), count, sampler.predictor()
        assert predictor is not None
        rows.append(
            [
                f"{columns} x {classes}",
                f"{count:,}",
                f"{least_seconds(lambda predictor=predictor: predictor.score(unseen)) / SCORED * 1e6:.1f}",
                f"{least_seconds(lambda: sampler.rank(unseen[:RANKED], unseen[:0], 10)) / RANKED * 1e6:.0f}",
                f"{singly * 1e3:.1f}",
                f"{bulk * 1e3:.1f}",
                f"{len(sampler.held()):,}",
                f"{sum(array.nbytes for array in predictor.arrays().values()) / 1e6:.2f}",
                f"{np.mean(predictor.score(unseen).probabilities.argmax(axis=1) != y[-SCORED:]):.1%}",
            ]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["30x2", "16x26", "384x10"], metavar="COLUMNSxCLASSES")
    parser.add_argument("--labels", nargs="+", type=int, default=[1000], help="increasing, at least 500 apart")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        shapes = [map(int, shape.split("x")) for shape in arguments.shapes]
        rows = [row for columns, classes in shapes for row in measure(columns, classes, arguments.labels)]
    header = ["Columns x classes", "Labels", "Score, µs an event", "Rank, µs a candidate", "Learn, ms a label"]
    print(markdown([*header, "In bulk", "Held", "Served, MB", "Error"], rows))


if __name__ == "__main__":
    main()
