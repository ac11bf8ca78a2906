"""Labels whose event is not known: it may be still to come, or be found by looking back through the events topic."""

from collections.abc import Callable, Collection, Iterator
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from labelsieve.service.storage.tables import Store
from labelsieve.streams.messages import MAX_PAYLOAD_BYTES, Record, Value, Vote, Voter

_MOST_WAITING = 100_000


class Waiting(msgspec.Struct, array_like=True):
    label: Value
    since: float
    record: Record
    id: str = ""
    cast: Vote | None = None
    searched_at: float | None = None
    """When the last search for its event began."""

    @property
    def vote(self) -> Vote:
        """Format 1 has only the label."""
        return self.cast or Vote(None, "person", self.label, None)


class WaitingLabels:
    def __init__(self, store: Store, patience: float) -> None:
        self._table, self._patience = store.table("waiting", Waiting), patience
        self._oldest_first = dict(sorted(self._table.items(), key=lambda pair: (pair[1].since, pair[1].record.offset)))
        self._keys: dict[str, dict[Voter, str]] = {}
        for key, row in self._oldest_first.items():
            row.id = row.id or key
            self._keys.setdefault(row.id, {})[row.vote.voter] = key
        self._has_news = any(row.searched_at is None for row in self._oldest_first.values())
        self.will_be_searched = False
        """Whether none is given up before the events topic has been searched for it."""

    def __len__(self) -> int:
        return len(self._oldest_first)

    def __contains__(self, identifier: str) -> bool:
        return identifier in self._keys

    def add(self, identifier: str, vote: Vote, record: Record, now: float) -> None:
        key, quoted = msgspec.json.encode([identifier, *vote.voter]).decode(), record.value
        record = replace(record, value=quoted and quoted[: MAX_PAYLOAD_BYTES + 1])
        self._table[key] = self._oldest_first[key] = Waiting(vote.label, now, record, identifier, vote)
        self._keys.setdefault(identifier, {})[vote.voter] = key
        self._has_news = True

    def take(self, identifier: str, voter: Voter) -> Waiting | None:
        if (key := self._keys.get(identifier, {}).pop(voter, None)) is None:
            return None
        if not self._keys[identifier]:
            del self._keys[identifier]
        del self._table[key]
        return self._oldest_first.pop(key)

    def take_all(self, identifier: str) -> list[Waiting]:
        return [row for voter in list(self._keys.get(identifier, ())) if (row := self.take(identifier, voter))]

    def take_overdue(self, now: float) -> list[Waiting]:
        rows = list(self._oldest_first.values()) if len(self) > _MOST_WAITING else []
        overdue = rows[: len(rows) - _MOST_WAITING] + list(filter(self._has_had_its_last_search, self._old(now)))
        return [taken for row in overdue if (taken := self.take(row.id, row.vote.voter))]

    def revise(self, change: Callable[[Vote], Vote]) -> None:
        for key, row in self._oldest_first.items():
            if (vote := change(row.vote)) != row.vote:
                row.cast = vote
                self._table.touch(key)

    @property
    def were_not_found(self) -> bool:
        """Whether a search has come back without the event of one that still waits."""
        oldest = next(iter(self._oldest_first.values()), None)
        return oldest is not None and oldest.searched_at is not None

    def ids(self) -> set[str]:
        return set(self._keys)

    def is_search_due(self, now: float) -> bool:
        """Whether a label is new, or about to be given up."""
        return bool(self) and (self._has_news or not all(map(self._has_had_its_last_search, self._old(now))))

    def note_search(self, identifiers: Collection[str], began: float) -> None:
        for key, row in self._oldest_first.items():
            if row.id in identifiers and row.since <= began:
                was_enough = row.searched_at is not None and began < row.since + self._patience
                row.searched_at = began
                if not was_enough:
                    self._table.touch(key)
        self._has_news = any(row.searched_at is None for row in self._oldest_first.values())

    def _old(self, now: float) -> Iterator[Waiting]:
        return takewhile(lambda row: row.since + self._patience <= now, self._oldest_first.values())

    def _has_had_its_last_search(self, row: Waiting) -> bool:
        return not self.will_be_searched or (row.searched_at or 0.0) >= row.since + self._patience
