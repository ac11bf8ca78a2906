"""Runs labelsieve on a stream's raw file, through its `replay` command."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typer.testing import CliRunner

from benchmarks.harness.datasets import Stream
from benchmarks.harness.protocol import BATCH, Conditions, Decisions, Outcome, judge
from labelsieve.service.commands.main import app


def run_labelsieve(
    stream: Stream,
    conditions: Conditions,
    options: Sequence[str] = (),
    settings: Mapping[str, str] | None = None,
    in_process: bool = False,
) -> Outcome:
    lines, cpu_seconds = replay_decisions(stream, conditions, options, settings, in_process)
    return judge(stream, conditions, _as_decisions(lines), cpu_seconds)


def replay_decisions(
    stream: Stream,
    conditions: Conditions,
    options: Sequence[str] = (),
    settings: Mapping[str, str] | None = None,
    in_process: bool = False,
) -> tuple[list[dict[str, Any]], float]:
    """The lines of `--decisions`, and the CPU seconds.

    `options` are further options of `replay`, and `settings` are LABELSIEVE_* environment variables.

    `in_process` saves the command's start-up, which then is missing from the CPU seconds too.
    """
    with tempfile.TemporaryDirectory() as folder:
        rows, decisions = Path(folder, "rows.csv"), Path(folder, "decisions.jsonl")
        stream.write_csv(rows)
        arguments = [
            *("replay", str(rows), "--label", "label", "--decisions", str(decisions), "--json"),
            *("--budget", f"{conditions.percent:g}%", "--quiz-share", "0", "--batch", str(BATCH)),
            *("--delay", str(conditions.delay), "--seed", str(stream.seed), *options),
        ]
        started = _cpu_seconds()
        (_run_here if in_process else _run_apart)(arguments, settings or {})
        cpu_seconds = _cpu_seconds() - started
        return [json.loads(line) for line in decisions.read_bytes().splitlines()], cpu_seconds


def _run_here(arguments: Sequence[str], settings: Mapping[str, str]) -> None:
    result = CliRunner().invoke(app, arguments, env=settings, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"replay failed: {result.output}")


def _run_apart(arguments: Sequence[str], settings: Mapping[str, str]) -> None:
    command = [sys.executable, "-m", "labelsieve", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, **settings})


def _as_decisions(lines: Sequence[Mapping[str, Any]]) -> Decisions:
    return Decisions(
        predictions=[line["prediction"] for line in lines],
        requested=[line["request"] is not None for line in lines],
        confidences=[line["confidence"] for line in lines],
    )


def _cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])
