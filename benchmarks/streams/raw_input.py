"""What raw input costs: error with useless columns, and memory and time with endless identifiers."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import psutil

from benchmarks.harness.datasets import Stream, load_stream
from benchmarks.harness.protocol import Conditions
from benchmarks.harness.replays import run_labelsieve
from benchmarks.harness.tables import markdown

START_MILLISECONDS = 1_700_000_000_000
YEAR_MILLISECONDS = 365 * 86_400_000
CLOCKS: dict[str, Callable[[int, random.Random], int]] = {
    "an event a second": lambda row, draw: row * 1000 + draw.randrange(1000),
    "an event every half hour": lambda row, draw: row * 1_800_000 + draw.randrange(1_800_000),
    "times in random order": lambda row, draw: draw.randrange(YEAR_MILLISECONDS),
}


def _uuid(draw: random.Random) -> str:
    return str(uuid.UUID(int=draw.getrandbits(128), version=4))


def with_junk(stream: Stream, clock: Callable[[int, random.Random], int]) -> Stream:
    """Adds a UUID, an epoch time and a constant, under names that give no hint, and makes 0.1% of values 1e200."""
    draw = random.Random(stream.seed)
    rows = [
        [
            *("1e200" if draw.random() < 0.001 else cell for cell in row),
            *(_uuid(draw), str(START_MILLISECONDS + clock(index, draw)), "7"),
        ]
        for index, row in enumerate(stream.rows)
    ]
    return replace(stream, columns=[*stream.columns, "x1", "x2", "x3"], rows=rows)


def junk_columns(arguments: argparse.Namespace) -> str:
    streams = [load_stream(arguments.data, "magic", seed) for seed in arguments.seeds]
    versions = {"clean": streams}
    versions |= {f"junk, {name}": [with_junk(stream, clock) for stream in streams] for name, clock in CLOCKS.items()}
    errors = {
        name: [100 * run_labelsieve(stream, Conditions(), in_process=True).error for stream in version]
        for name, version in versions.items()
    }
    return markdown(
        ["magic", "Error, %", "Rise", "By seed"],
        [
            [
                name,
                f"{fmean(runs):.2f}",
                f"{fmean(runs) - fmean(errors['clean']):+.2f}",
                str([round(e, 2) for e in runs]),
            ]
            for name, runs in errors.items()
        ],
    )


def endless_identifiers(arguments: argparse.Namespace) -> str:
    stream = load_stream(arguments.data, "magic", seed=0, limit=None)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (arguments.events // 10, arguments.events):
            path = Path(folder, "events.jsonl")
            _write_events_with_uuids(path, stream, count)
            for budget in arguments.budgets:
                seconds, megabytes = _watch_replay(path, budget)
                quarters = [max(megabytes[: len(megabytes) * quarter // 4 + 1]) for quarter in (1, 2, 3, 4)]
                rows.append([budget, f"{count:,}", f"{seconds:.1f}", ", ".join(f"{size:.0f}" for size in quarters)])
    return markdown(["Budget", "Events", "CPU seconds", "Peak MB by the end of each quarter"], sorted(rows))


def _write_events_with_uuids(path: Path, stream: Stream, count: int) -> None:
    draw = random.Random(0)
    features = [dict(zip(stream.columns, map(float, row), strict=True)) for row in stream.rows]
    with path.open("w") as file:
        for row in draw.choices(range(len(features)), k=count):
            event = {**features[row], "session": _uuid(draw), _uuid(draw): 1, "label": stream.labels[row]}
            print(json.dumps(event), file=file)


def _watch_replay(path: Path, budget: str) -> tuple[float, list[float]]:
    """CPU seconds, and resident megabytes ten times a second."""
    command = [Path(sys.executable).with_name("labelsieve"), "replay", path, "--label", "label", "--budget", budget]
    before = psutil.Process().cpu_times()
    megabytes = []
    with psutil.Popen([*command, "--json"], stdout=subprocess.DEVNULL) as replay:
        while replay.poll() is None:
            megabytes.append(replay.memory_info().rss / 1e6)
            time.sleep(0.1)
    if replay.returncode:
        raise RuntimeError(f"replay ended with status {replay.returncode}")
    after = psutil.Process().cpu_times()
    return after.children_user + after.children_system - before.children_user - before.children_system, megabytes


PARTS = {"junk": junk_columns, "identifiers": endless_identifiers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="for junk")
    add("--events", type=int, default=2_000_000, help="for identifiers; a tenth as many are run too")
    add("--budgets", nargs="+", default=["0.01%", "0.1%"], help="for identifiers")
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(PARTS[part](arguments), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
