"""What a transport reads and writes. There is one of each an event, so they are structs and not tuples."""

import msgspec


class Record(msgspec.Struct, frozen=True, gc=False):
    """A message as read, with its place in the log."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Message(msgspec.Struct, frozen=True, gc=False):
    """A message to write. A value of None deletes the key from a compacted topic."""

    topic: str
    key: bytes | None
    value: bytes | None
