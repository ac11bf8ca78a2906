"""Runs each stream under each situation, and prints how it fares beside its twin."""

import argparse
import hashlib
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import events_of
from benchmarks.situations.catalogue import SITUATIONS
from benchmarks.situations.interfaces import play
from benchmarks.situations.script import Script
from benchmarks.situations.verdict import Measures, Verdict

STREAMS = ("adult", "magic", "pendigits", "sms_spam")
MOST_EVENTS, LEAST_SPARE = 6000, 1500


def run_stream(data: Path, name: str, seed: int, situations: list[str], interface: str) -> dict[str, list[Measures]]:
    """Each situation's measures and its twin's. A script that several have is played once."""
    events = events_of(load_stream(data, name, seed))
    clean = Script.of(events, min(MOST_EVENTS, (len(events) - LEAST_SPARE) // 1000 * 1000), seed)
    known: dict[bytes, Measures | None] = {}

    def measures(script: Script) -> Measures | None:
        key = hashlib.sha256(repr(script).encode()).digest()
        if key not in known:
            played = play(script, interface)
            known[key] = played and Measures.of(script, played)
        return known[key]

    found = {}
    with threadpool_limits(1):
        for situation in situations:
            pair = SITUATIONS[situation].make(clean)
            if pair and (run := measures(pair[0])) and (twin := measures(pair[1])):
                found[situation] = [run, twin]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--situations", nargs="+", choices=SITUATIONS, default=list(SITUATIONS), metavar="NAME")
    add("--streams", nargs="+", default=STREAMS)
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--interface", choices=["python", "daemon", "replay"], default="python")
    arguments = parser.parse_args()
    jobs, by_stream = list(product(arguments.streams, arguments.seeds)), defaultdict(lambda: defaultdict(list))
    with ProcessPoolExecutor(os.cpu_count()) as workers:
        runs = [
            workers.submit(run_stream, arguments.data, *job, arguments.situations, arguments.interface) for job in jobs
        ]
        for (name, _), run in zip(jobs, runs, strict=True):
            for situation, pair in run.result().items():
                by_stream[situation][name].append(pair)
    rows = [table_row(name, by_stream[name], arguments.streams) for name in arguments.situations if name in by_stream]
    print(
        markdown(["Situation", *arguments.streams, "Mean", "Allowed", "Spent", "Covered", "Calibration", "Fails"], rows)
    )


def table_row(name: str, by_stream: dict[str, list[list[Measures]]], streams: list[str]) -> list[str]:
    def verdict(pairs: list[list[Measures]]) -> Verdict:
        return Verdict.of(*zip(*pairs, strict=True))

    def cost(of: Verdict) -> str:
        return f"{100 * (of.error - of.twin_error):+.1f}"

    overall, (_, allowance, spends) = verdict([pair for each in by_stream.values() for pair in each]), SITUATIONS[name]
    return [
        name,
        *(cost(verdict(by_stream[stream])) if stream in by_stream else "" for stream in streams),
        cost(overall),
        f"{100 * allowance:g}",
        f"{overall.spent:.0%}",
        f"{overall.covered}/{overall.intervals}",
        f"{overall.calibration:.3f} ({overall.twin_calibration:.3f})",
        ", ".join(overall.failures(allowance, spends)),
    ]


if __name__ == "__main__":
    main()
