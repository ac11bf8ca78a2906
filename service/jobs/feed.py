"""Appending the records of a file, or of a pipe, to a topic."""

import codecs
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.files.write import JSON_LINES
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Transport

MAX_RECORD_BYTES = 1_040_000
"""What fits, with its key and framing, under Kafka's default limit of 1 MiB."""
_READ_BYTES = 2**20


class _Identified(msgspec.Struct):
    id: object = None


_check_object = msgspec.json.Decoder(_Identified).decode


def read_values(path: Path, warn: Callable[[str], None]) -> Iterator[list[bytes]]:
    """A file's records as JSON, a batch at a time.

    JSON Lines bypass `read_rows`, which parses, waits for the end of a pipe and stops at a bad line. Here each line
    goes on byte for byte as it arrives, and the daemon rejects a bad one.
    """
    if str(path) == "-":
        assert isinstance(sys.stdin.buffer, io.BufferedIOBase)
        yield from _json_lines(sys.stdin.buffer, warn)
    elif path.suffix.lower() in JSON_LINES:
        try:
            with path.open("rb") as lines:
                yield from _json_lines(lines, warn)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
    else:
        for rows in read_rows(path):
            yield [msgspec.json.encode(row) for row in rows]


def append_batches(transport: Transport, topic: str, batches: Iterable[list[bytes]], keyed: bool) -> int:
    """Returns how many records were appended. `keyed` keeps those of one id in order on a partitioned topic."""
    count = 0
    try:
        for values in batches:
            fitting = next((row for row, value in enumerate(values) if len(value) > MAX_RECORD_BYTES), len(values))
            transport.append([Message(topic, _key(value) if keyed else None, value) for value in values[:fitting]])
            count += fitting
            if fitting < len(values):
                raise UserError(f"Record {count + 1} is larger than {MAX_RECORD_BYTES} bytes.")
    except UserError as error:
        if not count:
            raise
        raise UserError(f"{error} The first {count} records were appended.") from None
    return count


def _json_lines(source: io.BufferedIOBase, warn: Callable[[str], None]) -> Iterator[list[bytes]]:
    number = 0
    for lines in _whole_lines(source):
        values = []
        for line in lines:
            number += 1
            if value := line.removeprefix(codecs.BOM_UTF8).strip():
                values.append(value)
                try:
                    _check_object(value)
                except ValueError, RecursionError:
                    warn(f"Line {number} is not a JSON object. It is appended all the same, for the daemon to reject.")
        yield values


def _whole_lines(source: io.BufferedIOBase) -> Iterator[list[bytes]]:
    """Whatever lines have arrived, without waiting for more: the writer may be a labeller that answers slowly."""
    unfinished = b""
    while len(unfinished) <= MAX_RECORD_BYTES and (arrived := source.read1(_READ_BYTES)):
        *lines, unfinished = (unfinished + arrived).split(b"\n")
        yield lines
    yield [unfinished]


def _key(value: bytes) -> bytes | None:
    try:
        identifier = _check_object(value).id
    except ValueError, RecursionError:
        return None
    return None if identifier is None else str(identifier).encode()[:1000]
