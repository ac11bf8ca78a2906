"""The adapter for kafka-python: its consumer and producer, cut down to clients.py and bounded in time."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, starmap
from operator import attrgetter
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.partitioner import StickyPartitioner

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.clients import Membership, OutOfRangeError, Partition, ReadOptions, with_schema_id
from labelsieve.streams.kafka.failures import REQUEST_SECONDS
from labelsieve.streams.kafka.kafka_python.connection import bounded, connect, translated_errors
from labelsieve.streams.kafka.kafka_python.workarounds import collect_when_due, queue_in_transaction, send_one
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions, TransportError

_REQUEST_MS = 1000 * REQUEST_SECONDS
_RECORD_FIELDS = attrgetter(*Record.__struct_fields__)


class Consumer:
    def __init__(self, options: KafkaOptions, reading: ReadOptions) -> None:
        self._schema_headers = reading.schema_headers
        assignment = {"partition_assignment_strategy": [CooperativeStickyAssignor]} if reading.sticky else {}
        self._client = connect(
            kafka.KafkaConsumer,
            options,
            group_id=reading.group if reading.joins else None,
            client_id=reading.client_id,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            allow_auto_create_topics=False,
            session_timeout_ms=int(1000 * options.session_timeout_seconds),
            heartbeat_interval_ms=int(min(1000, 200 * options.session_timeout_seconds)),
            max_poll_interval_ms=int(1000 * options.max_poll_interval_seconds),
            fetch_max_wait_ms=100,
            fetch_max_bytes=16 * 2**20,
            max_partition_fetch_bytes=4 * 2**20,
            metrics_enabled=False,
            **assignment,
        )

    def subscribe(self, topic: str) -> None:
        # No rebalance listener: it would run on the I/O thread. Callers compare memberships instead.
        self._client.subscribe([topic])

    def assignment(self) -> set[Partition]:
        return {(topic, number) for topic, number in self._client.assignment()}

    def membership(self) -> Membership | None:
        membership = self._client.group_metadata()
        return membership if membership.state == "<stable>" else None

    def poll(self, limit: int, timeout: float) -> list[Record]:
        collect_when_due()
        with translated_errors():
            try:
                fetched = self._client.poll(timeout_ms=1000 * timeout, max_records=limit)
            except errors.NoOffsetForPartitionError:
                return []  # Newly assigned: the caller is about to seek.
            except errors.OffsetOutOfRangeError as error:
                raise OutOfRangeError(error.args[0]) from None
        records = starmap(Record, map(_RECORD_FIELDS, chain.from_iterable(fetched.values())))
        return list(map(with_schema_id, records) if self._schema_headers else records)

    def seek(self, positions: Positions) -> None:
        if not self._client.subscription():
            self._client.assign([TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            self._client.seek(TopicPartition(*partition), offset)

    def position(self, partition: Partition) -> int | None:
        with translated_errors():
            offset: int | None = self._client.position(TopicPartition(*partition), timeout_ms=_REQUEST_MS)
        return offset

    def committed(self, partition: Partition) -> int | None:
        with translated_errors():
            offset: int | None = self._client.committed(TopicPartition(*partition), timeout_ms=2 * _REQUEST_MS)
        return offset

    def beginnings(self, partitions: set[Partition]) -> Positions:
        wanted = [TopicPartition(*partition) for partition in partitions]
        with translated_errors():
            found = self._client.beginning_offsets(wanted) if wanted else {}
        return {(topic, number): offset for (topic, number), offset in found.items()}

    def close(self) -> None:
        with suppress(TransportError):
            bounded(5, lambda: self._client.close(autocommit=False, timeout_ms=2000))


class _AbandonableProducer(kafka.KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        # close(timeout=0) flushes first, and would raise before it stops the I/O thread.
        if timeout != 0:
            super().flush(timeout)


class Producer:
    """Waiting for each batch bounds the client's otherwise unbounded buffer."""

    def __init__(self, options: KafkaOptions, transactional_id: str | None, seconds: float) -> None:
        self._seconds = seconds
        self._client = connect(
            _AbandonableProducer,
            options,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(1000 * seconds),
            enable_idempotence=True,
            allow_auto_create_topics=False,
            compression_type=None if options.compression == "none" else options.compression,
            partitioner=StickyPartitioner(),
            batch_size=256 * 2**10,
            # Every batch ends in a flush, so waiting costs nothing and saves requests.
            linger_ms=1000,
            retry_backoff_ms=20,
            metrics_enabled=False,
        )
        if transactional_id:
            try:
                bounded(2 * REQUEST_SECONDS, self._client.init_transactions)
            except Exception:
                self.close()
                raise

    def send(self, messages: Sequence[Message]) -> None:
        collect_when_due()
        bounded(self._seconds, lambda: self._deliver([send_one(self._client, each) for each in messages]))

    def transact(self, messages: Sequence[Message], positions: Positions, member: Membership | str) -> None:
        offsets = {TopicPartition(*partition): OffsetAndMetadata(at, "", -1) for partition, at in positions.items()}

        def transaction() -> None:
            self._client.begin_transaction()
            self._deliver(queue_in_transaction(self._client, messages))
            if offsets:
                self._client.send_offsets_to_transaction(offsets, member)
            self._client.commit_transaction()

        bounded(self._seconds, transaction)

    def _deliver(self, receipts: Sequence[Any]) -> None:
        self._client.flush()
        # The client would commit a transaction without a message that it failed to queue.
        for receipt in receipts:
            if not receipt.succeeded():
                receipt.get()

    def abort(self) -> None:
        with suppress(UserError):
            bounded(2, self._client.abort_transaction)

    def close(self) -> None:
        self._client.close(timeout=0)
