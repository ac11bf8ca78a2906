"""How many labels it takes to recover when two classes swap their meanings, and what a flood of copies costs."""

import argparse
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import Stream, load_stream
from benchmarks.harness.protocol import BATCH
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import Watched, events_of, watch_replay
from labelsieve.streams.decoding.decoder import Event

HELD_OUT = 1000
BEFORE_CHANGE, AFTER_CHANGE = 6000, 4000
TOLERANCE = 0.03
COPIES, JITTER = 10_000, 0.01


def labels_until(checks: Sequence[Watched], error: float) -> float:
    """The labels requested before the model's error first fell to this level."""
    return next((check.labels for check in checks if check.error <= error), np.inf)


def swap_recovery(stream: Stream, quiz_share: float) -> tuple[float, float]:
    """Labels for first learning and for recovery, each to within TOLERANCE of the error before the swap."""
    events = events_of(stream)
    test, events = events[:HELD_OUT], events[HELD_OUT:][: BEFORE_CHANGE + AFTER_CHANGE]
    change = round(len(events) * BEFORE_CHANGE / (BEFORE_CHANGE + AFTER_CHANGE) / BATCH) * BATCH
    (first, _), (second, _) = Counter(stream.labels).most_common(2)

    def swapped(rows: Sequence[Event]) -> list[Event]:
        return [row | {"label": {first: second, second: first}.get(row["label"], row["label"])} for row in rows]

    test_after = swapped(test)
    checks, _ = watch_replay(
        events[:change] + swapped(events[change:]),
        lambda seen: test if seen <= change else test_after,
        seed=stream.seed,
        quiz_share=quiz_share,
    )
    before, after = checks[: change // BATCH], checks[change // BATCH :]
    level = fmean(check.error for check in before[-10:]) + TOLERANCE
    return labels_until(before, level), labels_until(after, level) - before[-1].labels


def flood_cost(stream: Stream) -> int:
    """Learning requests among near-copies of one event, which follow 3,000 ordinary ones."""
    events, draw = events_of(stream), random.Random(stream.seed)
    ordinary, original = events[:3000], events[3000]
    numbers = [name for name, value in original.items() if isinstance(value, float)]
    spreads = {name: float(np.std([event[name] for event in ordinary])) for name in numbers}
    copies = [
        original | {name: draw.gauss(original[name], JITTER * spread) for name, spread in spreads.items()}
        for _ in range(COPIES)
    ]
    _, requested = watch_replay(ordinary + copies, lambda _: (), seed=stream.seed)
    return sum(row >= len(ordinary) for row in requested)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    parser.add_argument("--streams", nargs="+", default=["adult", "magic", "pendigits", "nursery", "mushroom"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--quiz-share", type=float, default=0.0)
    parser.add_argument("--flood-seeds", type=int, default=1, help="how many of the seeds also run the flood")
    arguments = parser.parse_args()
    rows = []
    with threadpool_limits(1):
        for name in arguments.streams:
            streams = [load_stream(arguments.data, name, seed) for seed in arguments.seeds]
            learning, recovery = zip(*(swap_recovery(stream, arguments.quiz_share) for stream in streams), strict=True)
            floods = [flood_cost(stream) for stream in streams[: arguments.flood_seeds]]
            rows.append([name, *(", ".join(map(str, column)) for column in (learning, recovery, floods))])
    print(markdown(["Labels, by seed", "First learning", "Recovery from a swap", f"{COPIES:,} near-copies"], rows))


if __name__ == "__main__":
    main()
