"""Memory of one daemon over a long stream through Kafka, with every request answered."""

import argparse
import time
from statistics import fmean

from benchmarks.harness.deployment import (
    LOGS,
    Deployment,
    Events,
    cpu_seconds,
    peak_megabytes,
    report,
    resident_megabytes,
)
from benchmarks.harness.workloads import WORKLOADS
from labelsieve.service.topics import scorer_group
from tools.replica import total

CHUNK = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--budget", default="0.01%")
    parser.add_argument("--labels", type=int, default=2000, help="given at the start, to fill the model")
    parser.add_argument("--client", choices=LOGS[:2], default="kafka-python")
    options, events, resident = parser.parse_args(), Events(WORKLOADS["30x2"]), []
    with Deployment(options.client, budget=options.budget) as deployment, deployment.labeller(events):
        daemon, log, settings, started = deployment.start(), deployment.log, deployment.settings, time.monotonic()
        deployment.send("labels", events.labelled(options.labels))
        for sent in range(CHUNK, options.events + 1, CHUNK):
            deployment.send("events", events.take(CHUNK))
            # By the learner's count, so that neither role falls behind.
            deployment.until(lambda n=sent: total(daemon.metrics(), "learner_events_total") >= n - 3 * CHUNK, 0.5)
            resident.append(resident_megabytes(daemon.process))
            if sent % (20 * CHUNK) == 0:
                log.trim(log.committed(scorer_group(settings)) | log.ends([settings.topic("predictions")]))
                metrics = daemon.metrics()
                report(
                    events=sent,
                    megabytes=round(fmean(resident[-20:])),
                    labels=total(metrics, "labels_total"),
                    series=len(metrics),
                    cpu_seconds=round(cpu_seconds(daemon.process)),
                )
        deployment.wait_until_caught_up()
        # The first fifth is warm-up. Growth is from the tenth that follows it to the last tenth.
        tenth = len(resident) // 10
        early, late = fmean(resident[2 * tenth : 3 * tenth]), fmean(resident[-tenth:])
        internal = {
            short: sum(file.stat().st_size for file in deployment.folder.glob(f"data/{settings.topic(short)}-*/*.log"))
            for short in ("candidates", "model", "state")
        }
        report(
            events=total(daemon.metrics(), "events_total"),
            seconds=round(time.monotonic() - started),
            megabytes_after_warm_up=round(early),
            megabytes_at_end=round(late),
            growth=late / early - 1,
            peak_megabytes=round(peak_megabytes(daemon.process)),
            topic_megabytes={short: round(size / 1e6) for short, size in internal.items()},
            interruptions=daemon.log.read_text().count("interrupted"),
        )


if __name__ == "__main__":
    main()
