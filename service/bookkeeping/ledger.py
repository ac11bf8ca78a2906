"""The ledger: every request and label with its event, and the one outcome of each answer."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from labelsieve.learners.risk.quiz_estimators import hold_out_probability
from labelsieve.logs import Log
from labelsieve.service.event_names import qualified, same_event, stem
from labelsieve.service.request_life import Move, Outcome, Stage, after
from labelsieve.service.serving.remarks import Remarks
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.settings import RequestOptions
from labelsieve.service.storage.tables import Store, TrackedDict
from labelsieve.service.tasks.known import CLASSIFICATION, REGRESSION
from labelsieve.streams.messages import Example, Request, Value

RequestKind = Literal["learn", "quiz", "unrequested"]

_MOST_BYTES = 192 * 2**20
"""Closed entries are dropped sooner than `requests.remember` says once all events together are this large."""
_MOST_NEEDED_BYTES = 448 * 2**20
"""Past this, so are the oldest labels that the model holds. They stay among the examples."""
_LARGE_BYTES = 2000
_MOST_OPEN_BYTES = 128 * 2**20

_STAGES = {"open": Stage.OPEN, "expired": Stage.EXPIRED}
"""By their stored names. The others are stored as closed, and the label tells them apart."""

log = Log(__name__)


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    serial: int
    kind: RequestKind
    event: bytes
    state: Literal["open", "expired", "closed"]
    opened_at: float = 0.0
    label: Value | None = None
    revision: int = 0
    """When `training_label` last changed, on the ledger's count."""
    prediction: Value | None = None
    expected_loss: float = 1.0
    position: int | None = None
    """Where a learning request stands in the stream, if it was chosen before its stratum's quiz was drawn."""
    reserved: bool = False
    """It may still become its stratum's quiz, so it is not learned yet."""
    probability: float | None = None
    """A quiz's chance of having been drawn."""
    width: float = 1.0
    lottery: float = 1.0
    """A uniform number that decides, with the answer, whether a quiz is held out."""
    surplus: bool = False
    """Nobody requested the label, and the model has no use for more of its class yet."""
    stored_apart: bool = False
    """Its event is large, and has a row of its own: shuffling an import changes thousands of entries at once."""
    remarks: Remarks = Remarks()
    place: int | None = None
    """A position in the stratum of any request's event."""
    retrospective: bool = False
    revisit: bool = False
    """A quiz on a past disagreement with the current model. It is held out, and says nothing about drift."""

    @property
    def wrong(self) -> bool:
        task = CLASSIFICATION if isinstance(self.label, str | None) else REGRESSION
        return task.is_mistake(self.prediction, self.label, self.expected_loss)

    @property
    def stage(self) -> Stage:
        return _STAGES.get(self.state, Stage.SKIPPED if self.label is None else Stage.LABELLED)

    @property
    def held_out(self) -> bool:
        return self.reserved or self.revisit or self.lottery < hold_out_probability(self.wrong, self.width)

    @property
    def training_label(self) -> Value | None:
        return None if self.held_out or self.surplus else self.label

    def request(self) -> Request:
        return Request(self.id, self.kind, msgspec.Raw(self.event), self.probability, self.retrospective)

    def example(self) -> Example:
        return Example(self.id, self.label, self.kind, msgspec.Raw(self.event), self.probability, self.retrospective)


class _LargeEvent(msgspec.Struct, array_like=True, gc=False):
    event: bytes


def entry_tables(store: Store) -> tuple[TrackedDict[Entry], TrackedDict[_LargeEvent]]:
    entries, large = store.table("entry", Entry), store.table("large", _LargeEvent)
    entries.stored_form = lambda entry: replace(entry, event=b"{}") if entry.stored_apart else entry
    for entry in entries.rows():
        if entry.stored_apart and entry.id in large:
            entry.event = large[entry.id].event
        elif entry.stored_apart:
            del entries[entry.id]
    for orphan in large.keys() - entries.keys():
        del large[orphan]
    return entries, large


