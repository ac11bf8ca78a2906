"""Events a CPU second from Python dicts on one core: labelsieve with its defaults, beside river and Vowpal Wabbit."""

import argparse
import gc
import time
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean

from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.messy_workloads import EVERY_WORKLOAD
from benchmarks.harness.tables import markdown
from benchmarks.harness.workloads import Event, Layout, Workload
from benchmarks.service.api.peers import PEERS, Peer, peers_for
from labelsieve import Sieve

LABELS, SEEN, ROUNDS = 1000, 200_000, 10
EVENTS, PEER_EVENTS, SINGLE_EVENTS = 20_000, 2000, 500

Predict = Callable[[Sequence[Event]], Sequence[object]]
Draw = Callable[[int], tuple[list[Event], list[str]]]
"""Gives this many further events, with their labels."""


def synthetic(workload: Workload, seed: int) -> Draw:
    seeds = iter(range(1000 * seed, 1000 * (seed + 1)))

    def draw(count: int) -> tuple[list[Event], list[str]]:
        events = workload.events(count, next(seeds))
        return events, workload.labels(events)

    return draw


def real(data: Path, name: str, seed: int) -> tuple[Layout, Draw]:
    """A data set of numbers. The first rows drawn are those that are learned, and they do not come again."""
    stream = load_stream(data, name, seed, limit=None)
    layout = Layout(len(stream.columns), sorted(set(stream.labels)))
    rows = [
        (dict(zip(layout.names, map(float, row), strict=True)), y)
        for row, y in zip(stream.rows, stream.labels, strict=True)
    ]
    source = chain(rows[:LABELS], chain.from_iterable(iter(lambda: rows[LABELS:], None)))

    def draw(count: int) -> tuple[list[Event], list[str]]:
        taken = [next(source) for _ in range(count)]
        return [dict(event) for event, _ in taken], [label for _, label in taken]

    return layout, draw


def taught(draw: Draw, labelled: tuple[list[Event], list[str]]) -> Sieve:
    """It has learned the labels and seen the stream."""
    sieve = Sieve()
    for _ in range(SEEN // 2000):
        sieve.process(draw(2000)[0])
    sieve.teach(*labelled)
    sieve.process(draw(1000)[0])
    return sieve


def in_batches(call: Callable[[Sequence[Event]], Sequence[object]], size: int) -> Predict:
    return lambda events: [
        each.prediction for start in range(0, len(events), size) for each in call(events[start : start + size])
    ]


def one_by_one(peer: Peer) -> Predict:
    return lambda events: [peer.decide(event)[0] for event in events]


def race(runners: dict[str, tuple[Predict, int]], draw: Draw) -> dict[str, tuple[float, float]]:
    """Events a CPU second and error. The runners take turns, so that a busy moment does not favour one."""
    seconds, errors = dict.fromkeys(runners, 0.0), {name: [] for name in runners}
    for _ in range(ROUNDS):
        events, labels = draw(EVENTS)
        gc.collect()
        for name, (predict, count) in runners.items():
            started = time.process_time()
            said = predict(events[:count])
            seconds[name] += time.process_time() - started
            errors[name] += map(str.__ne__, labels, map(str, said), strict=False)
    return {name: (len(errors[name]) / seconds[name], fmean(errors[name])) for name in runners}


def compare(layout: Layout, draw: Draw, many_labels: int) -> dict[str, str]:
    labelled, runners = draw(LABELS), {}
    for name in peers_for(layout):
        peer = PEERS[name](layout)
        for event, label in zip(*labelled, strict=True):
            peer.learn(event, label)
        runners[name] = one_by_one(peer), PEER_EVENTS
    sieve = taught(draw, labelled)
    for size, count in (2000, EVENTS), (100, EVENTS), (1, SINGLE_EVENTS):
        runners[f"`Sieve.process`, {size:,} at a time"] = in_batches(sieve.process, size), count
    for size, count in (2000, EVENTS), (1, SINGLE_EVENTS):
        runners[f"`Model.predict`, {size:,} at a time"] = in_batches(sieve.model().predict, size), count
    if many_labels:
        older = taught(draw, draw(many_labels))
        runners[f"`Sieve.process`, 2,000 at a time, {many_labels:,} labels"] = in_batches(older.process, 2000), EVENTS
    results = race(runners, draw)
    fastest = max(results[name][0] for name in peers_for(layout))
    return {name: f"{rate:,.0f} ({rate / fastest:.2f}x), {error:.1%}" for name, (rate, error) in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", choices=EVERY_WORKLOAD, default=list(EVERY_WORKLOAD))
    parser.add_argument("--data", type=Path, help="the folder of the real data sets")
    parser.add_argument("--real", nargs="*", default=["magic", "letter", "spambase"], help="used with --data")
    parser.add_argument("--many-labels", type=int, default=20_000, help="0 leaves that row out")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    columns = {}
    with threadpool_limits(1):
        for name in options.workloads:
            columns[name] = compare(
                EVERY_WORKLOAD[name], synthetic(EVERY_WORKLOAD[name], options.seed), options.many_labels
            )
        for name in options.real if options.data else []:
            columns[name] = compare(*real(options.data, name, options.seed), many_labels=0)
    names = dict.fromkeys(chain.from_iterable(columns.values()))
    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in names]
    print(markdown(["Events a CPU second (against the fastest peer), error", *columns], rows))


if __name__ == "__main__":
    main()
