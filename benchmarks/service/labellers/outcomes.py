"""What looking back for outcomes costs: the time for a log of many events, and the share of a busy scorer's speed."""

import argparse
import json
import random
import tempfile
import time
from contextlib import closing
from itertools import batched
from pathlib import Path

from benchmarks.harness.tables import markdown
from labelsieve.ops.logs import configure_logging
from labelsieve.service.daemon.looking_back import LookBack
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Transport
from tools.replica import Replica, total

_OUTCOMES, _WARM_UP_SECONDS, _TURN_SECONDS = 1000, 10, 20


def fill(settings: Settings, log: Transport, count: int) -> None:
    draw, topic = random.Random(0), settings.topic("events")
    rests = [json.dumps({f"x{column}": round(draw.gauss(0, 1), 3) for column in range(10)})[1:] for _ in range(5000)]
    for numbers in batched(range(count), 50_000, strict=False):
        log.append([Message(topic, None, f'{{"id": "e{n}", {rests[n % len(rests)]}'.encode()) for n in numbers])


def search_seconds(settings: Settings, log: Transport, count: int) -> float:
    """Of this process's CPU time, with no limit on its share."""
    depth = min(count, settings.requests.look_back)
    sought, started = {f"e{number}" for number in range(count - depth, count, depth // _OUTCOMES)}, time.process_time()
    with closing(LookBack(settings, log, clock=lambda: 0.0)) as looking:
        found = looking.step(lambda: (sought.copy(), 0.0), idle=True).found
    assert found.keys() == sought
    return time.process_time() - started


def events_a_second(settings: Settings, log: Transport, variables: dict[str, object], searching: bool) -> float:
    """Of a daemon that works off the backlog."""
    variables = variables | {"requests__look_back": 10_000_000 * searching}
    log.append([Message(settings.topic("labels"), None, b'{"id": "nobody %f", "label": "a"}' % time.time())])
    with Replica(variables, settings.data_dir / "daemon.log") as daemon:
        while not total(daemon.metrics(), "events_total"):
            time.sleep(0.5)
        time.sleep(_WARM_UP_SECONDS)
        started, before = time.monotonic(), total(daemon.metrics(), "events_total")
        time.sleep(_TURN_SECONDS)
        metrics, seconds = daemon.metrics(), time.monotonic() - started
        assert metrics["labelsieve_lag_records/events"], "the backlog was too short"
        daemon.stop()
    return (total(metrics, "events_total") - before) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--bootstrap-servers", help="without it, the embedded log")
    parser.add_argument("--client", default="kafka-python")
    parser.add_argument("--turns", type=int, default=1, help="how often a daemon runs without and with a search")
    options = parser.parse_args()
    configure_logging("error")
    with tempfile.TemporaryDirectory() as folder:
        name, kafka = (
            f"outcomes-{time.time_ns()}",
            {"bootstrap_servers": options.bootstrap_servers, "client": options.client},
        )
        settings = Settings(name=name, data_dir=Path(folder), kafka=kafka)
        variables = {"name": name, "data_dir": folder} | {f"kafka__{key}": each or "" for key, each in kafka.items()}
        with open_transport(settings) as log:
            fill(settings, log, options.events)
            seconds = search_seconds(settings, log, options.events)
            speeds = [events_a_second(settings, log, variables, each) for each in (False, True) * options.turns]
    header = ["Events", "CPU seconds a search", "Events scored a second", "While searching"]
    turns = (", ".join(f"{each:,.0f}" for each in speeds[start::2]) for start in (0, 1))
    print(markdown(header, [[f"{options.events:,}", f"{seconds:.0f}", *turns]]))


if __name__ == "__main__":
    main()
