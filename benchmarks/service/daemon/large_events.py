"""Peak memory of a daemon that takes in labels on very large events, and of its restart."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.harness.tables import markdown
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.messages import Message
from tools.replica import environment, spawn

Make = Callable[[np.random.Generator, int], Event]


def document(size: int) -> Make:
    return lambda random, sign: {"x": sign + random.normal(), "body": random.bytes(size // 2).hex(" ", 4)[: size - 100]}


def vector(random: np.random.Generator, sign: int) -> Event:
    return {"v": (random.normal(size=16_384) + 0.1 * sign).tolist()}


CASES: dict[str, tuple[int, Make]] = {
    "128KB": (3000, document(128_000)),
    "500KB": (2000, document(500_000)),
    "16384-numbers": (2000, vector),
}


def run(folder: Path) -> list[str]:
    """The peak in MiB, and the seconds, of a daemon that works off the log."""
    started = time.monotonic()
    process = spawn(["run", "--exit-when-idle", "0"], environment({"data_dir": folder}), folder / "daemon.log")
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError((folder / "daemon.log").read_text())
    return [f"{usage.ru_maxrss / 1024:,.0f}", f"{time.monotonic() - started:.0f}"]


def measure(name: str) -> list[str]:
    (count, make), random = CASES[name], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, open_transport(settings := Settings(data_dir=folder)) as log:

        def append(topic: str, body: Event) -> None:
            log.append([Message(settings.topic(topic), None, msgspec.json.encode(body))])

        for number in range(count):
            append("labels", {"id": f"l{number}", "label": number % 2, "event": make(random, 2 * (number % 2) - 1)})
        row = [name, f"{count:,}", *run(Path(folder))]
        for _ in range(200):
            append("events", make(random, 1))
        return row + run(Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    heading = ["Events", "Labels", "Taking them in, MiB", "Seconds", "A restart and 200 events, MiB", "Seconds"]
    print(markdown(heading, list(map(measure, parser.parse_args().cases))))
