"""Has the daemon's decoders say which of a file's rows are events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.formats import Stored, Texts
from labelsieve.streams.files.unpacking import NOT_UTF8
from labelsieve.streams.options import NO_LIMITS, EventOptions

_FAULTS = {"invalid_json": "is not valid JSON", "not_an_object": "is not a JSON object"}


@dataclass(frozen=True)
class Rejection:
    row: int
    """Counted from 0."""
    error: BadMessageError

    def __str__(self) -> str:
        return f"row {self.row + 1:,} " + _FAULTS.get(self.error.reason, f"cannot be used: {self.error.detail}")


Part = Sequence[Event] | Rejection
"""A run of a file's rows, or one that the daemon would reject."""


def admitted(chunks: Iterable[Stored], options: EventOptions | None) -> Iterator[Part]:
    """In the file's order. Without `options` any object will do, whatever its size and its id."""
    decoder = Decoder(options or NO_LIMITS)
    batch_decoder, first = BatchDecoder(decoder, options or NO_LIMITS), 0
    for chunk in chunks:
        if isinstance(chunk, Texts):
            yield from _decoded(decoder, chunk.values, first, check_ids=options is not None)
        elif options and not batch_decoder.from_objects(chunk):
            yield from _decoded(decoder, map(msgspec.json.encode, chunk), first, check_ids=True)
        else:
            yield chunk
        first += len(chunk.values if isinstance(chunk, Texts) else chunk)


def _decoded(decoder: Decoder, texts: Iterable[bytes], first: int, check_ids: bool) -> Iterator[Part]:
    events: list[Event] = []
    for row, text in enumerate(texts, first):
        try:
            event = decoder.content(text)[0]
            if check_ids:
                decoder.identifier(event)
            events.append(event)
        except BadMessageError as error:
            # Leaving out each row with an accent would hide that the whole file is in another encoding.
            if error.reason == "invalid_utf8":
                raise UserError(f"row {row + 1:,}: {NOT_UTF8}") from None
            yield from filter(None, [events])
            yield Rejection(row, error.with_traceback(None))
            events = []
    yield from filter(None, [events])
