"""Searches the events topic for the events of waiting labels, a little at a time, between the learner's steps.

One pass serves all the labels that wait, and stores nothing: after a crash it simply starts again.
"""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import msgspec

from labelsieve.logs import Log
from labelsieve.service.event_names import place_of, same_event
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Record
from labelsieve.streams.transport import LostPositionError, Positions, Reader, Transport, TransportError, reached

log = Log(__name__)

_BUSY_SHARE, _IDLE_SHARE = 0.06, 0.5
"""Of the time, while events are being scored and while none are."""
_MOST_SECONDS_IN_HAND = 0.5
_BATCH = 5000
_MOST_FOUND_BYTES = 64 * 2**20


class Searched(NamedTuple):
    sought: set[str]
    began: float
    found: dict[str, bytes | None]
    """None where events that differ have the id."""


class LookBack:
    def __init__(self, settings: Settings, transport: Transport, clock: Callable[[], float] = time.monotonic) -> None:
        self._transport, self._topic, self._depth = transport, settings.topic("events"), settings.requests.look_back
        self._decoder, self._clock = Decoder(settings.events), clock
        field = settings.events.id_field
        only_id = msgspec.defstruct("Identified", [("id", Any, None)], rename={"id": field}, gc=False)
        is_plain = "." not in field and not self._decoder.reads_keys
        self._quick: Callable[[Any], Any] | None = msgspec.json.Decoder(only_id).decode if is_plain else None
        self._seconds_in_hand, self._earned_until = _MOST_SECONDS_IN_HAND, clock()
        self._search: Searched | None = None
        self._reader: Reader | None = None
        self._ends: Positions = {}
        self._found_bytes = 0

    @property
    def is_searching(self) -> bool:
        return self._search is not None

    def step(self, wanted: Callable[[], tuple[set[str], float]], idle: bool) -> Searched | None:
        """Go on for as long as its share of the time allows. Returns a search that has ended."""
        started = self._clock()
        earned = (started - self._earned_until) * (_IDLE_SHARE if idle else _BUSY_SHARE)
        self._seconds_in_hand, self._earned_until = min(self._seconds_in_hand + earned, _MOST_SECONDS_IN_HAND), started
        if self._seconds_in_hand <= 0:
            return None
        try:
            return self._go_on(wanted, started + self._seconds_in_hand)
        except TransportError:
            raise
        except UserError as error:
            log.error("cannot look back through the events", cause=str(error))
            return self._end()
        finally:
            self._seconds_in_hand -= self._clock() - started

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _go_on(self, wanted: Callable[[], tuple[set[str], float]], deadline: float) -> Searched | None:
        if self._search is None:
            if not (due := wanted())[0]:
                return None
            self._search, self._ends, self._found_bytes = Searched(*due, {}), self._transport.ends([self._topic]), 0
            self._open(self._starts())
        while self._reader and not reached(positions := self._reader.positions(), self._ends):
            if self._clock() >= deadline:
                return None
            try:
                self._take(self._search, self._reader.read(_BATCH, timeout=0.05))
            except LostPositionError:
                self._open(positions)
        return self._end()

    def _end(self) -> Searched | None:
        search, self._search = self._search, None
        self.close()
        return search

    def _starts(self) -> Positions:
        """Twice as far back as a partition's share of the events suggests, since that may have changed."""
        total, even = max(sum(self._ends.values()), 1), 1 / len(self._ends)
        shares = {place: min(2 * max(end / total, even), 1) for place, end in self._ends.items()}
        return {place: end - round(shares[place] * self._depth) for place, end in self._ends.items()}

    def _open(self, starts: Positions) -> None:
        """From these positions, or from where retention has left off."""
        self.close()
        with closing(self._transport.reader([self._topic])) as from_the_oldest:
            oldest = from_the_oldest.positions()
        starts = {place: max(at, oldest.get(place, 0)) for place, at in starts.items()}
        self._reader = self._transport.reader([self._topic], starts)

    def _take(self, search: Searched, records: Sequence[Record]) -> None:
        sought, found = search.sought, search.found
        for record in self._suspects(records, sought):
            with suppress(BadMessageError):
                given, _, text = self._decoder.record(record)
                if (identifier := given or place_of(record)) not in sought:
                    continue
                text = self._decoder.redactor.event(text)
                if identifier in found:
                    earlier = found[identifier]
                    found[identifier] = earlier if earlier and same_event(earlier, text) else None
                elif self._found_bytes > _MOST_FOUND_BYTES:
                    sought.remove(identifier)  # For the next pass.
                else:
                    found[identifier], self._found_bytes = text, self._found_bytes + len(text)

    def _suspects(self, records: Sequence[Record], sought: Collection[str]) -> Sequence[Record]:
        """Reading the id alone is several times quicker than reading the event."""
        if (quick := self._quick) is None:
            return records
        suspects = []
        for record in records:
            try:
                given = quick(record.value).id
            except ValueError, TypeError, RecursionError:
                given = ""
            identifier = place_of(record) if given is None else str(given) if type(given) is int else given
            if type(identifier) is not str or not identifier or identifier in sought:
                suspects.append(record)
        return suspects
