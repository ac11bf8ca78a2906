"""Takes in the labels topic: gives each message its one outcome, and keeps labels that came before their event."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from labelsieve.ops.status import Histogram
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.ledger import Entry, Ledger, RequestKind
from labelsieve.service.request_life import Outcome, Stage
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import Store
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.decoder import Answer
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import MAX_PAYLOAD_BYTES, Erased, Output, Record, Value, rejection

_MOST_WAITING = 100_000
_KINDS: dict[str | None, RequestKind] = {"learn": "learn", "quiz": "quiz"}


class Waiting(msgspec.Struct, array_like=True):
    label: Value
    since: float
    record: Record


class AnswerBooks(msgspec.Struct):
    outcomes: dict[str, int] = {}
    rejected: dict[str, int] = {}
    delays: Histogram = Histogram.empty(1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400)


class Answers:
    def __init__(
        self,
        settings: Settings,
        books: AnswerBooks,
        store: Store,
        ledger: Ledger,
        window: CandidateWindow,
        outbox: list[Output],
    ) -> None:
        self._settings, self._task = settings, TASKS[settings.task]
        self._books, self._ledger, self._window, self._outbox = books, ledger, window, outbox
        self.outcomes = books.outcomes = Counter(books.outcomes)
        self.rejected = books.rejected = Counter(books.rejected)
        self.waiting = store.table("waiting", Waiting)
        self._read_class_names()

    def take(self, answer: Answer, now: float) -> None:
        """Raises BadMessageError, and changes nothing, if the label is not one that the task allows."""
        entry = self._ledger.get(answer.id) if answer.event is None else self._ledger.find(answer.id, answer.event)
        candidate = self._window.get(answer.id) if answer.event is None else None
        # A label whose id may never turn up must not use up a class, or settle how many numbers a label has.
        read = self._read_label if entry or candidate or answer.event else self._task.label_reader(self._settings)
        label = None if answer.label is None else read(answer.label)
        earlier = self.waiting.pop(answer.id, None)
        if earlier:
            self._count(Outcome.DUPLICATE if earlier.label == label else Outcome.CORRECTED)
        if entry:
            self._answer(entry, label, answer.reopen, now)
        elif label is None:
            if not earlier:
                raise BadMessageError("unmatched_label", "no request or label with this id is known")
            self._count(Outcome.RETRACTED)
        elif answer.event is not None:
            self._adopt(answer.id, answer.event, label, Outcome.UNREQUESTED, now)
        elif candidate:
            self._adopt(candidate.scored.id, candidate.scored.event, label, Outcome.EARLY, now)
        else:
            quoted = replace(answer.source, value=(answer.source.value or b"")[: MAX_PAYLOAD_BYTES + 1])
            self.waiting[answer.id] = Waiting(label, now, quoted)

    def recover(self, answer: Answer) -> None:
        """Take a label from the examples topic. It was counted, and written there, when it first came."""
        label, entry = None if answer.label is None else self._read_label(answer.label), self._ledger.get(answer.id)
        if entry and entry.label != label:
            self._ledger.answer(entry, label)
        elif not entry and label is not None and answer.event is not None:
            self._ledger.adopt(answer.id, answer.event, label, _KINDS.get(answer.recovered_kind, "unrequested"))

    def match(self, scored: Scored, now: float) -> None:
        """Give this event the label that has been waiting for it, if there is one."""
        if scored.id in self.waiting:
            waiting = self.waiting.pop(scored.id)
            try:
                self._adopt(scored.id, scored.event, self._read_label(waiting.label), Outcome.EARLY, now)
            except BadMessageError as error:
                self.reject(waiting.record, error)

    def reject(self, record: Record, error: BadMessageError) -> None:
        self._count(Outcome.UNMATCHED if error.reason == "unmatched_label" else Outcome.REJECTED)
        self.set_aside(record, error)

    def set_aside(self, record: Record, error: BadMessageError) -> None:
        """Reject something that is not an answer, and so has no outcome."""
        self.rejected[error.reason] += 1
        self._outbox.append(rejection(record, error))

    def erase(self, identifier: str) -> list[str]:
        """Every event with this id. Returns the names that the ledger had for them."""
        if self.waiting.pop(identifier, None):
            self._count(Outcome.FORGOTTEN)
        entries = self._ledger.under_id(identifier)
        for entry in entries:
            self._ledger.erase(entry)
        self._count(Outcome.FORGOTTEN)
        self._names_outdated |= bool(entries)
        names = [entry.id for entry in entries]
        self._outbox += map(Erased, dict.fromkeys([identifier, *names]))
        return names

    def tidy(self, now: float) -> None:
        """Give up on labels that have waited too long, and on classes that no label has any more."""
        deadline, rows = now - self._settings.requests.unmatched_seconds, self.waiting
        if len(rows) > _MOST_WAITING or any(row.since <= deadline for row in rows.rows()):
            for identifier in sorted(rows, key=lambda key: (rows[key].since, rows[key].record.offset, key)):
                if rows[identifier].since > deadline and len(rows) <= _MOST_WAITING:
                    break
                detail = 'no request with this id is known; send the label again with its "event"'
                self.reject(rows.pop(identifier).record, BadMessageError("unmatched_label", detail))
        if self._names_outdated:
            self._read_class_names()

    def _answer(self, entry: Entry, label: Value | None, reopen: bool, now: float) -> None:
        earlier = entry.label
        if entry.stage in (Stage.OPEN, Stage.EXPIRED) and (label is not None or not reopen):
            self._books.delays = self._books.delays.added(max(now - entry.opened_at, 0.0))
        self._count(self._ledger.answer(entry, label, reopen, now))
        if entry.label != earlier:
            self._outbox.append(entry.example())
            self._names_outdated |= earlier is not None

    def _read_class_names(self) -> None:
        known = [entry.label for entry in self._ledger.by_age() if entry.label is not None]
        self._read_label = self._task.label_reader(self._settings, known)
        self._names_outdated = False

    def _adopt(self, identifier: str, event: bytes, label: Value, outcome: Outcome, now: float) -> None:
        self._window.discard(identifier, event)
        self._outbox.append(
            self._ledger.adopt(self._ledger.name_for(identifier, event), event, label, now=now).example()
        )
        self._count(outcome)

    def _count(self, outcome: Outcome) -> None:
        self.outcomes[outcome.value] += 1
