"""What the daemon's benchmarks share: a fresh broker or embedded log, synthetic events, and a labeller."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import repeat
from pathlib import Path

import orjson
import psutil

from benchmarks.harness.workloads import Workload
from labelsieve.service.settings import Settings
from labelsieve.service.topics import learner_group, open_transport, scorer_group
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import TransportError, reached, read_until
from tools.broker.broker import Broker, free_ports
from tools.replica import Replica

LOGS = ("confluent-kafka", "kafka-python", "embedded")
"""Kafka through either client, or the embedded log."""
_DISTINCT_NUMBERS = 6_000_000
_IDLE_SHARE = 0.15
_HEADERS = [("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"), ("source", b"shop")]


class Events:
    """A workload as JSON. Ids never repeat; the numbers do, after 6 million of them."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        events = workload.events(_DISTINCT_NUMBERS // workload.columns, seed=0)
        self._bodies, self._labels = [orjson.dumps(event)[1:] for event in events], workload.labels(events)
        self.made, self.keyed = 0, workload.features is not None

    def take(self, count: int) -> list[bytes]:
        self.made += count
        return [self.named(b"%d" % number, number) for number in range(self.made - count, self.made)]

    def named(self, identifier: bytes, number: int) -> bytes:
        return b'{"id":"%s",%s' % (identifier, self._bodies[number % len(self._bodies)])

    def truth(self, number: int) -> str:
        return self._labels[number % len(self._labels)]

    def labelled(self, count: int) -> list[bytes]:
        """Messages for the labels topic that bring events which the stream does not hold."""
        events = self._workload.events(count, seed=1)
        pairs = enumerate(zip(events, self._workload.labels(events), strict=True))
        return [orjson.dumps({"id": f"given-{n}", "label": label, "event": event}) for n, (event, label) in pairs]


class Deployment(ExitStack):
    """Daemon processes on a log of their own. Everything ends with the `with` block."""

    def __init__(self, log: str, broker: str | None = None, **environment: object) -> None:
        """`log` is one of LOGS. Without the address of a broker, Kafka gets one of its own."""
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="labelsieve-")))
        name = f"run-{uuid.uuid4().hex[:8]}"
        self.environment = {"name": name, "data_dir": self.folder, **environment}
        self.address = None
        if log != "embedded":
            self.address = broker or self.enter_context(Broker(self.folder, *free_ports(2))).address
            self.environment |= {"kafka__bootstrap_servers": self.address, "kafka__client": log}
        # Our own side takes the cheaper client, to leave the processor to the daemon.
        kafka = {"bootstrap_servers": self.address, "client": "confluent-kafka"}
        self.settings = Settings(name=name, data_dir=self.folder, kafka=kafka)
        self.log = self.enter_context(open_transport(self.settings))
        self.replicas: list[Replica] = []
        self.processes: list[tuple[subprocess.Popen[bytes], Path]] = []
        """With their logs. Waiting ends if one fails."""

    def start(self, role: str = "all") -> Replica:
        log = self.folder / f"replica-{len(self.replicas)}.log"
        self.replicas.append(self.enter_context(Replica(self.environment, log, "--role", role)))
        self.processes.append((self.replicas[-1].process, log))
        return self.replicas[-1]

    def messages(self, short: str, values: Sequence[bytes], keyed: bool = False) -> list[Message]:
        keys = (b"user-%d" % (row % 50_000) for row in range(len(values))) if keyed else repeat(None)
        return list(map(Message, repeat(self.settings.topic(short)), keys, values, repeat(_HEADERS if keyed else None)))

    def send(self, short: str, values: Sequence[bytes]) -> None:
        self.log.append(self.messages(short, values))

    def read(self, short: str) -> Iterator[bytes]:
        topic = self.settings.topic(short)
        with closing(self.log.reader([topic])) as reader:
            for records in read_until(reader, self.log.ends([topic])):
                yield from (record.value or b"" for record in records)

    def until(self, check: Callable[[], object], pause: float = 0.2) -> None:
        while not check():
            for process, log in self.processes:
                if process.poll() not in (None, 0, -signal.SIGKILL):
                    raise RuntimeError(f"a process failed:\n{log.read_text()[-3000:]}")
            time.sleep(pause)

    def wait_until_scored(self) -> None:
        self._wait_for(scorer_group(self.settings), ["events"])

    def wait_until_caught_up(self) -> None:
        self.wait_until_scored()
        self._wait_for(learner_group(self.settings), ["candidates", "labels"])

    def _wait_for(self, group: str, inputs: Sequence[str]) -> None:
        ends = self.log.ends([self.settings.topic(short) for short in inputs])

        def done() -> bool:
            with suppress(TransportError):  # A new broker has no coordinator yet.
                return reached(self.log.committed(group), ends)
            return False

        self.until(done, pause=0.05)

    def warm_up(self, events: Events, labels: int = 1000, wait: Callable[[], None] | None = None) -> None:
        """Have what is running see the stream, learn its labels and score with them."""
        for short, values in (
            ("events", events.take(20_000)),
            ("labels", events.labelled(labels)),
            ("events", events.take(20_000)),
        ):
            self.send(short, values)
            (wait or self.wait_until_caught_up)()
            for process, _ in self.processes:
                wait_until_idle(process)

    @contextmanager
    def labeller(self, events: Events) -> Iterator[None]:
        """Answers every request while the block runs."""
        done = threading.Event()

        def answer() -> None:
            with closing(self.log.reader([self.settings.topic("requests")])) as reader:
                while not done.wait(0.5):
                    asked = [orjson.loads(record.value or b"")["id"] for record in reader.read(5000, timeout=0.1)]
                    labels = [
                        orjson.dumps({"id": each, "label": events.truth(int(each))}) for each in asked if each.isdigit()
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


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return float(times.user + times.system)


def wait_until_idle(process: subprocess.Popen[bytes]) -> None:
    """Labels are committed before a long lesson on them ends."""
    spent = -1.0
    while (now := cpu_seconds(process)) - spent > _IDLE_SHARE:
        spent = now
        time.sleep(1)


def resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    return float(psutil.Process(process.pid).memory_info().rss) / 1e6


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """The kernel's own high-water mark, on Linux."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def report(**figures: object) -> None:
    rounded = {name: round(value, 4) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded | {"load_average": round(os.getloadavg()[0], 1)}), flush=True)
