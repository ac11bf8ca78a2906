"""The adapter for confluent-kafka: librdkafka's consumer and producer, cut down to what clients.py asks."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from labelsieve.streams.kafka.clients import Membership, OutOfRangeError, Partition, ReadOptions, with_schema_id
from labelsieve.streams.kafka.confluent.connection import shared_config, translated, translated_errors
from labelsieve.streams.kafka.failures import REQUEST_SECONDS, within
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions, TransportError

_LONGEST_POLL_SECONDS = 0.25
"""The end of a rebalance does not end a poll."""
_CHUNK = 500
"""Messages are turned into records while they are still in the processor's cache."""
_POLL_BYTES = 32 * 2**20
_RECORD_FIELDS = [getattr(confluent.Message, name) for name in ("topic", "partition", "offset", "key", "value")]


class Consumer:
    def __init__(self, options: KafkaOptions, reading: ReadOptions) -> None:
        self._reading, self._sticky = reading, reading.sticky
        self._assignment: set[Partition] = set()
        self._membership: Membership | None = None
        config = {
            # The client insists on a group. Without a subscription it is never joined.
            "group.id": reading.group,
            "client.id": reading.client_id,
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky" if reading.sticky else "range",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "session.timeout.ms": int(1000 * min(options.session_timeout_seconds, options.max_poll_interval_seconds)),
            "heartbeat.interval.ms": int(min(1000, 200 * options.session_timeout_seconds)),
            "max.poll.interval.ms": int(1000 * options.max_poll_interval_seconds),
            "fetch.wait.max.ms": 100,
            "fetch.error.backoff.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "fetch.max.bytes": 16 * 2**20,
            "max.partition.fetch.bytes": 2**20,
            "queued.max.messages.kbytes": 16 * 2**10,
        }
        with translated_errors():
            self._client = confluent.Consumer(shared_config(options) | config)

    def subscribe(self, topic: str) -> None:
        # Both run inside `poll`. Neither starts a fetch: `seek` does.
        def assigned(client: confluent.Consumer, partitions: list[TopicPartition]) -> None:
            self._assignment |= {(each.topic, each.partition) for each in partitions}
            membership = client.consumer_group_metadata()
            # Dropped in the meantime, it has a blank one, which the broker would accept from anybody.
            self._membership = membership if client.memberid() else None
            client.incremental_assign([]) if self._sticky else client.assign([])

        def revoked(client: confluent.Consumer, partitions: list[TopicPartition]) -> None:
            self._assignment -= {(each.topic, each.partition) for each in partitions}
            self._membership = None
            client.incremental_unassign([]) if self._sticky else client.unassign()

        self._client.subscribe([topic], on_assign=assigned, on_revoke=revoked)

    def assignment(self) -> set[Partition]:
        return set(self._assignment)

    def membership(self) -> Membership | None:
        return self._membership

    def seek(self, positions: Positions) -> None:
        with translated_errors():
            self._client.assign(_places(positions))

    def poll(self, limit: int, timeout: float) -> list[Record]:
        self._polled_bytes = 0
        # With a timeout, the client waits until it has as many as it was asked for.
        records = self._consume(min(limit, _CHUNK), 0)
        if timeout and not records:
            records = self._consume(1, min(timeout, _LONGEST_POLL_SECONDS))
        while 0 < len(records) < limit and self._polled_bytes < _POLL_BYTES:
            if not (more := self._consume(min(limit - len(records), _CHUNK), 0)):
                break
            records += more
        return records

    def _consume(self, count: int, timeout: float) -> list[Record]:
        with translated_errors():
            fetched = self._client.consume(count, timeout)
        if any(map(confluent.Message.error, fetched)):
            fetched = [each for each in fetched if _is_record(each, self._reading.joins)]
        self._polled_bytes += sum(map(len, fetched))
        records = map(Record, *(map(field, fetched) for field in _RECORD_FIELDS), _headers(fetched), strict=True)
        return list(map(with_schema_id, records) if self._reading.schema_headers else records)

    def position(self, partition: Partition) -> int | None:
        with translated_errors():
            return _positions(self._client.position([TopicPartition(*partition)])).get(partition)

    def committed(self, partition: Partition) -> int | None:
        with translated_errors():
            return _positions(self._client.committed([TopicPartition(*partition)], 2 * REQUEST_SECONDS)).get(partition)

    def beginnings(self, partitions: set[Partition]) -> Positions:
        wanted = _places(dict.fromkeys(partitions, confluent.OFFSET_BEGINNING))
        with translated_errors():
            return _positions(self._client.offsets_for_times(wanted, REQUEST_SECONDS)) if wanted else {}

    def close(self) -> None:
        with suppress(TransportError, KafkaException):
            within(5, self._client.close)


