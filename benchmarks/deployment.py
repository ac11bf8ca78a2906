"""What the daemon's benchmarks share: a fresh broker or embedded log, synthetic events, and a labeller."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from labelsieve.service.settings import Settings
from labelsieve.service.topics import learner_group, open_transport, scorer_group
from labelsieve.streams.records import Message
from labelsieve.streams.transport import reached
from tools.broker.broker import Broker, free_ports
from tools.replica import Replica

FEATURES = 30
_DISTINCT_EVENTS = 200_000


def truth(event: Mapping[str, Any]) -> str:
    return "yes" if event["feature_0"] * event["feature_1"] + event["feature_2"] - event["feature_3"] > 0 else "no"


class Events:
    """Objects of 30 named numbers, about 700 bytes each. Ids never repeat; the numbers do, after 200,000 events."""

    def __init__(self) -> None:
        template = ",".join(f'"feature_{column}":%.6f' for column in range(FEATURES)).encode()
        rows = np.random.default_rng(0).standard_normal((_DISTINCT_EVENTS, FEATURES))
        self._bodies = [template % tuple(row.tolist()) for row in rows]
        self.made = 0

    def take(self, count: int) -> list[bytes]:
        numbers = range(self.made, self.made + count)
        self.made += count
        return [b'{"id":"e%d",%s}' % (number, self._bodies[number % _DISTINCT_EVENTS]) for number in numbers]

    def labelled(self, count: int) -> list[bytes]:
        """Messages for the labels topic that bring their events."""
        events = map(json.loads, self.take(count))
        return [json.dumps({"id": event.pop("id"), "label": truth(event), "event": event}).encode() for event in events]


class Deployment(ExitStack):
    """Daemon processes on a log of their own. Everything ends with the `with` block."""

    def __init__(self, transport: str = "kafka", **environment: object) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="labelsieve-")))
        self.address = self.enter_context(Broker(self.folder, *free_ports(2))).address if transport == "kafka" else None
        self.settings = Settings(data_dir=self.folder, kafka={"bootstrap_servers": self.address})
        self.environment = {"data_dir": self.folder, "kafka__bootstrap_servers": self.address or "", **environment}
        self.log = self.enter_context(open_transport(self.settings))
        self.replicas: list[Replica] = []

    def start(self, role: str = "all") -> Replica:
        log = self.folder / f"replica-{len(self.replicas)}.log"
        self.replicas.append(self.enter_context(Replica(self.environment, log, "--role", role)))
        return self.replicas[-1]

    def send(self, short: str, values: Sequence[bytes]) -> None:
        topic = self.settings.topic(short)
        if self.address:  # kcat leaves the processor to the daemon.
            subprocess.run(["kcat", "-P", "-b", self.address, "-t", topic], input=b"\n".join(values), check=True)
        else:
            self.log.append([Message(topic, None, value) for value in values])

    def until(self, check: Callable[[], object], pause: float = 0.2) -> None:
        while not check():
            for replica in self.replicas:
                if (replica.process.poll() or 0) > 0:
                    raise RuntimeError(f"a daemon failed:\n{replica.log.read_text()[-3000:]}")
            time.sleep(pause)

    def wait_until_caught_up(self) -> None:
        for group, inputs in ((scorer_group, ["events"]), (learner_group, ["candidates", "labels"])):
            ends = self.log.ends([self.settings.topic(short) for short in inputs])
            self.until(lambda group=group, ends=ends: reached(self.log.committed(group(self.settings)), ends))

    @contextmanager
    def labeller(self) -> Iterator[None]:
        """Answers every request while the block runs."""
        done = threading.Event()

        def answer() -> None:
            with closing(self.log.reader([self.settings.topic("requests")])) as reader:
                while not done.wait(0.5):
                    requests = [json.loads(record.value or b"") for record in reader.read(5000, timeout=0.1)]
                    labels = [
                        json.dumps({"id": each["id"], "label": truth(each["event"])}).encode() for each in requests
                    ]
                    if labels:
                        self.send("labels", labels)

        thread = threading.Thread(target=answer)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def cpu_seconds(replica: Replica) -> float:
    times = psutil.Process(replica.process.pid).cpu_times()
    return float(times.user + times.system)


def resident_megabytes(replica: Replica) -> float:
    return float(psutil.Process(replica.process.pid).memory_info().rss) / 1e6


def peak_megabytes(replica: Replica) -> float:
    """The kernel's own high-water mark, on Linux."""
    status = Path(f"/proc/{replica.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def report(**figures: object) -> None:
    rounded = {name: round(value, 4) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded | {"load_average": round(os.getloadavg()[0], 1)}), flush=True)
