"""Has the installed release store made-up data in every format, for the tests in tests/released.

    python -m tools.pin_release tests/released/format-N.tar.xz

Run it at a release's commit, and never again for that format. It needs the broker of tools/broker.
"""

import json
import os
import random
import shutil
import sys
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import msgspec

from labelsieve import Settings, Sieve
from labelsieve.service.api.model import published_model
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.topics import latest_values, open_transport
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import read_until
from tools.broker.broker import HOST, Broker, free_ports

KINDS = {
    "classes": {},
    "regression": {"task": "regression"},
    "balanced": {"model": {"goal": "balanced"}},
    "text": {"model": {"members": ["plain"]}},
}
ROUNDS, EVENTS_PER_ROUND, TAUGHT, PROBES = 4, 100, 10, 40


def made_up(kind, number):
    """An event and its label."""
    draw = random.Random(f"{kind} {number}")
    size, shop = round(draw.gauss(0, 1), 3), draw.choice("xyz")
    event = {"id": f"e{number}", "size": size, "noise": round(draw.gauss(50, 10), 1), "shop": shop}
    label = "large" if size > 0.6 else "small" if size < -0.6 else "medium"
    if kind == "text":
        words = " ".join(draw.choice(["red", "blue", "old", "new", "soft", "wet", "flat"]) for _ in range(4))
        return {"id": event["id"], "note": f"a {words} {label} parcel of {number} grams"}, label
    return event, round(3 * size + (shop == "x"), 3) if kind == "regression" else label


def label_of(kind, identifier):
    return made_up(kind, int(identifier[1:]))[1]


def events_of(kind, start, count):
    return [made_up(kind, number)[0] for number in range(start, start + count)]


def expectations(kind, status, model, requests):
    return {
        "events": status.events,
        "requests": dict(status.requests),
        "outcomes": dict(status.outcomes),
        "label_counts": dict(status.label_counts),
        "balance": status.balance,
        "served_risk": list(status.figures.served),
        "open": {request["id"]: request["kind"] for request in requests},
        "predictions": msgspec.to_builtins(model.predict(events_of(kind, 10_000, PROBES))),
    }


def pin_sieve(kind, given, folder):
    sieve, requests = Sieve(**given), []
    taught = events_of(kind, 5000, TAUGHT)
    sieve.teach(taught, [label_of(kind, event["id"]) for event in taught])
    for turn in range(ROUNDS):
        sieve.learn({request.id: label_of(kind, request.id) for request in requests})
        sieve.process(events_of(kind, turn * EVENTS_PER_ROUND, EVENTS_PER_ROUND))
        requests = sieve.take_requests()
    sieve.save(folder / "sieve")
    return expectations(kind, sieve.status(), sieve.model(), [request._asdict() for request in requests])


def pin_daemon(kind, settings, folder):
    with open_transport(settings) as log, closing(log.reader([settings.topic("requests")])) as reader:

        def send(topic, bodies):
            log.append([Message(settings.topic(topic), None, json.dumps(body).encode()) for body in bodies])
            daemon = Daemon(settings)
            daemon.run(exit_when_idle=0)
            return daemon.status().learner

        taught, requests = events_of(kind, 5000, TAUGHT), []
        send("labels", [{"id": each["id"], "label": label_of(kind, each["id"]), "event": each} for each in taught])
        for turn in range(ROUNDS):
            if requests:
                send("labels", [{"id": each["id"], "label": label_of(kind, each["id"])} for each in requests])
            status = send("events", events_of(kind, turn * EVENTS_PER_ROUND, EVENTS_PER_ROUND))
            batches = read_until(reader, log.ends([settings.topic("requests")]))
            requests = [json.loads(record.value) for batch in batches for record in batch]
        model = published_model(settings, log)
        if settings.kafka.bootstrap_servers:
            for topic in ("state", "model", "examples"):
                records = latest_values(log, settings.topic(topic), threading.Event())
                (folder / f"kafka-{topic}").write_bytes(msgspec.msgpack.encode([(r.key, r.value) for r in records]))
        else:
            model.save(folder / "model")
        return expectations(kind, status, model, requests)


def main():
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as scratch:
        port, controller_port = free_ports(2)
        root = Path(scratch, "pinned")
        with Broker(Path(scratch), port, controller_port):
            for kind, particular in KINDS.items():
                folder, given = root / kind, {"budget": "15%", "quiz_share": 0.4, **particular}
                folder.mkdir(parents=True)
                kafka = {"bootstrap_servers": f"{HOST}:{port}", "partitions": 1}
                expected = {
                    "settings": given,
                    "sieve": pin_sieve(kind, given, folder),
                    "log": pin_daemon(kind, Settings(**given, data_dir=Path(scratch, kind)), folder),
                    "kafka": pin_daemon(kind, Settings(**given, name=kind, kafka=kafka), folder),
                }
                shutil.copy(Path(scratch, kind, "log.sqlite"), folder)
                (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
