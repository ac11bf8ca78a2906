"""Runs labelsieve on a stream's raw file, through its `replay` command."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.datasets import Stream
from benchmarks.protocol import BATCH, Conditions, Decisions, Outcome, judge


def run_labelsieve(
    stream: Stream, conditions: Conditions, options: Sequence[str] = (), settings: Mapping[str, str] | None = None
) -> Outcome:
    """`options` are further options of `replay`, and `settings` are LABELSIEVE_* environment variables."""
    with tempfile.TemporaryDirectory() as folder:
        rows, decisions = Path(folder, "rows.csv"), Path(folder, "decisions.jsonl")
        stream.write_csv(rows)
        command = [
            *(Path(sys.executable).with_name("labelsieve"), "replay", rows, "--label", "label"),
            *("--budget", f"{conditions.percent:g}%", "--quiz-share", "0", "--batch", str(BATCH)),
            *("--delay", str(conditions.delay), "--seed", str(stream.seed), "--decisions", decisions, "--json"),
            *options,
        ]
        started = _cpu_seconds_of_children()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, **(settings or {})})
        return judge(stream, conditions, read_decisions(decisions), _cpu_seconds_of_children() - started)


def read_decisions(path: Path) -> Decisions:
    with path.open(encoding="utf-8") as file:
        lines = [json.loads(line) for line in file]
    return Decisions(
        predictions=[line["prediction"] for line in lines],
        requested=[line["request"] is not None for line in lines],
        confidences=[line["confidence"] for line in lines],
    )


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
