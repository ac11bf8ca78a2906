"""Single predictions over HTTP at a steady rate: their latency, and what they leave of the stream's speed."""

import argparse
import asyncio
import json
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.harness.tables import markdown
from benchmarks.harness.workloads import WORKLOADS
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tools.broker.broker import HOST, free_ports
from tools.replica import Replica, total

_TOKEN, _LABELS, _CONNECTIONS, _SECONDS = "benchmark", 1000, 64, 10
_STEADY_EVENTS_A_SECOND = 2000


async def call_steadily(port: int, events: Sequence[bytes], rate: int) -> list[float]:
    """Latency counts from the schedule, so that a stall hides nothing."""
    idle: asyncio.LifoQueue = asyncio.LifoQueue()
    for _ in range(_CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection(HOST, port))

    async def call(event: bytes, due: float) -> float:
        reader, writer = await idle.get()
        if reader.at_eof():
            reader, writer = await asyncio.open_connection(HOST, port)
        head = f"POST /v1/predict HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {_TOKEN}\r\n"
        writer.write(b"%bContent-Length: %d\r\n\r\n[%b]" % (head.encode(), len(event) + 2, event))
        assert b'"prediction":"' in await reader.readuntil(b"}]")
        idle.put_nowait((reader, writer))
        return time.monotonic() - due

    started, calls = time.monotonic(), []
    for number, event in enumerate(islice(cycle(events), rate * _SECONDS)):
        await asyncio.sleep((due := started + number / rate) - time.monotonic())
        calls.append(asyncio.create_task(call(event, due)))
    return await asyncio.gather(*calls)


def measure(name: str, rate: int, backlog: int) -> list[str]:
    workload, (port,) = WORKLOADS[name], free_ports(1)
    drawn = workload.events(5000, seed=0)
    events, y = [json.dumps(each).encode() for each in drawn], [each.encode() for each in workload.labels(drawn)]
    with tempfile.TemporaryDirectory() as folder, open_transport(settings := Settings(data_dir=Path(folder))) as log:

        def send(count: int) -> None:
            log.append([Message(settings.topic("events"), None, each) for each in islice(cycle(events), count)])

        async def with_a_steady_stream() -> list[float]:
            calls = asyncio.create_task(call_steadily(port, events, rate))
            while not (await asyncio.wait([calls], timeout=0.05))[0]:
                await asyncio.to_thread(send, _STEADY_EVENTS_A_SECOND // 20)
            return calls.result()

        def speed_during(work) -> tuple[float, object]:
            started, before, result = time.monotonic(), total(daemon.metrics(), "events_total"), work()
            return (total(daemon.metrics(), "events_total") - before) / (time.monotonic() - started), result

        taught = (b'{"id": "t%d", "label": "%b", "event": %b}' % (row, y[row], events[row]) for row in range(_LABELS))
        log.append([Message(settings.topic("labels"), None, each) for each in taught])
        send(50_000)
        variables = {"data_dir": folder, "http__port": port, "http__token": _TOKEN}
        with Replica(variables, Path(folder, "log")) as daemon:
            while total(daemon.metrics(), "learner_events_total") < 50_000:
                time.sleep(0.5)
            time.sleep(10)
            latencies = [asyncio.run(call_steadily(port, events, rate)), asyncio.run(with_a_steady_stream())]
            daemon.stop()
        for _ in range(backlog // 50_000):
            send(50_000)
        with Replica(variables, Path(folder, "log")) as daemon:
            while total(daemon.metrics(), "events_total") < 30_000:
                time.sleep(0.5)
            alone, _ = speed_during(lambda: time.sleep(_SECONDS / 2))
            beside, under_load = speed_during(lambda: asyncio.run(call_steadily(port, events, rate)))
            assert daemon.metrics()["labelsieve_lag_records/events"], "the backlog was too short"
    times = (
        " / ".join(f"{1000 * each:.1f}" for each in np.quantile(run, [0.5, 0.99])) for run in (*latencies, under_load)
    )
    return [name, *times, f"{alone:,.0f}", f"{beside:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=["30x2", "16x26"], choices=WORKLOADS)
    parser.add_argument("--rate", type=int, default=500, help="calls a second")
    parser.add_argument("--backlog", type=int, default=2_000_000)
    options = parser.parse_args()
    header = [
        "Median / p99, ms",
        "No stream",
        "A steady stream",
        "A backlog",
        "Its events a second",
        "Beside the calls",
    ]
    print(markdown(header, [measure(name, options.rate, options.backlog) for name in options.workloads]))


if __name__ == "__main__":
    main()