class LedgerBooks(msgspec.Struct):
    next_serial: int = 0
    revision: int = 0
    unlearn_revision: int = 0
    """The last revision that took back a label which the model may have learned."""
    expired: int = 0


class Ledger:
    def __init__(
        self, options: RequestOptions, books: LedgerBooks, store: Store, on_label: Callable[[Entry, Value | None], None]
    ) -> None:
        """`on_label` is told of each entry whose label has changed, with the label it had."""
        self._options = options
        self._on_label = on_label
        self.books = books
        self._entries, self._large = entry_tables(store)
        entries = self.by_age()
        waiting = sorted((entry for entry in entries if entry.state == "open"), key=lambda entry: entry.opened_at)
        self.open = {entry.id: entry for entry in waiting}
        self._unlearned: dict[str, Entry] = {}
        self._withdrawn: set[int] | None = set()
        self._bytes = sum(len(entry.event) for entry in entries)
        self._next_trim = 0
        self._stems = Counter(entry.id.rpartition("#")[0] for entry in entries)
        self.class_labels = Counter(entry.label for entry in entries if isinstance(entry.label, str))
        self.unrequested: dict[tuple[str | None, bool], dict[str, Entry]] = {}
        """The labels that nobody requested, by their class (None for numbers) and by whether they are surplus."""
        for entry in entries:
            self._group(entry, joins=True)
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
        """The answered requests whose served prediction was not null."""
        return [entry for entry in self._entries.rows() if entry.label is not None and entry.prediction is not None]

    @property
    def free_slots(self) -> int:
        if self._bytes > _MOST_OPEN_BYTES and sum(len(entry.event) for entry in self.open.values()) > _MOST_OPEN_BYTES:
            return 0
        return max(self._options.max_open - len(self.open), 0)

    def request(self, scored: Scored, kind: RequestKind, now: float, position: int | None = None) -> Entry:
        entry = self._add(self.name_for(scored.id, scored.event), kind, scored.event)
        self.update(entry, state="open", opened_at=now, position=position)
        entry.prediction, entry.expected_loss, entry.remarks = scored.prediction, scored.expected_loss, scored.remarks
        self.open[entry.id] = entry
        return entry

    def adopt(
        self, identifier: str, event: bytes, label: Value, kind: RequestKind = "unrequested", now: float = 0.0
    ) -> Entry:
        """Enter a label that no known request asked for."""
        entry = self._add(identifier, kind, event)
        self.update(entry, label=label, opened_at=now, surplus=kind == "unrequested")
        return entry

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
        return sum(len(group) for key, group in self.unrequested.items() if key[1] == surplus)

    def answer(self, entry: Entry, label: Value | None, reopen: bool = False, now: float = 0.0) -> Outcome:
        # A label that nobody asked for has no request to open.
        outcome = self._move(entry, Move.of(label, reopen and entry.kind != "unrequested", entry.label), label)
        if outcome is Outcome.REOPENED:
            self.open[entry.id], entry.opened_at = entry, now
        return Outcome.HELD_OUT if outcome is Outcome.LEARNED and entry.held_out else outcome

    def update(self, entry: Entry, **changes: Any) -> None:
        """The one way to change an entry, so that the model and the risk figures always follow."""
        earlier_label, taught = entry.label, entry.training_label
        self._group(entry, joins=False)
        for name, value in changes.items():
            setattr(entry, name, value)
        self._group(entry, joins=True)
        self._entries.touch(entry.id)
        if entry.training_label != taught:
            self.books.revision += 1
            entry.revision = self.books.revision
            if taught is not None and self._unlearned.pop(entry.id, None) is None:
                self.books.unlearn_revision = self.books.revision
                if self._withdrawn is not None:
                    self._withdrawn.add(entry.serial)
            if entry.training_label is not None:
                self._unlearned[entry.id] = entry
        if entry.label != earlier_label:
            self._count_class(earlier_label, -1)
            self._count_class(entry.label, 1)
            self._on_label(entry, earlier_label)

    def take_unlearned(self) -> list[Entry]:
        """The entries that have become fit for training since the last call."""
        entries, self._unlearned = list(self._unlearned.values()), {}
        return entries

    def take_withdrawn(self) -> set[int] | None:
        """The serials of the learned labels that have been taken back since the last call. None stands for all."""
        serials, self._withdrawn = self._withdrawn, set()
        return serials

    def expire(self, now: float) -> None:
        deadline = now - self._options.expire_seconds
        for entry in list(takewhile(lambda entry: entry.opened_at <= deadline, self.open.values())):
            self._move(entry, Move.EXPIRE, None)
            self.books.expired += 1

    def erase(self, entry: Entry) -> None:
        self._move(entry, Move.FORGET, None)
        self._drop(entry)

    def trim(self, needed: Callable[[], tuple[Collection[int], Collection[str | None]]]) -> None:
        """Drop the oldest closed entries once there are too many, but for the `needed` serials and ids."""
        most = self._options.remember + len(self.open)
        over = len(self._entries) > 1.05 * most or self._bytes > 1.05 * _MOST_BYTES
        if not over or (self.books.next_serial < self._next_trim and self._bytes <= _MOST_NEEDED_BYTES):
            return
        serials, ids = needed()
        for entry in self.by_age():
            if len(self._entries) <= most and self._bytes <= _MOST_BYTES:
                return
            if not (entry.state == "open" or entry.reserved or entry.serial in serials or entry.id in ids):
                self._drop(entry)
        if self._bytes > _MOST_NEEDED_BYTES:
            self._drop_oldest_labels()
        # All the rest are needed, so looking again at once would find nothing.
        self._next_trim = self.books.next_serial + len(self._entries) // 20

    def _move(self, entry: Entry, move: Move, label: Value | None) -> Outcome:
        stage, outcome = after(entry.stage, move)
        if outcome is not Outcome.DUPLICATE:
            self.open.pop(entry.id, None)
            self.update(entry, state=next((name for name in _STAGES if _STAGES[name] is stage), "closed"), label=label)
        return outcome

    def _outdate_model(self) -> None:
        self.books.unlearn_revision = self.books.revision = self.books.revision + 1
        self._withdrawn = None

    def _drop_oldest_labels(self) -> None:
        for entry in self.by_age():
            if self._bytes > 0.8 * _MOST_NEEDED_BYTES and entry.state != "open" and not entry.reserved:
                self._drop(entry)
                self._outdate_model()
        log.warning("the events are so large that the model does without its oldest labels", kept=len(self._entries))

    def _add(self, identifier: str, kind: RequestKind, event: bytes) -> Entry:
        entry = self._entries[identifier] = Entry(identifier, self.books.next_serial, kind, event, "closed")
        self.books.next_serial += 1
        self._bytes += len(event)
        if len(event) > _LARGE_BYTES:
            self._large[identifier], entry.stored_apart = _LargeEvent(event), True
        self._stems[identifier.rpartition("#")[0]] += 1
        return entry

    def _drop(self, entry: Entry) -> None:
        del self._entries[entry.id]
        self._large.pop(entry.id, None)
        self._group(entry, joins=False)
        self._bytes -= len(entry.event)
        _count(self._stems, entry.id.rpartition("#")[0], -1)
        self._count_class(entry.label, -1)

    def _group(self, entry: Entry, joins: bool) -> None:
        if entry.kind != "unrequested" or entry.label is None:
            return
        key = entry.label if isinstance(entry.label, str) else None, entry.surplus
        if joins:
            self.unrequested.setdefault(key, {})[entry.id] = entry
        elif self.unrequested[key].pop(entry.id) and not self.unrequested[key]:
            del self.unrequested[key]

    def _count_class(self, label: Value | None, change: int) -> None:
        if isinstance(label, str):
            _count(self.class_labels, label, change)


def _count(counts: Counter[str], key: str, change: int) -> None:
    counts[key] += change
    if not counts[key]:
        del counts[key]
