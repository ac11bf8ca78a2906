"""The candidates that wait for the end of their interval."""

import zlib

import msgspec

from labelsieve.service.event_names import is_named, qualified, same_event
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.storage.tables import Store

_SHORTLIST = 1024
"""The most candidates that get exact widths at once."""
_REQUESTS_PER_ROUND = 12
"""A rule that looks back sees each earlier candidate about once in this many requests."""
_MOST_CANDIDATES = 16_384
_MOST_BYTES = 64 * 2**20


class Candidate(msgspec.Struct, array_like=True, gc=False):
    scored: Scored
    position: int | None
    """Where its lot begins in the stream, if that is known."""
    interval: int
    arrival: int


class WindowBooks(msgspec.Struct):
    interval: int = 0
    arrivals: int = 0


class CandidateWindow:
    """Keeps the newest intervals' candidates, and within an interval those with the smallest bound."""

    def __init__(self, books: WindowBooks, store: Store) -> None:
        self._books = books
        self._rows = store.table("window", Candidate)
        self._bytes = sum(len(candidate.scored.event) for candidate in self._rows.rows())
        self._shared_ids = any(key != row.scored.id for key, row in self._rows.items())
        """Until ids repeat, no digest has to be computed."""

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, scored: Scored, position: int | None) -> None:
        key = self._key(scored.id, scored.event)
        self._remove(key)
        self._bytes += len(scored.event)
        self._books.arrivals += 1
        self._rows[key] = Candidate(scored, position, self._books.interval, self._books.arrivals)

    def get(self, identifier: str) -> Candidate | None:
        return self._rows.get(identifier)

    def discard(self, identifier: str, event: bytes) -> None:
        self._remove(self._key(identifier, event))

    def erase(self, name: str) -> None:
        for key, row in list(self._rows.items()):
            if is_named(name, row.scored.id, row.scored.event):
                self._remove(key)

    def shortlist(self, requests: int, look_back: float) -> list[Candidate]:
        """The candidates to rank, in order of arrival.

        Those of earlier intervals join by turns, as many as `look_back` requests justify, or all if choice is thin.
        """
        rows, now = self._rows.rows(), self._books.interval
        parts = max(round(_REQUESTS_PER_ROUND / look_back), 1) if look_back else 0
        chosen = [row for row in rows if row.interval == now or (parts and (row.arrival + now) % parts == 0)]
        chosen = chosen if len(chosen) >= 3 * requests + 16 else rows
        chosen = _best_first(chosen)[:_SHORTLIST] if len(chosen) > _SHORTLIST else chosen
        return sorted(chosen, key=lambda row: row.arrival)

    def end_interval(self, keep_leftovers: bool) -> None:
        self._books.interval += 1
        if not keep_leftovers:
            for key in list(self._rows):
                self._remove(key)

    def trim(self, balance: float) -> None:
        """A large unspent balance keeps more candidates, so that it can still be spent when labellers catch up."""
        capacity = min(max(_SHORTLIST, int(2 * balance)), _MOST_CANDIDATES)
        if len(self._rows) <= 1.25 * capacity and self._bytes <= _MOST_BYTES:
            return
        for candidate in reversed(_best_first(self._rows.rows())):
            if len(self._rows) <= capacity and self._bytes <= _MOST_BYTES:
                return
            self.discard(candidate.scored.id, candidate.scored.event)

    def _key(self, identifier: str, event: bytes) -> str:
        holder = self._rows.get(identifier)
        if holder and same_event(holder.scored.event, event):
            return identifier
        self._shared_ids |= holder is not None
        if self._shared_ids and ((key := qualified(identifier, event)) in self._rows or holder):
            return key
        return identifier

    def _remove(self, key: str) -> None:
        if key in self._rows:
            self._bytes -= len(self._rows.pop(key).scored.event)


def _best_first(rows: list[Candidate]) -> list[Candidate]:
    """Within an interval, by bound; but every fourth place is random, so copies of one event cannot take them all."""
    at_random = sorted(rows, key=lambda row: (zlib.crc32(row.scored.id.encode(), row.arrival), row.arrival))
    # Before there is a model all bounds are equal, and the draws keep a fair sample.
    by_bound = sorted(at_random, key=lambda row: (-row.interval, row.scored.ratio_bound))
    at_random.sort(key=lambda row: -row.interval)
    places = {row.arrival: 3 * place for place, row in enumerate(at_random)}
    places = {row.arrival: min(place, places[row.arrival]) for place, row in enumerate(by_bound)}
    return sorted(by_bound, key=lambda row: (-row.interval, places[row.arrival]))
