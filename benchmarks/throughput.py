"""Events a second through the daemon: a backlog of 30-number events, predictions on, 1,000 labels learned."""

import argparse
import json
import time
from contextlib import closing

from benchmarks.deployment import Deployment, Events, cpu_seconds, peak_megabytes, report, truth
from labelsieve.service.reports import decode_report
from labelsieve.streams.transport import read_until
from tools.replica import Replica, total

LABELS, WARM_UP_EVENTS, CHUNK = 1000, 20_000, 50_000


def warm_up(deployment: Deployment, events: Events) -> None:
    """Leave a log with a model that has learned its labels and seen the stream."""
    daemon = deployment.start()
    for topic, values in ("events", events.take(WARM_UP_EVENTS)), ("labels", events.labelled(LABELS)):
        deployment.send(topic, values)
        deployment.wait_until_caught_up()
    daemon.stop()


def score_backlog(deployment: Deployment, role: str, count: int) -> None:
    """Timed from the daemon's first committed batch, so without its start."""
    daemon = deployment.start(role)
    deployment.until(lambda: daemon.ready() and _scored(daemon))
    before, cpu_before, started = _scored(daemon), cpu_seconds(daemon), time.monotonic()
    deployment.until(lambda: _scored(daemon) == count, pause=0.5)
    seconds = time.monotonic() - started
    if role == "all":
        deployment.wait_until_caught_up()
    cpu, timed = cpu_seconds(daemon) - cpu_before, count - before
    report(
        role=role,
        events_timed=timed,
        events_per_second=round(timed / seconds),
        events_per_cpu_second=round(timed / cpu),
        cpu_microseconds_per_event=1e6 * cpu / timed,
        peak_megabytes=round(peak_megabytes(daemon)),
        labels=total(daemon.metrics(), "labels_total") or None,
    )
    daemon.stop()


def learn_backlog(deployment: Deployment, count: int) -> None:
    """The learner alone on what the scorer has left for it. Its restore is counted, its imports are not."""
    topic, candidates, size = deployment.settings.topic("candidates"), 0, 0
    with closing(deployment.log.reader([topic])) as reader:
        for records in read_until(reader, deployment.log.ends([topic])):
            size += sum(len(record.value or b"") for record in records)
            for each in (decode_report(record.value or b"") for record in records):
                candidates += len(each.candidates) + len(each.sample) + bool(each.draw)
    daemon = deployment.start("learner")
    deployment.until(daemon.metrics, pause=0.05)
    cpu_before = cpu_seconds(daemon)
    deployment.wait_until_caught_up()
    cpu = cpu_seconds(daemon) - cpu_before
    report(
        role="learner",
        candidates=candidates,
        candidates_per_event=candidates / count,
        candidate_bytes_per_event=size / count,
        cpu_microseconds_per_candidate=1e6 * cpu / candidates,
        requests=total(daemon.metrics(), "requests_total"),
        peak_megabytes=round(peak_megabytes(daemon)),
    )


def check_predictions(deployment: Deployment, sample: list[bytes], expected: int) -> None:
    truths = {event["id"]: truth(event) for event in map(json.loads, sample)}
    topic, found, wrong = deployment.settings.topic("predictions"), 0, 0
    with closing(deployment.log.reader([topic])) as reader:
        for records in read_until(reader, deployment.log.ends([topic])):
            found += len(records)
            for body in (json.loads(record.value or b"") for record in records):
                wrong += body["id"] in truths and body["prediction"] != truths[body["id"]]
    report(predictions=found, expected=expected, error=wrong / len(truths))


def _scored(daemon: Replica) -> int:
    return total(daemon.metrics(), "events_total")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--transport", choices=["kafka", "embedded"], default="kafka")
    parser.add_argument("--budget", default="1000/day")
    parser.add_argument("--strategy", default="ntk")
    parser.add_argument("--apart", action="store_true", help="time the scorer and then the learner, each alone")
    options, events = parser.parse_args(), Events()
    with Deployment(options.transport, budget=options.budget, model__strategy=options.strategy) as deployment:
        warm_up(deployment, events)
        for start in range(0, options.events, CHUNK):
            deployment.send("events", last := events.take(min(CHUNK, options.events - start)))
        if options.apart:
            score_backlog(deployment, "scorer", options.events)
            learn_backlog(deployment, options.events)
        else:
            with deployment.labeller():
                score_backlog(deployment, "all", options.events)
        check_predictions(deployment, last, WARM_UP_EVENTS + options.events)


if __name__ == "__main__":
    main()
