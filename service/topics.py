"""The topics and groups that a daemon uses, and opening the log that holds them."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from labelsieve.logs import Log
from labelsieve.service.settings import Settings
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.kafka.clients import CLIENT_ID, ReadOptions
from labelsieve.streams.messages import Record
from labelsieve.streams.transport import Reader, Topic, Transport, TransportError, reached, read_until

log = Log(__name__)

_PATIENCE_SECONDS = 90
"""Longer than a dead learner's transaction stays open by default."""


def topic_layout(settings: Settings) -> list[Topic]:
    name, partitions = settings.topic, settings.kafka.partitions
    return [
        Topic(name("events"), partitions, retention_days=7),
        Topic(name("predictions"), partitions),
        Topic(name("rejected")),
        Topic(name("requests"), retention_days=30),
        *([Topic(name("machine-requests"), retention_days=30)] if settings.machine.budget else []),
        Topic(name("labels"), retention_days=30),
        Topic(name("examples"), compacted=True),
        Topic(name("candidates"), retention_days=7, internal=True),
        Topic(name("model"), compacted=True, internal=True),
        Topic(name("state"), compacted=True, internal=True),
    ]


def scorer_group(settings: Settings) -> str:
    return f"{settings.name}.scorers"


def learner_group(settings: Settings) -> str:
    return f"{settings.name}.learner"


def election_group(settings: Settings) -> str:
    return f"{settings.name}.election"


@contextmanager
def open_transport(settings: Settings, create_topics: bool = True, group: str | None = None) -> Iterator[Transport]:
    """Kafka if the settings name a broker, else the embedded log. `group` is one that this user may see."""
    transport: Transport
    if settings.kafka.bootstrap_servers:
        from labelsieve.streams.kafka.log import KafkaLog  # The client takes a while to import.

        reading = ReadOptions(
            group or learner_group(settings),
            client_id=f"{CLIENT_ID}-{settings.deployment}",
            schema_headers=bool(settings.events.schema_registry_url),
        )
        transport = KafkaLog(settings.kafka, reading)
    else:
        transport = EmbeddedLog(settings.data_dir)
    with closing(transport):
        if create_topics:
            transport.create_topics(topic_layout(settings))
        yield transport


def catch_up(transport: Transport, reader: Reader, topic: str, stop: threading.Event) -> Iterator[Record]:
    """The reader's records up to the topic's present end."""
    moved_at = time.monotonic()
    for records in read_until(reader, transport.ends([topic])):
        if not records and time.monotonic() - moved_at > _PATIENCE_SECONDS:
            advice = "if the brokers are up, a transaction is open: see kafka-transactions.sh find-hanging"
            log.error("cannot read to the end of a topic; still trying", topic=topic, advice=advice)
            moved_at = time.monotonic()
        elif records:
            moved_at = time.monotonic()
        if stop.is_set():
            raise TransportError(f"stopped while reading {topic}")
        yield from records


def latest_values(transport: Transport, topic: str, stop: threading.Event, until_still: bool = False) -> list[Record]:
    """What a topic holds once it is fully compacted. Beside a running writer, `until_still` gives whole commits."""
    latest: dict[bytes | None, Record] = {}
    with closing(transport.reader([topic])) as reader:
        while True:
            for record in catch_up(transport, reader, topic, stop):
                latest.pop(record.key, None)
                if record.value is not None:
                    latest[record.key] = record
            if not until_still or reached(reader.positions(), transport.ends([topic])):
                return list(latest.values())
