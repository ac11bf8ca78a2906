"""The loop that a peer's user would write in place of `replay` or `predict`. `speed_files` runs it as a process."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks.harness.workloads import WORKLOADS, Event
from benchmarks.service.api.peers import PEERS, Peer

ADVANCE = 20


def labelled_rows(path: Path) -> Iterator[tuple[Event, str]]:
    """The csv module is a third quicker than river's own reader."""
    if path.suffix == ".jsonl":
        with path.open("rb") as lines:
            yield from ((event, event.pop("label")) for event in map(orjson.loads, lines))
        return
    with path.open(newline="") as file:
        rows = csv.reader(file)
        names = next(rows)[:-1]
        for row in rows:
            yield dict(zip(names, map(float, row))), row[-1]  # noqa: B905 - names end before the label


def replay(peer: Peer, path: Path, share: float) -> None:
    events = labels = mistakes = 0
    for event, label in labelled_rows(path):
        prediction, _, ask = peer.decide(event)
        events += 1
        mistakes += prediction != label
        if (ask or labels < ADVANCE) and labels + 1 <= ADVANCE + share * events:
            peer.learn(event, label)
            labels += 1
    print(orjson.dumps({"events": events, "labels": labels, "error": mistakes / events}).decode())


def predict(peer: Peer, path: Path, examples: Path, output: Path) -> None:
    for event, label in labelled_rows(examples):
        peer.learn(event, label)
    with output.open("wb") as out:
        for number, (event, _) in enumerate(labelled_rows(path)):
            prediction, confidence, _ = peer.decide(event)
            line = {"id": str(number), "prediction": prediction, "confidence": confidence}
            out.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    command, peer_name, workload, file, *rest = sys.argv[1:]
    model = PEERS[peer_name](WORKLOADS[workload])
    if command == "replay":
        replay(model, Path(file), float(rest[0]))
    else:
        predict(model, Path(file), *map(Path, rest))
