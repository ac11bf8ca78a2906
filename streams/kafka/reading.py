"""Reading Kafka from known positions."""

import time
from collections.abc import Callable, Mapping, Sequence

from labelsieve.streams.kafka.admin import TopicFacts, partitions_of
from labelsieve.streams.kafka.clients import Consumer, OutOfRangeError, Partition
from labelsieve.streams.messages import Record
from labelsieve.streams.transport import Positions, TransportError, any_recreated, lose_position

JOIN_POLL_SECONDS = 2.0
"""kafka-python discards a join that ends between two polls, so a joining member polls for long."""
_IDLE_CHECK_SECONDS, _BUSY_CHECK_SECONDS = 5, 0.25
"""Between looks at the topics. One that is created again within the shorter is noticed that much late."""

Describe = Callable[[], Mapping[str, TopicFacts]]


class Cursor:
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
        old, new = ({name: facts.id for name, facts in each.items()} for each in (before, self.topics))
        if recreated := any_recreated(old, new, self._reset_lost):
            raise TransportError(f"{recreated[0]} has to be read again")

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
            lose_position(cause, self._reset_lost)
            self.positions[partition] = oldest
        self._consumer.seek(self.positions)


class KafkaReader:
    def __init__(self, consumer: Consumer, describe: Describe, start: Positions, reset_lost: bool) -> None:
        self._consumer = consumer
        self._cursor = Cursor(consumer, describe, reset_lost)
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
