"""The ledger: every request and label with its event. The model and the figures follow each change in it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from labelsieve.learners.interface import CREDIBLE
from labelsieve.logs import Log
from labelsieve.service.bookkeeping.desk import Desk
from labelsieve.service.bookkeeping.entry import Entry, LargeEvent, MachineTurn, RequestKind, State, entry_tables
from labelsieve.service.event_names import qualified, same_event, stem
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.settings import RequestOptions
from labelsieve.service.storage.tables import Store
from labelsieve.streams.messages import Value, Vote, Voter

Groups = dict[tuple[str | None, bool], dict[str, Entry]]
"""Entries by their class (None for numbers), and by whether they are surplus."""

_MOST_BYTES = 192 * 2**20
"""Closed entries are dropped sooner than `requests.remember` says once all events together are this large."""
_MOST_NEEDED_BYTES = 448 * 2**20
"""Past this, so are the oldest labels that the model holds. They stay among the examples."""
_LARGE_BYTES = 2000
_TALLIED = frozenset({"label", "votes", "verdict", "trust", "asked", "kind", "surplus"})

log = Log(__name__)


class LedgerBooks(msgspec.Struct):
    next_serial: int = 0
    revision: int = 0
    unlearn_revision: int = 0
    """The last revision that took back a label which the model may have learned."""
    expired: int = 0
    vote_changes: dict[str, int] = {}
    """By source."""


class Ledger:
    def __init__(
        self,
        options: RequestOptions,
        books: LedgerBooks,
        store: Store,
        on_verdict: Callable[[Entry, Value | None], None],
    ) -> None:
        """`on_verdict` is told of each entry whose verdict has changed, with the verdict it had."""
        self._options = options
        self._on_verdict = on_verdict
        self.books = books
        self._entries, self._large = entry_tables(store)
        entries = self.by_age()
        self.people = Desk(options, lambda entry: entry, entries)
        self.machine = Desk(options, attrgetter("machine"), entries)
        self._unlearned: dict[str, Entry] = {}
        self._retrusted: dict[str, Entry] = {}
        self._withdrawn: set[int] | None = set()
        self._bytes = sum(len(entry.event) for entry in entries)
        self._next_trim = 0
        self._stems = Counter(entry.id.rpartition("#")[0] for entry in entries)
        self.class_labels = Counter[str]()
        self.voters = Counter[Voter]()
        """The votes of each that stand."""
        self.answered_by_people = self.doubted = 0
        """Counts of requests, and of labels that count for less than half."""
        self.unrequested: Groups = {}
        """The labels that nobody requested, but for those of `outcomes`."""
        self.outcomes: Groups = {}
        for entry in entries:
            self._tally(entry, 1)
        books.next_serial = max([books.next_serial, *(entry.serial + 1 for entry in entries)])
        books.revision = max([books.revision, *(entry.revision for entry in entries)])

    def get(self, identifier: str | None) -> Entry | None:
        return None if identifier is None else self._entries.get(identifier)

    def name_for(self, identifier: str, event: bytes) -> str:
        """The name that this event has in the ledger, or would get."""
        holder = self._entries.get(identifier)
        if same_event(holder.event, event) if holder else not self._stems[stem(identifier)]:
            return identifier
        name = qualified(identifier, event)
        return name if holder or name in self._entries else identifier

    def find(self, identifier: str, event: bytes) -> Entry | None:
        return self._entries.get(self.name_for(identifier, event))

    def under_id(self, identifier: str) -> list[Entry]:
        """The entry of this name, and those of other events with this id."""
        prefix, rows = f"{stem(identifier)}#", self._entries.rows() if self._stems[stem(identifier)] else []
        others = [row for row in rows if row.id.startswith(prefix) and row.id == qualified(identifier, row.event)]
        return [*filter(None, [self.get(identifier)]), *others]

    def by_age(self) -> list[Entry]:
        return sorted(self._entries.rows(), key=lambda entry: entry.serial)

    def judged(self) -> list[Entry]:
        """The requests that people have answered, and whose served prediction was not null."""
        return [entry for entry in self._entries.rows() if entry.verdict is not None and entry.prediction is not None]

    def is_open(self, entry: Entry) -> bool:
        return entry.id in self.people.open or entry.id in self.machine.open

    def enter(self, scored: Scored, kind: RequestKind) -> Entry:
        """An event that somebody is about to be asked about."""
        entry = self.add(self.name_for(scored.id, scored.event), kind, scored.event)
        entry.prediction, entry.expected_loss, entry.remarks = scored.prediction, scored.expected_loss, scored.remarks
        entry.key = scored.key
        return entry

    def add(self, name: str, kind: RequestKind, event: bytes) -> Entry:
        entry = self._entries[name] = Entry(name, self.books.next_serial, kind, event, "closed", asked=False, round=0)
        self.books.next_serial += 1
        self._bytes += len(event)
        if len(event) > _LARGE_BYTES:
            self._large[name], entry.stored_apart = LargeEvent(event), True
        self._stems[name.rpartition("#")[0]] += 1
        return entry

    def move(self, entry: Entry, desk: Desk, state: State, now: float | None = None) -> None:
        """Give the entry's request at this desk another state, and if `now` is given another time."""
        changes: dict[str, Any] = {"state": state} | ({} if now is None else {"opened_at": now})
        if desk is self.machine:
            changes = {"machine": replace(entry.machine or MachineTurn("again"), **changes)}
        self.update(entry, **changes)

    def admit(self, surplus: Sequence[Entry]) -> int:
        """Make these the newest entries, in this order, and have them learned. Returns the first one's serial."""
        first = self.books.next_serial
        # Serials are the model's clock, so entries that are the newest already keep theirs between them.
        if min(entry.serial for entry in surplus) == first - len(surplus):
            first -= len(surplus)
        for serial, entry in enumerate(surplus, first):
            self.update(entry, serial=serial, surplus=False)
        self.books.next_serial = first + len(surplus)
        return first

    def reorder(self, entries: Sequence[Entry]) -> None:
        """Have these entries exchange their serials, so that they stand in this order."""
        serials = [entry.serial for entry in entries]
        if serials != sorted(serials):
            for entry, serial in zip(entries, sorted(serials), strict=True):
                self.update(entry, serial=serial)
            # A model knows its labels by serial.
            self._outdate_model()

    def count_unrequested(self, surplus: bool) -> int:
        groups = (*self.unrequested.items(), *self.outcomes.items())
        return sum(len(group) for key, group in groups if key[1] == surplus)

    def update(self, entry: Entry, **changes: Any) -> None:
        """The one way to change an entry, so that the model and the risk figures always follow."""
        earlier_verdict, taught, trust = entry.verdict, entry.training_label, entry.trust
        if "votes" in changes:
            for source in {vote.source for vote in _differing(entry.votes, changes["votes"])}:
                self.books.vote_changes[source] = self.books.vote_changes.get(source, 0) + 1
        if is_tallied := not _TALLIED.isdisjoint(changes):
            self._tally(entry, -1)
        for name, value in changes.items():
            setattr(entry, name, value)
        if is_tallied:
            self._tally(entry, 1)
        self._entries.touch(entry.id)
        if "state" in changes:
            self.people.follow(entry)
        if "machine" in changes:
            self.machine.follow(entry)
        if (to_teach := entry.training_label) != taught:
            self.books.revision += 1
            entry.revision = self.books.revision
            self._retrusted.pop(entry.id, None)
            if taught is not None and self._unlearned.pop(entry.id, None) is None:
                self.books.unlearn_revision = self.books.revision
                if self._withdrawn is not None:
                    self._withdrawn.add(entry.serial)
            if to_teach is not None:
                self._unlearned[entry.id] = entry
        elif entry.trust != trust and taught is not None and entry.id not in self._unlearned:
            self._retrusted[entry.id] = entry
        if entry.verdict != earlier_verdict:
            self._on_verdict(entry, earlier_verdict)

    def take_retrusted(self) -> list[Entry]:
        """The learned entries whose trust has changed since the last call."""
        entries, self._retrusted = list(self._retrusted.values()), {}
        return entries

    def take_unlearned(self) -> list[Entry]:
        """The entries that have become fit for training since the last call."""
        entries, self._unlearned = list(self._unlearned.values()), {}
        return entries

    def take_withdrawn(self) -> set[int] | None:
        """The serials of the learned labels that have been taken back since the last call. None stands for all."""
        serials, self._withdrawn = self._withdrawn, set()
        return serials

    def expire(self, now: float) -> None:
        for desk in (self.people, self.machine):
            for entry in desk.overdue(now):
                self.move(entry, desk, "expired")
                self.books.expired += 1

    def erase(self, entry: Entry) -> None:
        self.update(entry, state="closed", machine=None, label=None, verdict=None, votes=())
        self._drop(entry)

    def trim(self, needed: Callable[[], tuple[Collection[int], Collection[str | None]]]) -> None:
        """Drop the oldest closed entries once there are too many, but for the `needed` serials and ids."""
        most = self._options.remember + len(self.people.open) + len(self.machine.open)
        over = len(self._entries) > 1.05 * most or self._bytes > 1.05 * _MOST_BYTES
        if not over or (self.books.next_serial < self._next_trim and self._bytes <= _MOST_NEEDED_BYTES):
            return
        serials, ids = needed()
        # A machine's labels and outcomes are cheap and many, and must not push out those of people.
        for entry in sorted(self.by_age(), key=lambda entry: entry.asked or entry.verdict is not None):
            if len(self._entries) <= most and self._bytes <= _MOST_BYTES:
                return
            if not (self._is_pending(entry) or entry.serial in serials or entry.id in ids):
                self._drop(entry)
        if self._bytes > _MOST_NEEDED_BYTES:
            self._drop_oldest_labels()
        # All the rest are needed, so looking again at once would find nothing.
        self._next_trim = self.books.next_serial + len(self._entries) // 20

    def _outdate_model(self) -> None:
        self.books.unlearn_revision = self.books.revision = self.books.revision + 1
        self._withdrawn = None

    def _drop_oldest_labels(self) -> None:
        for entry in self.by_age():
            if self._bytes > 0.8 * _MOST_NEEDED_BYTES and not self._is_pending(entry):
                self._drop(entry)
                self._outdate_model()
        log.warning("the events are so large that the model does without its oldest labels", kept=len(self._entries))

    def _is_pending(self, entry: Entry) -> bool:
        return (
            entry.reserved or self.is_open(entry) or entry.id in self.people.wanted or entry.id in self.machine.wanted
        )

    def _drop(self, entry: Entry) -> None:
        del self._entries[entry.id]
        self._large.pop(entry.id, None)
        self._tally(entry, -1)
        self._bytes -= len(entry.event)
        _count(self._stems, entry.id.rpartition("#")[0], -1)

    def _tally(self, entry: Entry, change: int) -> None:
        if entry.label is None:
            return
        name = entry.label if isinstance(entry.label, str) else None
        if name is not None:
            _count(self.class_labels, name, change)
        for vote in entry.votes:
            if vote.stands:
                _count(self.voters, vote.voter, change)
        self.answered_by_people += change * (entry.asked and entry.verdict is not None)
        self.doubted += change * (entry.trust < CREDIBLE)
        if entry.kind == "unrequested":
            groups, key = self.outcomes if entry.is_outcome else self.unrequested, (name, entry.surplus)
            if change > 0:
                groups.setdefault(key, {})[entry.id] = entry
            elif groups[key].pop(entry.id) and not groups[key]:
                del groups[key]


def _differing(one: Sequence[Vote], other: Sequence[Vote]) -> list[Vote]:
    return [vote for vote in (*one, *other) if vote not in one or vote not in other]


def _count[Key](counts: Counter[Key], key: Key, change: int) -> None:
    counts[key] += change
    if not counts[key]:
        del counts[key]
