"""The consumer and producer that the Kafka transport needs. Each client's adapter provides them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions

Partition = tuple[str, int]
Membership = Any
"""A member's identity in one generation of its group. The broker refuses offsets that come with a stale one."""


CLIENT_ID = "labelsieve"
_SCHEMA_HEADER = "__value_schema_id"


class ReadOptions(NamedTuple):
    """Who reads, and how."""

    group: str = CLIENT_ID
    joins: bool = False
    """If not, the group is only named to a client that insists on one."""
    sticky: bool = False
    """Whether a member keeps its partitions when others join."""
    client_id: str = CLIENT_ID
    schema_headers: bool = False
    """Whether a schema id may be in a header. It is then put in front of the value, where it otherwise is."""


def with_schema_id(record: Record) -> Record:
    """The header goes, as it does not hold for the prediction that gets the others."""
    schema_id = dict(record.headers or ()).get(_SCHEMA_HEADER)
    if not schema_id or record.value is None:
        return record
    others = [each for each in record.headers or () if each[0] != _SCHEMA_HEADER]
    return replace(record, value=schema_id + record.value, headers=others)


class OutOfRangeError(Exception):
    """Positions are before the start of their partitions, or past the end. The poll's records are dropped."""

    def __init__(self, partitions: Iterable[Partition]) -> None:
        self.partitions = set(partitions)


class Consumer(Protocol):
    """Reads committed records as bytes. It never commits, resets a position or creates a topic by itself."""

    def subscribe(self, topic: str) -> None: ...

    def assignment(self) -> set[Partition]:
        """What the group has given this member."""

    def membership(self) -> Membership | None:
        """None while this member is joining, or has been dropped."""

    def seek(self, positions: Positions) -> None:
        """Read these partitions, from here. A member must name its whole assignment, after every rebalance."""

    def poll(self, limit: int, timeout: float) -> list[Record]:
        """May return nothing before the timeout."""

    def position(self, partition: Partition) -> int | None:
        """Past any markers and aborted records that were skipped. None if the client does not know."""

    def committed(self, partition: Partition) -> int | None:
        """Waits for any open transaction that holds an offset of this partition."""

    def beginnings(self, partitions: set[Partition]) -> Positions: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """Sends one batch at a time and waits for it. Keys go where Kafka's own clients put them, by murmur2."""

    def send(self, messages: Sequence[Message]) -> None: ...

    def transact(self, messages: Sequence[Message], positions: Positions, member: Membership | str) -> None:
        """`member` is a membership, or the name of a group that has no members."""

    def abort(self) -> None:
        """Spare readers the wait for a failed transaction to expire, if the broker is there to be told."""

    def close(self) -> None: ...


class Client(Protocol):
    """An adapter's module."""

    @property
    def Consumer(self) -> Callable[[KafkaOptions, ReadOptions], Consumer]: ...

    @property
    def Producer(self) -> Callable[[KafkaOptions, str | None, float], Producer]:
        """Takes a transactional id, and the seconds that a batch may take."""
