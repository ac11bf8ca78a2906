"""At half of the daemon's peak load: the time from an event to its prediction, and from a label to its effect."""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import orjson

from benchmarks.harness.deployment import LOGS, Deployment, Events, report
from benchmarks.harness.workloads import WORKLOADS
from benchmarks.service.daemon.throughput import DAEMON, measure

TICK = 0.01
PROBE_TICKS = 400
"""A probe is an event that is sent with every tick, and labelled after a quarter of them."""


def feed(deployment: Deployment, events: Events, probes: list[int], per_tick: int, started: float) -> None:
    """Keeps to its schedule, and latency counts from the schedule, so that a stall hides nothing."""
    tick, last = 0, len(probes) * PROBE_TICKS
    while tick < last:
        time.sleep(max(started + tick * TICK - time.monotonic(), 0))
        due, messages = range(tick, min(max(int((time.monotonic() - started) / TICK), tick) + 1, last)), []
        for tick in due:
            probe = probes[tick // PROBE_TICKS]
            messages += deployment.messages("events", [*events.take(per_tick), events.named(b"p%d" % tick, probe)])
            if tick % PROBE_TICKS == PROBE_TICKS // 4:
                event = orjson.loads(events.named(b"", probe))
                label = {"id": event.pop("id") + f"probe-{probe}", "label": events.truth(probe), "event": event}
                messages += deployment.messages("labels", [orjson.dumps(label)])
        deployment.log.append(messages)
        tick = due.stop


def label_delays(answers: dict[int, tuple[float, dict]], truths: list[str]) -> Iterator[tuple[float, bool]]:
    """For each probe, the seconds from its label to a changed answer, and whether that answer is now right."""
    for number, truth in enumerate(truths):
        labelled = number * PROBE_TICKS + PROBE_TICKS // 4
        earlier = [answers[tick] for tick in range(number * PROBE_TICKS, labelled)]
        # One that was still waiting when the label came may have been scored with it.
        before = next((body for at, body in reversed(earlier) if at < labelled * TICK), earlier[0][1])
        later = map(answers.get, range(labelled, (number + 1) * PROBE_TICKS))
        changed = (
            (at - labelled * TICK, body["prediction"] == truth)
            for at, body in later
            if body["model"] > before["model"] and abs(body["confidence"] - before["confidence"]) > 0.001
        )
        yield min(changed, default=(np.inf, False))


def at_half_load(log: str, workload: str, count: int, probe_count: int) -> None:
    events = Events(WORKLOADS[workload])
    with Deployment(log) as deployment, ThreadPoolExecutor() as threads:
        peak = measure(deployment, DAEMON, workload, events, count).per_second
        said = (orjson.loads(value) for value in deployment.read("predictions"))
        wrong = [int(body["id"]) for body in said if body["prediction"] != events.truth(int(body["id"]))]
        probes, per_tick, first = wrong[-probe_count:], round(peak / 2 * TICK), events.made
        topic = deployment.settings.topic("predictions")
        reader = deployment.enter_context(closing(deployment.log.reader([topic], deployment.log.ends([topic]))))
        arrivals, started = [], time.monotonic() + 1
        feeding = threads.submit(feed, deployment, events, probes, per_tick, started)
        # It shares the processor with the daemon, so all that can wait is left until the end.
        expected = len(probes) * PROBE_TICKS * (per_tick + 1)
        while expected:
            if feeding.done():
                feeding.result()
            records = reader.read(50_000, timeout=0.1)
            arrivals.append((time.monotonic() - started, records))
            expected -= len(records)
    waits, answers = [], {}
    for now, records in arrivals:
        numbers = np.array([int(record.key) for record in records if record.key.isdigit()])
        waits.append(now - (numbers - first) // per_tick * TICK)
        answers |= {int(r.key[1:]): (now, orjson.loads(r.value)) for r in records if not r.key.isdigit()}
    median, p99, longest = np.percentile(1000 * np.concatenate(waits), [50, 99, 100]).round().tolist()
    delays, right = zip(*label_delays(answers, [events.truth(probe) for probe in probes]), strict=True)
    report(
        workload=workload,
        log=log,
        events_per_second=round(per_tick / TICK),
        median_ms=median,
        p99_ms=p99,
        longest_ms=longest,
        label_seconds=[round(delay, 2) for delay in delays],
        probes_put_right=sum(right),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--events", type=int, default=500_000, help="to find the peak; a fifth as many embeddings")
    parser.add_argument("--labels", type=int, default=6, help="one every four seconds")
    options = parser.parse_args()
    for workload in options.workloads:
        for log in options.logs:
            at_half_load(log, workload, options.events // (5 if WORKLOADS[workload].embedding else 1), options.labels)


if __name__ == "__main__":
    main()