class Producer:
    def __init__(self, options: KafkaOptions, transactional_id: str | None, seconds: float) -> None:
        self._seconds = seconds
        self._stuck = False
        config = {
            "enable.idempotence": True,
            "compression.type": options.compression,
            "partitioner": "murmur2_random",
            "message.max.bytes": 2**20,
            "message.timeout.ms": int(1000 * seconds),
            "queue.buffering.max.messages": 0,
            "batch.size": 256 * 2**10,
            # Every batch ends in a flush, so waiting costs nothing and saves requests.
            "linger.ms": 500,
            "retry.backoff.ms": 20,
            # After a new bootstrap it can wait for ever for a cached coordinator. A failed producer is replaced anyway.
            "metadata.recovery.strategy": "none",
        }
        if transactional_id:
            config |= {"transactional.id": transactional_id, "transaction.timeout.ms": int(1000 * seconds)}
            config |= {"socket.timeout.ms": int(1000 * min(seconds, REQUEST_SECONDS))}
        with translated_errors():
            self._client = confluent.Producer(shared_config(options) | config)
            try:
                if transactional_id:
                    self._bounded(2 * REQUEST_SECONDS, lambda: self._client.init_transactions(2 * REQUEST_SECONDS))
            except Exception:
                self.close()
                raise

    def send(self, messages: Sequence[Message]) -> None:
        outcomes: list[KafkaError | None] = []
        with translated_errors():
            produce = partial(self._client.produce, callback=lambda error, _: outcomes.append(error))
            _produce_all(produce, messages)
            if self._client.flush(self._seconds):
                raise TransportError(f"Kafka did not answer within {self._seconds:g} s")
        if failure := next(filter(None, outcomes), None):
            raise translated(failure)

    def transact(self, messages: Sequence[Message], positions: Positions, member: Membership | str) -> None:
        deadline = time.monotonic() + self._seconds
        group = _memberless(member) if isinstance(member, str) else member

        def commit() -> None:
            if positions:
                self._client.send_offsets_to_transaction(_places(positions), group, self._seconds)
            self._client.commit_transaction(max(deadline - time.monotonic(), 0.001))

        with translated_errors():
            self._client.begin_transaction()
            # No callbacks: a message that is not delivered fails the commit.
            _produce_all(self._client.produce, messages)
            self._bounded(self._seconds, commit)

    def _bounded(self, seconds: float, call: Callable[[], object]) -> None:
        """Without a broker, the client's calls can outlast their own timeouts."""
        try:
            within(seconds + 2, call)
        except TransportError:
            self._stuck = True
            raise

    def abort(self) -> None:
        with suppress(TransportError, KafkaException):
            self._bounded(2, lambda: self._client.abort_transaction(2))

    def close(self) -> None:
        self._client.purge(blocking=False)
        # A client that is still in a call is freed when that returns.
        if not self._stuck:
            with suppress(TransportError, KafkaException):
                within(2, self._client.close)


@cache
def _memberless(group: str) -> Membership:
    """Only a consumer can make one. This one has no broker to connect to."""
    consumer = confluent.Consumer({"group.id": group, "log_level": 0})
    try:
        return consumer.consumer_group_metadata()
    finally:
        consumer.close()


def _produce_all(produce: Callable[..., None], messages: Sequence[Message]) -> None:
    for each in messages:
        # A keyword makes the call slower.
        if each.headers:
            produce(each.topic, each.value, each.key, headers=each.headers)
        else:
            produce(each.topic, each.value, each.key)


def _headers(fetched: Sequence[Any]) -> list[Any]:
    try:
        return list(map(confluent.Message.headers, fetched))
    except UnicodeError, SystemError:  # A header's name is not UTF-8. That record does without.
        return [_headers([each])[0] for each in fetched] if len(fetched) > 1 else [None]


def _is_record(message: Any, joins: bool) -> bool:
    error = message.error()
    if error is None or error.code() == KafkaError._MAX_POLL_EXCEEDED:  # The membership tells of that.
        return error is None
    if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not joins:
        return False
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise OutOfRangeError([(message.topic(), message.partition())])
    raise translated(error)


def _places(positions: Positions) -> list[TopicPartition]:
    return [TopicPartition(topic, number, offset) for (topic, number), offset in positions.items()]


def _positions(places: Sequence[TopicPartition]) -> Positions:
    for place in places:
        if place.error:
            raise translated(place.error)
    return {(place.topic, place.partition): place.offset for place in places if place.offset >= 0}
