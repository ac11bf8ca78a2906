"""What the daemon needs from a log: read a batch, then commit outputs and input positions atomically."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from labelsieve.logs import Log
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Record

Positions = dict[tuple[str, int], int]
"""The next offset to read, by topic and partition."""


class TransportError(UserError):
    """The log did not answer, or this client was replaced. A commit may or may not have happened.

    Close whatever raised it, open another, and go on from what the log says was committed.
    A command that does not try again ends with the message.
    """


class AlreadyRunningError(UserError):
    """Another process has a role that this one needs, and this one does not wait for it."""


class LostPositionError(UserError):
    """Reading cannot go on where it stopped, so records may be skipped or read twice."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}. To accept that and go on from the oldest record, "
            "run once with LABELSIEVE_KAFKA__RESET_LOST_POSITIONS=true."
        )


def lose_position(cause: str, accepted: bool) -> None:
    if not accepted:
        raise LostPositionError(cause)
    Log(__name__).error("going on from the oldest record", cause=cause)


def any_recreated(before: Mapping[str, str], now: Mapping[str, str], accepted: bool) -> list[str]:
    """From two readings of `Transport.topic_ids`."""
    if recreated := [topic for topic, old in before.items() if now.get(topic, old) != old]:
        lose_position(f"{recreated[0]} was deleted and created again, and whatever it held unread is lost", accepted)
    return recreated


class Topic(NamedTuple):
    """A topic that the daemon needs, and how to create it."""

    name: str
    partitions: int = 1
    compacted: bool = False
    """The last value of each key is kept for ever, and older ones are dropped."""
    retention_days: int | None = None
    """How long unread records must last. None: the broker's default will do."""
    internal: bool = False
    """Only labelsieve reads it, so it is cleaned up eagerly."""


class Reader(Protocol):
    """Reads the committed records of whole topics, in order within each partition."""

    def read(self, limit: int, timeout: float) -> list[Record]:
        """Up to `limit` records, waiting about `timeout` seconds for the first."""

    def positions(self) -> Positions: ...

    def close(self) -> None: ...


class Writer(Protocol):
    """The one writer of a group. Opening another fences this one: its commits then fail."""

    def commit(self, messages: Sequence[Message], positions: Positions) -> None:
        """Write the messages and the group's positions, all or nothing."""

    def close(self) -> None: ...


class GroupMember(Protocol):
    """One of a group that works through a topic together. Every read must be followed by a commit."""

    def read(self, limit: int, timeout: float) -> list[Record]: ...

    def commit(self, messages: Sequence[Message]) -> None:
        """Write the messages and mark what was read as done, all or nothing."""

    def joined(self) -> bool:
        """Whether the group has settled what this member reads, which may be nothing."""

    def close(self) -> None: ...


class Election(Protocol):
    """A standing bid for a role that one process holds. It is only advice: safety comes from fencing."""

    def elected(self) -> bool | None:
        """None until the first election has ended."""

    def close(self) -> None: ...


class Transport(Protocol):
    """A log of topics. It may be shared between threads; what it opens may not."""

    def create_topics(self, topics: Sequence[Topic]) -> None:
        """Create those that are missing."""

    def hazards(self, topics: Sequence[Topic]) -> list[str]:
        """Say, a sentence each, what about the topics as they exist could lose data."""

    def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        """For each topic, a text that changes when it is deleted and created again."""

    def has_namesakes(self, groups: Sequence[str]) -> bool:
        """Whether a member of these groups belongs to a deployment with other topics."""

    def append(self, messages: Sequence[Message]) -> None:
        """Write the messages, and return once they are stored."""

    def ends(self, topics: Sequence[str]) -> Positions:
        """Where the topics end now, open transactions included."""

    def committed(self, group: str) -> Positions: ...

    def trim(self, positions: Positions) -> None:
        """Delete the records before these positions."""

    def reader(self, topics: Sequence[str], start: Positions | None = None) -> Reader:
        """Partitions that `start` does not name are read from their oldest record."""

    def writer(self, group: str) -> Writer: ...

    def join(self, group: str, topic: str) -> GroupMember: ...

    def election(self, group: str, topic: str) -> Election:
        """`topic` is any existing topic, the same for all candidates. It is not read."""

    def close(self) -> None: ...


def reached(positions: Mapping[tuple[str, int], int], ends: Positions) -> bool:
    """Compares positions, not the offsets of records: a log may end in transaction markers or aborted records."""
    return all(positions.get(partition, 0) >= end for partition, end in ends.items())


def read_until(reader: Reader, ends: Positions) -> Iterator[list[Record]]:
    """Batches up to at least `ends`. Some are empty, so that the caller can give up between them."""
    while not reached(reader.positions(), ends):
        yield reader.read(5000, timeout=0.1)
