"""CPU seconds of whole commands, start-up included: `replay` and `predict` beside the peers' loops, and `--help`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import msgspec

from benchmarks.harness.tables import markdown
from benchmarks.harness.workloads import WORKLOADS, Workload
from benchmarks.service.api.peers import PEERS
from benchmarks.service.commands.peer_loop import labelled_rows

SHARE, LABELS, CHUNK = 0.001, 1000, 10_000
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Run(NamedTuple):
    cpu_seconds: float
    seconds: float
    peak_megabytes: float
    output: bytes


def run(module: str, *arguments: object) -> Run:
    started, command = time.monotonic(), [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Run(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6, output)


def write_rows(folder: Path, workload: Workload, count: int, seed: int) -> Path:
    """CSV for named numbers, and JSON Lines for an embedding."""
    path = folder / f"{seed}.{'jsonl' if workload.embedding else 'csv'}"
    with path.open("wb") as file:
        if not workload.embedding:
            file.write(",".join([*workload.names, "label\n"]).encode())
        for start in range(0, count, CHUNK):
            events = workload.events(min(CHUNK, count - start), 1000 * seed + start // CHUNK)
            for event, label in zip(events, workload.labels(events), strict=True):
                if workload.embedding:
                    file.write(msgspec.json.encode(event | {"label": label}) + b"\n")
                else:
                    file.write(b"%b,%b\n" % (msgspec.json.encode(list(event.values()))[1:-1], label.encode()))
    return path


def replays(name: str, file: Path, peers: list[str]) -> dict[str, tuple[Run, float]]:
    runs = {peer: run("benchmarks.service.commands.peer_loop", "replay", peer, name, file, SHARE) for peer in peers}
    runs["labelsieve"] = run("labelsieve", "replay", file, "--label", "label", "--budget", f"{SHARE:.1%}", "--json")
    return {who: (each, json.loads(each.output)["error"]) for who, each in runs.items()}


def save_model(workload_name: str, examples: Path, path: Path) -> None:
    from benchmarks.service.api.speed import synthetic, taught

    events, labels = zip(*labelled_rows(examples), strict=True)
    taught(synthetic(WORKLOADS[workload_name], 3), (list(events), list(labels))).model().save(path)


def predictions(name: str, file: Path, peers: list[str]) -> dict[str, tuple[Run, float]]:
    workload, output, model = WORKLOADS[name], file.with_name("out.jsonl"), file.with_name("learned.model")
    examples = write_rows(file.parent, workload, LABELS, seed=1)
    # In a process of its own, since a child's peak memory is never less than its parent's.
    with ProcessPoolExecutor(1) as apart:
        apart.submit(save_model, workload_name=name, examples=examples, path=model).result()

    def judged(done: Run) -> tuple[Run, float]:
        with output.open("rb") as lines:
            pairs = zip(map(msgspec.json.decode, lines), labelled_rows(file), strict=True)
            return done, fmean(line["prediction"] != label for line, (_, label) in pairs)

    runs = {
        peer: judged(run("benchmarks.service.commands.peer_loop", "predict", peer, name, file, examples, output))
        for peer in peers
    }
    return runs | {"labelsieve": judged(run("labelsieve", "predict", model, file, "--output", output))}


def main() -> None:
    commands = {"replay": replays, "predict": predictions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", nargs="+", choices=commands, default=list(commands))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 1_000_000])
    options, table = parser.parse_args(), []
    for name, rows in ((name, rows) for name in options.workloads for rows in options.rows):
        with tempfile.TemporaryDirectory() as folder:
            file = write_rows(Path(folder), WORKLOADS[name], rows, seed=2)
            for command in options.commands:
                for who, (done, error) in commands[command](name, file, options.peers).items():
                    figures = f"{done.cpu_seconds:.1f}", f"{done.peak_megabytes:,.0f}", f"{error:.1%}"
                    table.append([command, name, f"{rows:,}", who, *figures])
    print(markdown(["Command", "Workload", "Rows", "By", "CPU s", "Peak MB", "Error"], table))
    print(f"\n`labelsieve --help`: {median(run('labelsieve', '--help').seconds for _ in range(9)):.2f} s")


if __name__ == "__main__":
    main()
