"""Checksummed values, and large ones kept in chunks in two alternating slots of a compacted topic."""

import hashlib
import math
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.streams.messages import Message, Record

CHUNK_BYTES = 512 * 2**10
_DIGEST_BYTES = 16
_HEADER = struct.Struct(">HQI")
"""Format, serial and number of chunks. With the digest before it, this is the same in every format."""


class NewerFormatError(ValueError):
    def __init__(self, version: int) -> None:
        super().__init__(f"it has format {version}, from a newer labelsieve; this one reads {FORMAT_VERSION}")


class Sealed(NamedTuple):
    payload: bytes
    serial: int = 0
    chunks: int = 1
    version: int = FORMAT_VERSION


def seal(topic: str, key: bytes, sealed: Sealed) -> Message:
    body = _HEADER.pack(sealed.version, sealed.serial, sealed.chunks) + sealed.payload
    return Message(topic, key, _digest(key, body) + body)


def unseal(key: bytes, value: bytes) -> Sealed | None:
    """None if the value is damaged."""
    body = value[_DIGEST_BYTES:]
    if value[:_DIGEST_BYTES] != _digest(key, body):
        return None
    version, serial, chunks = _HEADER.unpack_from(body)
    if version > FORMAT_VERSION:
        raise NewerFormatError(version)
    return Sealed(body[_HEADER.size :], serial, chunks, version)


def _digest(key: bytes, body: bytes) -> bytes:
    return hashlib.sha256(key + body).digest()[:_DIGEST_BYTES]


class Slots:
    """The last two versions of one value. Keys are reused, so compaction keeps the topic small."""

    def __init__(self, topic: str, name: str, records: Iterable[Record] = ()) -> None:
        self._topic = topic
        self._prefixes = [f"{name}/{slot}/".encode() for slot in (0, 1)]
        self._chunks: dict[bytes, Sealed | None] = {}
        for record in records:
            self.absorb(record)

    def absorb(self, record: Record) -> None:
        """Take in a record of the topic. Those of other values are passed over."""
        if record.key is None or not record.key.startswith(tuple(self._prefixes)):
            return
        if record.value is None:
            self._chunks.pop(record.key, None)
        else:
            self._chunks[record.key] = unseal(record.key, record.value)

    def versions(self) -> Iterator[tuple[int, bytes]]:
        """The serial and value of each slot that is whole, newest first."""
        for chunks in sorted(filter(None, map(self._whole, self._prefixes)), key=lambda chunks: -chunks[0].serial):
            yield chunks[0].serial, b"".join(chunk.payload for chunk in chunks)

    def release(self, up_to: float = math.inf) -> None:
        """Let go of the values with serials up to this one. Their places stay known, for the next write."""
        self._chunks |= {
            key: each._replace(payload=b"") for key, each in self._chunks.items() if each and each.serial <= up_to
        }

    def damaged(self) -> bool:
        """Whether a slot holds something that is not a whole value."""
        return any(self._keys(prefix) and not self._whole(prefix) for prefix in self._prefixes)

    def write(self, value: bytes, erase_previous: bool = False) -> list[Message]:
        """Messages that put the value in the older slot. Commit them together, or drop this object."""
        older, newer = sorted(self._prefixes, key=self._serial)
        serial = 1 + max((chunk.serial for chunk in self._chunks.values() if chunk), default=0)
        parts = [value[start : start + CHUNK_BYTES] for start in range(0, len(value) or 1, CHUNK_BYTES)]
        written = {older + b"%d" % index: Sealed(part, serial, len(parts)) for index, part in enumerate(parts)}
        stale = sorted((self._keys(older) | (self._keys(newer) if erase_previous else set())) - written.keys())
        for key in stale:
            del self._chunks[key]
        self._chunks |= written
        self.release()
        chunks = [seal(self._topic, key, chunk) for key, chunk in written.items()]
        return chunks + [Message(self._topic, key, None) for key in stale]

    def _keys(self, prefix: bytes) -> set[bytes]:
        return {key for key in self._chunks if key.startswith(prefix)}

    def _serial(self, prefix: bytes) -> int:
        chunks = self._whole(prefix)
        return chunks[0].serial if chunks else 0

    def _whole(self, prefix: bytes) -> list[Sealed] | None:
        first = self._chunks.get(prefix + b"0")
        if first is None:
            return None
        found = (self._chunks.get(prefix + b"%d" % index) for index in range(first.chunks))
        chunks = [chunk for chunk in found if chunk and chunk.serial == first.serial]
        return chunks if len(chunks) == first.chunks else None
