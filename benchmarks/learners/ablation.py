"""What each part of the pool contributes: the error of each member alone, and of the pool without it."""

import argparse
import itertools
import json
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import GROUPS, TABULAR, load_stream
from benchmarks.harness.protocol import Conditions
from benchmarks.harness.replays import run_labelsieve
from benchmarks.harness.store import RESULTS, load_runs, save_outcome
from benchmarks.harness.tables import error_table
from labelsieve.learners.options import ModelOptions

MEMBERS = ModelOptions().members
VARIANTS = {
    "pool": MEMBERS,
    **{f"only-{name}": (name,) for name in (*MEMBERS, "frozen-finite")},
    **{f"without-{name}": tuple(other for other in MEMBERS if other != name) for name in MEMBERS},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS), help="the table also shows stored runs")
    add("--streams", nargs="+", default=TABULAR, help=f"names, or the groups {', '.join(GROUPS)}")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--results", type=Path, default=RESULTS / "ablation", help="where runs are stored")
    arguments, conditions = parser.parse_args(), Conditions()
    streams = [stream for name in arguments.streams for stream in GROUPS.get(name, [name])]
    with threadpool_limits(1):
        for name, seed, variant in itertools.product(streams, arguments.seeds, arguments.variants):
            settings = {"LABELSIEVE_MODEL__MEMBERS": json.dumps(VARIANTS[variant])}
            outcome = run_labelsieve(load_stream(arguments.data, name, seed), conditions, (), settings, in_process=True)
            save_outcome(arguments.results, conditions, variant, name, seed, outcome)
    print(error_table(load_runs(arguments.results, conditions, streams, arguments.seeds), streams, {}))


if __name__ == "__main__":
    main()
