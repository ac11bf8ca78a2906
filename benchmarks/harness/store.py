"""Keeps each run's outcome in a file, so that tables and plots need no new run."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness.protocol import Conditions, Outcome

RESULTS = Path(__file__).parents[1] / "results"

Runs = dict[str, dict[str, list[Outcome]]]
"""Outcomes by model and then by stream, one for each seed."""


def save_outcome(folder: Path, conditions: Conditions, model: str, stream: str, seed: int, outcome: Outcome) -> None:
    path = folder / str(conditions) / model / f"{stream}.{seed}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(outcome)))


def load_runs(folder: Path, conditions: Conditions, streams: Sequence[str], seeds: Sequence[int]) -> Runs:
    runs: Runs = defaultdict(lambda: defaultdict(list))
    for path in sorted((folder / str(conditions)).glob("*/*.json")):
        stream, seed = path.stem.rsplit(".", 1)
        if stream in streams and int(seed) in seeds:
            runs[path.parent.name][stream].append(Outcome(**json.loads(path.read_text())))
    return {model: dict(by_stream) for model, by_stream in runs.items()}
