"""Appending the records of a file, or of a pipe, to a topic."""

import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from labelsieve.ops.wording import counted
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Answer, Decoder, Forget
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.columns import Roles
from labelsieve.streams.files.formats import Texts, named_in_errors, read_stored
from labelsieve.streams.files.json_texts import json_texts
from labelsieve.streams.files.unpacking import NOT_UTF8, utf8_blocks
from labelsieve.streams.files.write import JSON_LINES
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Transport

MAX_RECORD_BYTES = 1_040_000
"""What fits, with its key and framing, under Kafka's default limit of 1 MiB."""


class Feed:
    """JSON goes on byte for byte. A record that the daemon will reject is appended too, with a warning."""

    def __init__(self, settings: Settings, topic: Literal["events", "labels"], warn: Callable[[str], None]) -> None:
        self._topic, self._warn = settings.topic(topic), warn
        self._answers = topic == "labels"
        self._id_field = "id" if self._answers else settings.events.id_field
        self._decoder = Decoder(settings.events)
        self._batch_decoder = BatchDecoder(self._decoder, settings.events)

    def append(self, transport: Transport, path: Path, encoding: str) -> int:
        """Returns how many records were appended."""
        count = read = 0
        unit = "Line" if str(path) == "-" or path.suffix.lower() in JSON_LINES else "Record"
        try:
            for values in self._values(path, encoding):
                fitting = next((row for row, value in enumerate(values) if len(value) > MAX_RECORD_BYTES), len(values))
                transport.append(messages := self._messages(values[:fitting], unit, read))
                count, read = count + len(messages), read + len(values)
                if fitting < len(values):
                    raise UserError(f"Record {count + 1} is larger than {MAX_RECORD_BYTES} bytes.")
        except UserError as error:
            if not count:
                raise
            appended = counted(count, "record was", "records were")
            raise UserError(f"{str(error).removesuffix('.')}. {appended} appended before that.") from None
        return count

    def _values(self, path: Path, encoding: str) -> Iterator[list[bytes]]:
        """A blank line is an empty value. A pipe is not waited for: its writer may be a labeller who answers slowly."""
        with named_in_errors(path):
            if str(path) == "-":
                assert isinstance(sys.stdin.buffer, io.BufferedIOBase)
                yield from json_texts(utf8_blocks(sys.stdin.buffer, encoding))
            elif path.suffix.lower() in JSON_LINES:
                with path.open("rb") as source:
                    yield from json_texts(utf8_blocks(source, encoding))
            else:
                for chunk in read_stored(path, Roles(id_field=self._id_field), encoding):
                    yield chunk.values if isinstance(chunk, Texts) else list(map(msgspec.json.encode, chunk))

    def _messages(self, values: list[bytes], unit: str, before: int) -> list[Message]:
        if not (self._answers or self._decoder.reads_keys) and self._batch_decoder.from_json(values):
            return [Message(self._topic, None, value) for value in values]
        messages = []
        for number, value in enumerate(values, before + 1):
            if value:
                try:
                    key = self._key(value)
                except BadMessageError as error:
                    key, detail = None, NOT_UTF8 if error.reason == "invalid_utf8" else error.detail
                    self._warn(
                        f"{unit} {number} is not a JSON object that the daemon takes ({error.reason}: {detail}). "
                        "It is appended all the same."
                    )
                messages.append(Message(self._topic, key.encode() if key else None, value))
        return messages

    def _key(self, value: bytes) -> str | None:
        """Answers are keyed to keep those of one id in order on a partitioned topic. Raises BadMessageError."""
        if self._answers:
            said = self._decoder.answer(value)
            return said.id if isinstance(said, Answer | Forget) else None
        identifier = self._decoder.identifier(self._decoder.content(value)[0])
        return identifier if self._decoder.reads_keys else None
