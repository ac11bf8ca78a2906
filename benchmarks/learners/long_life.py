"""Error on MNIST as the labels grow far past the kernel members' capacity, beside an MLP trained offline on them."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import events_of, watch_replay

HELD_OUT, BATCH, CHECK_EVERY = 10_000, 500, 7500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    stream = load_stream(arguments.data, "mnist", arguments.seed, limit=None)
    events = events_of(stream)
    test, events = events[-HELD_OUT:], events[:-HELD_OUT]
    with threadpool_limits(1):
        checks, requested = watch_replay(
            events, lambda seen: () if seen % CHECK_EVERY else test, BATCH, budget="33.4%", seed=arguments.seed
        )
        used = [events[row] for row in requested] + test
        x = np.array([[event[name] for name in stream.columns] for event in used], np.float32) / 255
        y = np.array([event["label"] for event in used])
        offline = MLPClassifier((256, 256), random_state=arguments.seed).fit(x[:-HELD_OUT], y[:-HELD_OUT])
    rows = [
        [f"{check.labels:,}", f"{check.error:.2%}", f"{check.cpu_seconds - checks[0].cpu_seconds:.0f}"]
        for check in checks
        if not np.isnan(check.error)
    ]
    print(markdown(["Labels", "Error on held-out images", "CPU seconds so far"], rows))
    print(f"\nOffline MLP on the same {len(requested):,} labels: {1 - offline.score(x[-HELD_OUT:], y[-HELD_OUT:]):.2%}")


if __name__ == "__main__":
    main()
