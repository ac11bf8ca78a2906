"""Seconds to replace a killed learner, and to restart, with 100,000 stored labels and 20,000 open requests."""

import argparse
import time

from benchmarks.harness.deployment import LOGS, Deployment, Events, cpu_seconds, peak_megabytes, report
from benchmarks.harness.workloads import WORKLOADS
from tools.replica import Replica, total


def fill(deployment: Deployment, labels: int, open_requests: int) -> Replica:
    events, daemon = Events(WORKLOADS["30x2"]), deployment.start()
    deployment.send("events", events.take(2000))
    deployment.wait_until_caught_up()
    started = time.monotonic()
    deployment.send("labels", events.labelled(labels))
    deployment.wait_until_caught_up()
    peak = round(peak_megabytes(daemon.process))
    report(case="import", labels=labels, seconds=round(time.monotonic() - started, 1), peak_megabytes=peak)
    while total(daemon.metrics(), "open_requests") < open_requests:
        deployment.send("events", events.take(10_000))
        deployment.wait_until_caught_up()
    return daemon


def time_until_learning(deployment: Deployment, daemon: Replica, case: str, cpu_before: float = 0) -> None:
    started = time.monotonic()
    deployment.until(lambda: daemon.ready() and daemon.is_learner())
    metrics = daemon.metrics()
    report(
        case=case,
        seconds=round(time.monotonic() - started, 1),
        cpu_seconds=round(cpu_seconds(daemon.process) - cpu_before, 1),
        labels=total(metrics, "labels_total"),
        open_requests=total(metrics, "open_requests"),
        peak_megabytes=round(peak_megabytes(daemon.process)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=100_000)
    parser.add_argument("--open-requests", type=int, default=20_000)
    parser.add_argument("--client", choices=LOGS[:2], default="kafka-python")
    options = parser.parse_args()
    # Only what it takes to reach this state differs from the defaults.
    with Deployment(options.client, budget="50%", requests__max_open=options.open_requests) as deployment:
        daemon = fill(deployment, options.labels, options.open_requests)
        for case, end in ("restart after kill -9", Replica.kill), ("restart after SIGTERM", Replica.stop):
            end(daemon)
            daemon = deployment.start()
            time_until_learning(deployment, daemon, case)
        standby = deployment.start()
        deployment.until(standby.ready)
        daemon.kill()
        time_until_learning(deployment, standby, "failover after kill -9", cpu_seconds(standby.process))


if __name__ == "__main__":
    main()
