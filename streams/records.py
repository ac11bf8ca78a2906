"""What a transport reads and writes."""

from typing import NamedTuple


class Record(NamedTuple):
    """A message as read, with its place in the log."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Message(NamedTuple):
    """A message to write. A value of None deletes the key from a compacted topic."""

    topic: str
    key: bytes | None
    value: bytes | None
