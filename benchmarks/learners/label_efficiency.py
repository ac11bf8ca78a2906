"""Error at a fixed label budget: labelsieve beside streaming peers, refitted baselines and active learners."""

import argparse
import itertools
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness.active_peers import OWN_RULE
from benchmarks.harness.datasets import DRIFTING, GROUPS, TABULAR, load_stream, prepared_features
from benchmarks.harness.peers import PEERS, REFITTED, STREAMING
from benchmarks.harness.plots import plot_learning_curves
from benchmarks.harness.protocol import Conditions, run_peer
from benchmarks.harness.replays import run_labelsieve
from benchmarks.harness.store import RESULTS, load_runs, save_outcome
from benchmarks.harness.tables import averaged, error_table, table

FAMILIES = {"streaming": STREAMING, "refitted": REFITTED, "own-rule": OWN_RULE}
EVERY_PEER = [*PEERS, *OWN_RULE]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add(
        "--models",
        nargs="*",
        default=["labelsieve", *EVERY_PEER],
        help=f"what to run: labelsieve, labelsieve-STRATEGY, peers, {', '.join([*FAMILIES, *EVERY_PEER])}; "
        "the tables also show stored runs, and with no name here only those",
    )
    add("--streams", nargs="+", default=[*TABULAR, *DRIFTING], help=f"names, or the groups {', '.join(GROUPS)}")
    add("--budgets", nargs="+", type=float, default=[3], metavar="PERCENT")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--delay", type=int, default=0, metavar="EVENTS", help="how late the answers come")
    add("--wrong", type=float, default=0, metavar="SHARE", help="the share of answers that are wrong")
    add("--in-process", action="store_true", help="run labelsieve without a new process: no start-up in CPU seconds")
    add("--results", type=Path, default=RESULTS / "label-efficiency", help="where runs are stored")
    add("--plot", type=Path, metavar="OUT.png", help="draw learning curves for the first budget")
    arguments = parser.parse_args()
    model_groups = FAMILIES | {"peers": EVERY_PEER}
    arguments.models = [model for name in arguments.models for model in model_groups.get(name, [name])]
    arguments.streams = [stream for name in arguments.streams for stream in GROUPS.get(name, [name])]
    for model in arguments.models:
        if model not in EVERY_PEER and model.partition("-")[0] != "labelsieve":
            parser.error(f"there is no model named {model}")
    return arguments


def run_models(arguments: argparse.Namespace, conditions: Conditions) -> None:
    for name, seed in itertools.product(arguments.streams, arguments.seeds):
        stream = load_stream(arguments.data, name, seed).with_wrong_answers(conditions.wrong)
        features = prepared_features(stream) if set(EVERY_PEER) & set(arguments.models) else None
        for model in arguments.models:
            if model in EVERY_PEER:
                settings = OWN_RULE[model](conditions.percent / 100) if model in OWN_RULE else [PEERS[model]]
                outcomes = [run_peer(make_peer, stream, features, conditions) for make_peer in settings]
                outcome = min(outcomes, key=lambda each: each.error)
            else:
                strategy = model.partition("-")[2]
                options = ["--strategy", strategy] if strategy else []
                outcome = run_labelsieve(stream, conditions, options, in_process=arguments.in_process)
            save_outcome(arguments.results, conditions, model, name, seed, outcome)
            figures = f"error {outcome.error:.2%}, {outcome.labels} labels, {outcome.cpu_seconds:.1f} CPU s"
            print(f"{name}, seed {seed}, {model}: {figures}", file=sys.stderr)


def print_tables(arguments: argparse.Namespace, conditions: Conditions) -> None:
    streams = arguments.streams
    runs = load_runs(arguments.results, conditions, streams, arguments.seeds)
    ours = {model: by_stream for model, by_stream in runs.items() if model not in EVERY_PEER}
    seeds = {model: {name: len(found) for name, found in by_stream.items()} for model, by_stream in runs.items()}
    # Before the first answer the peers guess, while labelsieve predicts null, which is always wrong.
    tables = [error_table(runs, streams, FAMILIES, skipped) for skipped in (0, conditions.blind_batches)]
    if any(count != len(arguments.seeds) for row in seeds.values() for count in row.values()):
        tables.append(table("Seeds", seeds, streams, "d"))
    # The other peers are steered to spend it all.
    if free := {model: by_stream for model, by_stream in runs.items() if model not in PEERS}:
        tables.append(table("Labels", averaged(free, lambda run: run.labels), streams, ".0f"))
    if ours:
        tables += [
            table("CPU seconds", averaged(ours, lambda run: run.cpu_seconds), streams, ".1f"),
            table("Calibration error, last quarter", averaged(ours, lambda run: run.calibration_error), streams, ".3f"),
        ]
    print(f"Budget {conditions.percent:g}%, answers {conditions.delay} events late, {conditions.wrong:.0%} wrong\n")
    print(*tables, sep="\n\n", end="\n\n")


def main() -> None:
    arguments = parse_arguments()
    all_conditions = [Conditions(percent, arguments.delay, arguments.wrong) for percent in arguments.budgets]
    for conditions in all_conditions:
        if arguments.models:
            with threadpool_limits(1):
                run_models(arguments, conditions)
        print_tables(arguments, conditions)
    if arguments.plot:
        runs = load_runs(arguments.results, all_conditions[0], arguments.streams, arguments.seeds)
        plot_learning_curves(runs, arguments.streams, arguments.plot)


if __name__ == "__main__":
    main()
