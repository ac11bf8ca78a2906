"""Seconds to replace a killed learner, and to restart, with 100,000 stored labels and 20,000 open requests."""

import argparse
import time

from benchmarks.deployment import Deployment, Events, cpu_seconds, peak_megabytes, report
from tools.replica import Replica, total


def fill(deployment: Deployment, labels: int, open_requests: int) -> Replica:
    events, daemon = Events(), deployment.start()
    deployment.send("events", events.take(2000))
    deployment.wait_until_caught_up()
    deployment.send("labels", events.labelled(labels))
    deployment.wait_until_caught_up()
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
        cpu_seconds=round(cpu_seconds(daemon) - cpu_before, 1),
        labels=total(metrics, "labels_total"),
        open_requests=total(metrics, "open_requests"),
        peak_megabytes=round(peak_megabytes(daemon)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=100_000)
    parser.add_argument("--open-requests", type=int, default=20_000)
    parser.add_argument("--small-model", action="store_true", help="one kernel of 200 labels: far quicker to fill")
    options = parser.parse_args()
    model = {"model__strategy": "frozen", "model__capacity": 200} if options.small_model else {}
    # Only what it takes to reach this state differs from the defaults.
    with Deployment(budget="50%", requests__max_open=options.open_requests, **model) as deployment:
        daemon = fill(deployment, options.labels, options.open_requests)
        for case, end in ("restart after kill -9", Replica.kill), ("restart after SIGTERM", Replica.stop):
            end(daemon)
            daemon = deployment.start()
            time_until_learning(deployment, daemon, case)
        standby = deployment.start()
        deployment.until(standby.ready)
        daemon.kill()
        time_until_learning(deployment, standby, "failover after kill -9", cpu_seconds(standby))


if __name__ == "__main__":
    main()
