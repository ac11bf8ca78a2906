"""Finds the row that a request is about. Its id does not say, since ids may repeat."""

from collections.abc import Callable, Sequence

import msgspec

from labelsieve.service.event_names import stem
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.messages import Request


class AskedRows:
    def __init__(self, decoder: Decoder) -> None:
        self._redactor = decoder.redactor
        self._rows: dict[int, int] = {}
        """By a hash of id and content, for the rows with an id that the scorer has passed on."""

    def json_of(self, rows: Sequence[Event], given_ids: Sequence[str | None], first: int) -> Callable[[int], bytes]:
        """For the scorer, which asks for the JSON of each row that may come to be requested."""

        def noted(row: int) -> bytes:
            text = msgspec.json.encode(rows[row])
            if identifier := given_ids[row]:
                self._rows[hash((stem(identifier), self._redactor.event(text)))] = first + row
            return text

        return noted

    def row_of(self, request: Request) -> int:
        """A row without an id goes by its number."""
        event, without_digest = bytes(request.event), request.id.rpartition("#")[0] or request.id
        for name in (request.id, without_digest):
            if (row := self._rows.get(hash((stem(name), event)))) is not None:
                return row
        return int(without_digest)
