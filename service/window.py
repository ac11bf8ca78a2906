"""The candidates that wait for the end of their interval."""

import zlib

import msgspec

from labelsieve.service.reports import Scored
from labelsieve.service.saved import Store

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


class Window:
    """Keeps the newest intervals' candidates, and within an interval those with the smallest bound."""

    def __init__(self, books: WindowBooks, store: Store) -> None:
        self._books = books
        self._rows = store.table("window", Candidate)
        self._bytes = sum(len(candidate.scored.event) for candidate in self._rows.rows())

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, scored: Scored, position: int | None) -> None:
        self.take(scored.id)
        self._bytes += len(scored.event)
        self._books.arrivals += 1
        self._rows[scored.id] = Candidate(scored, position, self._books.interval, self._books.arrivals)

    def take(self, identifier: str) -> Candidate | None:
        if identifier not in self._rows:
            return None
        candidate = self._rows.pop(identifier)
        self._bytes -= len(candidate.scored.event)
        return candidate

    def shortlist(self, requests: int, look_back: float) -> list[Candidate]:
        """The candidates to rank, in order of arrival.

        Those of earlier intervals join by turns, as many as `look_back` requests justify, or all if choice is thin.
        """
        rows, now = self._rows.rows(), self._books.interval
        parts = max(round(_REQUESTS_PER_ROUND / look_back), 1) if look_back else 0
        chosen = [row for row in rows if row.interval == now or (parts and (row.arrival + now) % parts == 0)]
        chosen = chosen if len(chosen) >= 3 * requests + 16 else rows
        return sorted(_best_first(chosen)[:_SHORTLIST], key=lambda row: row.arrival)

    def end_interval(self, keep_leftovers: bool) -> None:
        self._books.interval += 1
        if not keep_leftovers:
            for identifier in list(self._rows):
                self.take(identifier)

    def trim(self, balance: float) -> None:
        """A large unspent balance keeps more candidates, so that it can still be spent when labellers catch up."""
        capacity = min(max(_SHORTLIST, int(2 * balance)), _MOST_CANDIDATES)
        if len(self._rows) <= 1.25 * capacity and self._bytes <= _MOST_BYTES:
            return
        for candidate in reversed(_best_first(self._rows.rows())):
            if len(self._rows) <= capacity and self._bytes <= _MOST_BYTES:
                return
            self.take(candidate.scored.id)


def _best_first(rows: list[Candidate]) -> list[Candidate]:
    # Before there is a model all bounds are equal, and the hash keeps a fair sample.
    return sorted(
        rows, key=lambda row: (-row.interval, row.scored.ratio_bound, zlib.crc32(row.scored.id.encode()), row.arrival)
    )
