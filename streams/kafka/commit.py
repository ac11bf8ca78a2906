"""Commits on Kafka: outputs and input positions in one transaction, for a scorer and for the learner."""

from collections.abc import Sequence
from typing import NamedTuple

from labelsieve.logs import Log
from labelsieve.streams.kafka.clients import Consumer, Membership, Producer
from labelsieve.streams.kafka.reading import JOIN_POLL_SECONDS, Cursor, Describe
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions, TransportError

log = Log(__name__)


class KafkaGroupMember:
    def __init__(self, consumer: Consumer, producer: Producer, describe: Describe, reset_lost: bool) -> None:
        self._consumer = consumer
        self._producer = producer
        self._cursor = Cursor(consumer, describe, reset_lost)
        self._committed: Positions = {}
        # Commits carry the membership under which their records were read. The client's latest will not do: once
        # dropped from the group it is blank, and the broker accepts a blank one from anybody.
        self._membership: Membership | None = None

    def read(self, limit: int, timeout: float) -> list[Record]:
        records = self._cursor.poll(limit, timeout if self.joined() else max(timeout, JOIN_POLL_SECONDS))
        membership = self._consumer.membership()
        if membership is not None and membership == self._membership:
            self._cursor.advance(records)
            return records
        # The client keeps its old positions through a rebalance, though another member may have moved on from them.
        self._membership = None
        if membership is not None:
            self._resume_from_committed()
            self._membership = membership
        return []

    def _resume_from_committed(self) -> None:
        partitions = self._consumer.assignment()
        offsets = {partition: self._consumer.committed(partition) for partition in partitions}
        self._committed = {partition: offset for partition, offset in offsets.items() if offset is not None}
        self._cursor.place(partitions, self._committed)
        log.info("scoring partitions", partitions=sorted(number for _, number in partitions))

    def commit(self, messages: Sequence[Message]) -> None:
        positions = dict(self._cursor.positions)
        if self._membership is None or not (messages or positions != self._committed):
            return
        try:
            self._producer.transact(messages, positions, self._membership)
        except TransportError:
            self._producer.abort()
            raise
        self._committed = positions

    def joined(self) -> bool:
        return self._membership is not None

    def close(self) -> None:
        self._producer.close()
        self._consumer.close()


class KafkaWriter(NamedTuple):
    producer: Producer
    group: str

    def commit(self, messages: Sequence[Message], positions: Positions) -> None:
        self.producer.transact(messages, positions, self.group)

    def close(self) -> None:
        self.producer.close()
