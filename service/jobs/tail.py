"""A topic's messages as JSON Lines."""

from collections.abc import Generator, Iterator
from contextlib import closing

import msgspec

from labelsieve.service.settings import Settings
from labelsieve.service.topics import topic_layout
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Record
from labelsieve.streams.transport import Reader, Transport, read_until

_check_json = msgspec.json.Decoder(msgspec.Raw).decode


def public_topic(settings: Settings, name: str) -> str:
    """The full name of a topic that holds JSON, given its short or its full name."""
    internal = {topic.name for topic in topic_layout(settings) if topic.internal}
    public = {short: settings.topic(short) for short in settings.short_topics if settings.topic(short) not in internal}
    if name not in public and name not in public.values():
        raise UserError(f"There is no public topic {name!r}. Choose from {', '.join(public)}.")
    return public.get(name, name)


def json_lines(transport: Transport, topic: str, follow: bool) -> Generator[bytes]:
    with closing(transport.reader([topic])) as reader:
        for records in _for_ever(reader) if follow else read_until(reader, transport.ends([topic])):
            yield b"".join(_line(record) + b"\n" for record in records if record.value is not None or record.key != b"")


def _for_ever(reader: Reader) -> Iterator[list[Record]]:
    while True:
        yield reader.read(5000, timeout=1)


def _line(record: Record) -> bytes:
    if record.value is None:
        return msgspec.json.encode({"id": record.key and record.key.decode(errors="replace"), "deleted": True})
    try:
        _check_json(record.value.decode())
    except ValueError, RecursionError:
        return msgspec.json.encode({"not_json": record.value.decode(errors="replace")})
    # In valid JSON a line break can only be white space.
    return record.value.replace(b"\n", b" ").replace(b"\r", b" ")
