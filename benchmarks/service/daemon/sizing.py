"""The scorer's CPU time per event and the learner's per candidate, each in its own process on Kafka."""

import argparse
from contextlib import closing

from benchmarks.harness.deployment import LOGS, Deployment, Events, cpu_seconds, peak_megabytes, report
from benchmarks.harness.workloads import WORKLOADS
from labelsieve.service.serving.scorer_reports import decode_report

CHUNK = 500_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--client", choices=LOGS[:2], default="confluent-kafka")
    parser.add_argument("--budget", default="1000/day")
    options, events = parser.parse_args(), Events(WORKLOADS["30x2"])
    with Deployment(options.client, budget=options.budget) as deployment, deployment.labeller(events):
        scorer, learner = deployment.start("scorer").process, deployment.start("learner").process
        deployment.warm_up(events)
        topic, sizes = deployment.settings.topic("candidates"), []
        reader = deployment.enter_context(closing(deployment.log.reader([topic], deployment.log.ends([topic]))))
        feed = deployment.enter_context(closing(deployment.log.writer("feed")))
        scorer_before, learner_before = cpu_seconds(scorer), cpu_seconds(learner)

        def follow() -> bool:
            """As they come, because the learner deletes what it has read."""
            for record in reader.read(10_000, timeout=0.1):
                each = decode_report(record.value)
                sizes.append((each.lot.events, len(each.candidates) + len(each.sample) + bool(each.draw)))
            return sum(size for size, _ in sizes) >= sent

        for sent in range(CHUNK, options.events + 1, CHUNK):  # noqa: B007
            feed.commit(deployment.messages("events", events.take(CHUNK)), {})
            deployment.until(follow)
        deployment.wait_until_caught_up()
        candidates = sum(count for _, count in sizes)
        report(
            events=sent,
            scorer_microseconds_per_event=1e6 * (cpu_seconds(scorer) - scorer_before) / sent,
            candidates_per_event=candidates / sent,
            learner_microseconds_per_candidate=1e6 * (cpu_seconds(learner) - learner_before) / candidates,
            scorer_peak_megabytes=round(peak_megabytes(scorer)),
            learner_peak_megabytes=round(peak_megabytes(learner)),
        )


if __name__ == "__main__":
    main()
