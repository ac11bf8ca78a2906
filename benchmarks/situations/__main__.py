"""Runs each stream under each situation, and prints how it fares beside its twin."""

import argparse
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.harness.tables import markdown
from benchmarks.situations.catalogue import SITUATIONS
from benchmarks.situations.runs import run_stream
from benchmarks.situations.verdict import Measures, Verdict

STREAMS = ("adult", "magic", "pendigits", "sms_spam")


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
