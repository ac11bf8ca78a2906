"""Whether confidence means what it says: its gap to accuracy in each fifth of its range, on a stream's last quarter."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import DRIFTING, TABULAR, load_stream
from benchmarks.harness.protocol import Conditions
from benchmarks.harness.replays import replay_decisions
from benchmarks.harness.tables import markdown
from benchmarks.streams.text import OURS, STREAMS

EMBEDDED = "+minilm"
PRECISION = 0.97
FEWEST_IN_A_FIFTH = 100


def late_predictions(data: Path, name: str, percent: float, seed: int) -> NDArray[np.float64]:
    """(2, events) Each one's confidence, and 1 where it was right."""
    stream = load_stream(data, name.removesuffix(EMBEDDED), seed)
    settings = OURS["labelsieve-embedded"] if name.endswith(EMBEDDED) else {}
    with threadpool_limits(1):
        lines, _ = replay_decisions(stream, Conditions(percent), settings=settings, in_process=True)
    pairs = [(line["confidence"] or 0, line["prediction"] == y) for line, y in zip(lines, stream.labels, strict=True)]
    return np.array(pairs[len(pairs) * 3 // 4 :]).T


def worst_gap(confidences: NDArray[np.float64], right: NDArray[np.float64], fifths: NDArray[np.int64]) -> str:
    """Confidence less accuracy, in points, with its standard error, in the fifth where it is largest."""
    parts = [(confidences - right)[fifths == fifth] for fifth in range(5)]
    gaps = max((part for part in parts if len(part) >= FEWEST_IN_A_FIFTH), key=lambda part: abs(part.mean()))
    return f"{100 * gaps.mean():+.1f} ± {100 * gaps.std() / len(gaps) ** 0.5:.1f}"


def coverage(confidences: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    """The largest share of the events, surest first, that is right often enough."""
    precisions = right[(-confidences).argsort()].cumsum() / np.arange(1, len(right) + 1)
    return (np.flatnonzero(precisions >= PRECISION).max(initial=-1) + 1) / len(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--streams", nargs="+", default=[*TABULAR, *DRIFTING, *STREAMS], help=f"NAME{EMBEDDED} embeds its text")
    add("--budgets", nargs="+", type=float, default=[3, 10, 15], metavar="PERCENT")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, rows = parser.parse_args(), []
    with ProcessPoolExecutor(os.cpu_count()) as workers:
        jobs = {
            job: workers.map(partial(late_predictions, arguments.data, *job), arguments.seeds)
            for job in product(arguments.streams, arguments.budgets)
        }
        for (name, percent), runs in jobs.items():
            confidences, right = np.hstack(list(runs))
            by_range = (confidences * 5).astype(np.int64).clip(max=4)
            by_rank = confidences.argsort().argsort() * 5 // len(right)
            gaps = (worst_gap(confidences, right, fifths) for fifths in (by_range, by_rank))
            rows.append([name, f"{percent:g}%", *gaps, f"{coverage(confidences, right):.0%}"])
    print(
        markdown(
            ["Stream", "Budget", "Fifths of the range", "Fifths of the events", f"Covered at {PRECISION:.0%}"], rows
        )
    )


if __name__ == "__main__":
    main()
