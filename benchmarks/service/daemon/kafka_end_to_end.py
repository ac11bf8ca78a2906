"""The daemon as an independent client sees it: kcat feeds adult, answers the requests and audits, around a kill -9."""

import argparse
import json
import subprocess
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.deployment import Deployment, report
from tools.replica import total

CHUNK = 2000


def produce(deployment: Deployment, short: str, values: list[bytes]) -> None:
    command = ["kcat", "-P", "-b", str(deployment.address), "-t", deployment.settings.topic(short)]
    subprocess.run(command, input=b"\n".join(values), check=True)


def consume(deployment: Deployment, short: str, offset: int = 0) -> list[tuple[int, Any]]:
    """The offsets and bodies of a topic's committed records."""
    place = ["-b", str(deployment.address), "-t", deployment.settings.topic(short), "-o", str(offset)]
    command = ["kcat", "-C", *place, "-e", "-q", "-X", "isolation.level=read_committed", "-f", "[%o,%s]\n"]
    return [tuple(json.loads(line)) for line in subprocess.check_output(command).splitlines()]


def typed(cell: str) -> object:
    return int(cell) if cell.isdigit() else cell or None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--budget", default="1%")
    options = parser.parse_args()
    stream = load_stream(options.data, "adult", seed=0, limit=None)
    rows = list(islice(cycle(zip(stream.rows, stream.labels, strict=True)), options.events))
    events = [
        json.dumps({"id": str(number), **dict(zip(stream.columns, map(typed, cells), strict=True))}).encode()
        for number, (cells, _) in enumerate(rows)
    ]
    with Deployment("kafka-python", budget=options.budget) as deployment:
        daemon, unanswered = deployment.start(), 0
        deployment.until(daemon.ready)
        for chunk, start in enumerate(range(0, len(events), CHUNK)):
            produce(deployment, "events", events[start : start + CHUNK])
            if chunk == len(events) // CHUNK // 2:
                time.sleep(0.05)  # Into the middle of this chunk.
                daemon.kill()
                daemon = deployment.start()
            deployment.until(lambda d=daemon, n=start: total(d.metrics(), "learner_events_total") > n)
            if requests := consume(deployment, "requests", unanswered):
                unanswered = requests[-1][0] + 1
                labels = [{"id": body["id"], "label": rows[int(body["id"])][1]} for _, body in requests]
                produce(deployment, "labels", [json.dumps(label).encode() for label in labels])
        deployment.wait_until_caught_up()
        metrics = daemon.metrics()
        daemon.stop()
        predictions = [body for _, body in consume(deployment, "predictions")]
        asked = Counter(body["id"] for _, body in consume(deployment, "requests"))
    predicted = Counter(body["id"] for body in predictions)
    wrong = {int(body["id"]): body["prediction"] != rows[int(body["id"])][1] for body in predictions}
    spans = [(0, 2000), (2000, 6000), (6000, 20_000), (20_000, len(stream.rows)), (len(stream.rows), len(events))]
    report(
        events_with_exactly_one_prediction=sum(predicted[str(number)] == 1 for number in range(len(events))),
        predictions=len(predictions),
        requests=asked.total(),
        repeated_request_ids=asked.total() - len(asked),
        query_rate_metric=metrics["labelsieve_query_rate"],
        error_by_events={
            f"{a}-{b}": round(fmean(wrong[n] for n in range(a, b)), 4) for a, b in spans if a < b <= len(events)
        },
    )


if __name__ == "__main__":
    main()
