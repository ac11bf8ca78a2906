"""Reading Kafka from known positions: whole topics, or one member's share of a topic."""

import time
from collections.abc import Callable, Mapping, Sequence

from labelsieve.logs import Log
from labelsieve.streams.kafka_admin import TopicFacts, partitions_of
from labelsieve.streams.kafka_clients import Consumer, Membership, OutOfRangeError, Partition, Producer
from labelsieve.streams.records import Message, Record
from labelsieve.streams.transport import LostPositionError, Positions, TransportError

log = Log(__name__)

JOIN_POLL_SECONDS = 2.0
"""kafka-python discards a join that ends between two polls, so a joining member polls for long."""
_IDLE_CHECK_SECONDS, _BUSY_CHECK_SECONDS = 5, 0.25
"""Between looks at the topics. One that is created again within the shorter is noticed that much late."""

Describe = Callable[[], Mapping[str, TopicFacts]]


class _Cursor:
    """A consumer's positions. They move only by reading, never by the client's own reset."""

    def __init__(self, consumer: Consumer, describe: Describe, reset_lost: bool) -> None:
        self._consumer, self._describe = consumer, describe
        self._reset_lost = reset_lost
        self.topics, self._checked_at = describe(), time.monotonic()
        self._lost: set[Partition] = set()
        self.positions: Positions = {}

    def place(self, partitions: set[Partition], known: Positions) -> None:
        oldest = self._consumer.beginnings(partitions - known.keys())
        self.positions = {partition: (known | oldest)[partition] for partition in partitions}
        self._consumer.seek(self.positions)

    def poll(self, limit: int, timeout: float) -> list[Record]:
        """Follow it with `advance` or `place`."""
        self._lost = set()
        try:
            records = self._consumer.poll(limit, timeout)
        except OutOfRangeError as error:
            self._lost, records = error.partitions, []
        if time.monotonic() - self._checked_at > (_BUSY_CHECK_SECONDS if records else _IDLE_CHECK_SECONDS):
            self._check_topics()
        return records

    def _check_topics(self) -> None:
        """A client reads on in a topic that was created again, from the offset that it had in the old one."""
        before, self.topics, self._checked_at = self.topics, self._describe(), time.monotonic()
        if recreated := [name for name, facts in self.topics.items() if facts.id != before[name].id]:
            cause = f"{recreated[0]} was deleted and created again, and whatever it held unread is lost"
            if not self._reset_lost:
                raise LostPositionError(cause)
            raise TransportError(cause)

    def advance(self, records: Sequence[Record]) -> None:
        """Move past these records, and past any markers and aborted records that the client has skipped."""
        if self._lost:
            self._recover(self._lost)
            return
        for partition, before in self.positions.items():
            position = self._consumer.position(partition)
            if position is None:  # Nothing is read yet, or the client is checking it against a new leader.
                read = (record.offset + 1 for record in records if (record.topic, record.partition) == partition)
                position = max(read, default=before)
            self.positions[partition] = position

    def _recover(self, lost: set[Partition]) -> None:
        for partition, oldest in self._consumer.beginnings(lost).items():
            place = f"{partition[0]} partition {partition[1]}"
            if (stopped := self.positions[partition]) < oldest:
                cause = f"Offsets {stopped} to {oldest - 1} of {place} were deleted before they were read"
            else:
                cause = f"{place} ends before offset {stopped}, where reading stopped: it was recreated or cut"
            if not self._reset_lost:
                raise LostPositionError(cause)
            log.error("going on from the oldest record", cause=cause)
            self.positions[partition] = oldest
        self._consumer.seek(self.positions)


class KafkaReader:
    def __init__(self, consumer: Consumer, describe: Describe, start: Positions, reset_lost: bool) -> None:
        self._consumer = consumer
        self._cursor = _Cursor(consumer, describe, reset_lost)
        self._follow_partitions(start)

    def _follow_partitions(self, known: Positions) -> None:
        partitions = partitions_of(self._cursor.topics)
        if partitions != self._cursor.positions.keys():
            self._cursor.place(partitions, known)

    def read(self, limit: int, timeout: float) -> list[Record]:
        self._follow_partitions(self._cursor.positions)
        records = self._cursor.poll(limit, timeout)
        self._cursor.advance(records)
        return records

    def positions(self) -> Positions:
        return dict(self._cursor.positions)

    def close(self) -> None:
        self._consumer.close()


class KafkaShare:
    def __init__(self, consumer: Consumer, producer: Producer, describe: Describe, reset_lost: bool) -> None:
        self._consumer = consumer
        self._producer = producer
        self._cursor = _Cursor(consumer, describe, reset_lost)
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
