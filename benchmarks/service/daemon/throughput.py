"""Events a CPU second through a log: the daemon, the loop a user would write, and the client and JSON alone."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import orjson

from benchmarks.harness.deployment import LOGS, Deployment, Events, cpu_seconds, peak_megabytes, report
from benchmarks.harness.messy_workloads import EVERY_WORKLOAD
from benchmarks.harness.workloads import Workload
from benchmarks.service.api.peers import PEERS, peers_for
from tools.broker.broker import Broker, free_ports
from tools.replica import environment

DAEMON, BARE = "labelsieve", "no model"


class Result(NamedTuple):
    per_cpu_second: int
    per_second: int
    accuracy: float | None
    peak_megabytes: int


def fastest_peer(workload: Workload) -> str:
    events = workload.events(2000, seed=1)

    def seconds(name: str) -> float:
        peer = PEERS[name](workload)
        for event, label in zip(events[:1000], workload.labels(events[:1000]), strict=True):
            peer.learn(event, label)
        started = time.process_time()
        for event in events[1000:]:
            peer.decide(event)
        return time.process_time() - started

    return min(peers_for(workload), key=seconds)


def start(deployment: Deployment, who: str, workload: str, events: Events) -> subprocess.Popen[bytes]:
    """Returns once it has learned its 1,000 labels."""
    if who == DAEMON:
        process = deployment.start().process
        deployment.warm_up(events)
        return process
    log, command = (
        deployment.folder / "loop.log",
        [sys.executable, "-m", "benchmarks.service.daemon.kafka_peer", workload, who],
    )
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=environment(deployment.environment), stdout=output, stderr=output)
    deployment.callback(process.wait)
    deployment.callback(process.kill)
    deployment.processes.append((process, log))
    deployment.warm_up(events, wait=deployment.wait_until_scored)
    if who != BARE:
        deployment.until(lambda: sum(1 for _ in deployment.read("examples")) >= 1000)
    return process


def measure(deployment: Deployment, who: str, workload: str, events: Events, count: int) -> Result:
    """A backlog appears at once, as one transaction. The process pays for all it does until that is worked off."""
    with deployment.labeller(events), closing(deployment.log.writer(deployment.settings.name + ".feed")) as feed:
        before = events.made
        process = start(deployment, who, workload, events)
        first, backlog = events.made, deployment.messages("events", events.take(count), events.keyed)
        cpu = cpu_seconds(process)
        feed.commit(backlog, {})
        started = time.monotonic()
        deployment.wait_until_scored()
        seconds = time.monotonic() - started
        if who == DAEMON:
            deployment.wait_until_caught_up()
        cpu = cpu_seconds(process) - cpu
    answers = list(deployment.read("predictions"))
    if len(answers) != events.made - before:
        raise RuntimeError(f"{who} gave {len(answers)} predictions for {events.made - before} events")
    timed = ((int(body["id"]), body["prediction"]) for body in map(orjson.loads, answers))
    right = None if who == BARE else sum(said == events.truth(n) for n, said in timed if n >= first) / count
    return Result(round(count / cpu), round(count / seconds), right, round(peak_megabytes(process)))


def compare(broker: str, workload: str, logs: list[str], count: int, repeats: int, budget: str) -> float:
    """Returns the ratio to the peer of the daemon on the first log. Contestants take turns; the median run counts."""
    events, peer = Events(EVERY_WORKLOAD[workload]), fastest_peer(EVERY_WORKLOAD[workload])
    contestants = [(peer, "confluent-kafka")] + [(who, log) for log in logs for who in (DAEMON, BARE)]
    runs: dict[tuple[str, str], list[Result]] = {contestant: [] for contestant in contestants}
    for who, log in contestants * repeats:
        with Deployment(log, broker, budget=budget) as deployment:
            runs[who, log].append(measure(deployment, who, workload, events, count))
            deployment.log.trim(deployment.log.ends([deployment.settings.topic("events")]))
    speeds = {contestant: median(run.per_cpu_second for run in each) for contestant, each in runs.items()}
    for (who, log), each in runs.items():
        report(
            workload=workload,
            who=who,
            log=log,
            budget=budget,
            **sorted(each)[len(each) // 2]._asdict(),
            times_the_peer=speeds[who, log] / speeds[contestants[0]],
            share_of_bare=speeds[who, log] / speeds[BARE, log] if (BARE, log) in speeds else None,
            runs=[run.per_cpu_second for run in each],
        )
    return speeds[DAEMON, logs[0]] / speeds[contestants[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=EVERY_WORKLOAD, default=list(EVERY_WORKLOAD))
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--events", type=int, default=1_000_000, help="a fifth as many embeddings")
    parser.add_argument("--budget", default="1000/day")
    parser.add_argument("--repeats", type=int, default=1)
    options, ratios = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), *free_ports(2)) as broker:
        for workload in options.workloads:
            count = options.events // (5 if EVERY_WORKLOAD[workload].embedding else 1)
            ratios.append(compare(broker.address, workload, options.logs, count, options.repeats, options.budget))
    report(log=options.logs[0], geometric_mean_times_the_peer=geometric_mean(ratios))


if __name__ == "__main__":
    main()
