"""Takes in the answers on the labels topic: gives each message its one outcome, and makes it a vote."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from labelsieve.ops.status import Histogram
from labelsieve.service.answers.consensus import Consensus
from labelsieve.service.answers.waiting import WaitingLabels
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.desk import Desk
from labelsieve.service.bookkeeping.entry import Entry, RequestKind, State
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.class_changes import ClassChanges
from labelsieve.service.request_life import Move, Outcome, Stage, after_answer
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import Store
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.decoder import Answer
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Erased, Example, Origin, Output, Record, Value, Vote, Voter, rejection

_MOST_VOTES = 100
"""For one event. Its example has to fit into a message."""
_TROUBLE_RATE, _TROUBLE_SECONDS = 0.05, 86_400
_KINDS: dict[str, RequestKind] = {"learn": "learn", "quiz": "quiz"}
_STAGES: dict[State, Stage] = {"open": Stage.OPEN, "expired": Stage.EXPIRED, "wanted": Stage.EXPIRED}


class AnswerBooks(msgspec.Struct):
    outcomes: dict[str, int] = {}
    rejected: dict[str, int] = {}
    delays: Histogram = Histogram.empty(1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400)
    second_opinions: int = 0
    """That were asked for, and given."""
    trouble: str | None = None
    troubled_at: float = 0.0
    troubled_share: float = 0.0
    """The reason and the time of the last label that could not be used, and the share of such among recent ones."""


class Answers:
    def __init__(
        self,
        settings: Settings,
        books: AnswerBooks,
        store: Store,
        ledger: Ledger,
        window: CandidateWindow,
        consensus: Consensus,
        classes: ClassChanges,
        outbox: list[Output],
    ) -> None:
        self._settings, self._task, self._redactor = settings, TASKS[settings.task], Redactor(settings.events.redact)
        self._books, self._ledger, self._window, self._outbox = books, ledger, window, outbox
        self._consensus, self._classes = consensus, classes
        self.outcomes = books.outcomes = Counter(books.outcomes)
        self.rejected = books.rejected = Counter(books.rejected)
        self.waiting = WaitingLabels(store, settings.requests.unmatched_seconds)
        self.read_class_names()

    def take(self, answer: Answer, record: Record, now: float, moment: datetime) -> None:
        """Raises BadMessageError, and changes nothing, if the label is not one that the task allows."""
        if answer.votes and answer.event:
            self._import(answer.id, answer.event, answer.votes[:_MOST_VOTES], now)
            return
        entry = self._ledger.get(answer.id) if answer.event is None else self._ledger.find(answer.id, answer.event)
        candidate = self._window.get(answer.id) if answer.event is None else None
        event, voter, vote = (
            candidate.scored.event if candidate else answer.event,
            (answer.labeller, answer.source),
            None,
        )
        if answer.label is not None:
            # A label whose id may never turn up must not use up a class, or settle how many numbers a label has.
            read = self._read_label if entry or event else self._reader([])
            vote = Vote(*voter, read(answer.label), answer.time or moment)
        if earlier := self.waiting.take(answer.id, voter):
            self.count(Outcome.DUPLICATE if vote and earlier.label == vote.label else Outcome.CORRECTED)
        if entry:
            self.count(self._answer(entry, voter, vote, answer.reopen, now))
        elif vote is None:
            if not earlier:
                raise BadMessageError("unmatched_label", "no request or label with this id is known")
            self.count(Outcome.RETRACTED)
        elif event is None:
            self.waiting.add(answer.id, vote, self._redactor.record(record), now)
        else:
            self.match(answer.id, event, now)
            self._adopt(answer.id, event, vote, now)
            self.count(Outcome.EARLY if candidate else Outcome.UNREQUESTED)

    def recover(self, example: Example) -> None:
        """Take votes from the examples topic. They were counted, and written there, when they first came."""
        entry, votes = self._ledger.get(example.id), tuple(map(self._recovered, example.all_votes))
        if votes == (entry.votes if entry else ()):
            return
        kind, by_people = _KINDS.get(example.kind, "unrequested"), any(vote.source == "person" for vote in votes)
        changes: dict[str, Any] = {"round": max(example.round * by_people, entry.round if entry else 0)}
        if entry is None:
            entry = self._ledger.add(example.id, kind, bytes(example.event))
            changes |= {"surplus": kind == "unrequested", "asked": by_people and kind != "unrequested"}
        elif by_people and example.round >= entry.round:
            changes["state"] = "closed"
        self._consensus.record(entry, votes, written=True, **changes)
        if (entry.label, votes) != (example.label, example.all_votes):
            self._outbox.append(entry.example())

    def match(self, identifier: str, event: bytes, now: float, outcome: Outcome = Outcome.EARLY) -> None:
        """Give this event the labels that have been waiting for it, if there are any."""
        for waiting in self.waiting.take_all(identifier) if identifier in self.waiting else ():
            try:
                self._adopt(identifier, event, self._recovered(waiting.vote), now)
                self.count(outcome)
            except BadMessageError as error:
                self.reject(waiting.record, error)

    def join(self, found: Mapping[str, bytes | None], now: float) -> None:
        """With the events from a search of their topic. None stands for several that differ."""
        for identifier, event in found.items():
            if event is not None:
                self.match(identifier, event, now, Outcome.JOINED)
            for waiting in self.waiting.take_all(identifier):
                detail = 'several events have this id; send the label again with its "event"'
                self.reject(waiting.record, BadMessageError("unmatched_label", detail))

    def reject(self, record: Record, error: BadMessageError) -> None:
        self.count(Outcome.UNMATCHED if error.reason == "unmatched_label" else Outcome.REJECTED)
        self._books.trouble, self._books.troubled_at = error.reason, math.inf
        self.set_aside(record, error)

    def set_aside(self, record: Record, error: BadMessageError) -> None:
        """Reject something that is not an answer, and so has no outcome."""
        self.rejected[error.reason] += 1
        self._outbox.append(rejection(self._redactor.record(record), error))

    def erase(self, identifier: str) -> list[str]:
        """Every event with this id. Returns the names that the ledger had for them."""
        for _ in range(len(self.waiting.take_all(identifier)) + 1):
            self.count(Outcome.FORGOTTEN)
        entries = self._ledger.under_id(identifier)
        for entry in entries:
            self._ledger.erase(entry)
        self._names_outdated |= bool(entries)
        names = [entry.id for entry in entries]
        self._outbox += map(Erased, dict.fromkeys([identifier, *names]))
        return names

    def tidy(self, now: float) -> None:
        """Give up on labels that have waited too long, and on classes that no label has any more."""
        for waiting in self.waiting.take_overdue(now):
            detail = 'no request with this id is known; send the label again with its "event"'
            self.reject(waiting.record, BadMessageError("unmatched_label", detail))
        self._books.troubled_at = min(self._books.troubled_at, now)
        if self._names_outdated:
            self.read_class_names()

    def read_class_names(self) -> None:
        known = [vote.label for entry in self._ledger.by_age() for vote in entry.votes if vote.stands]
        self._read_label, self._names_outdated = self._reader(known), False

    def count(self, outcome: Outcome) -> None:
        self.outcomes[outcome.value] += 1
        is_trouble = outcome in (Outcome.UNMATCHED, Outcome.REJECTED)
        self._books.troubled_share += _TROUBLE_RATE * (is_trouble - self._books.troubled_share)

    def trouble(self, now: float) -> str | None:
        """Why labels of the last day could not be used, unless many have been since."""
        books = self._books
        if books.troubled_share > _TROUBLE_RATE / 2 and now - books.troubled_at < _TROUBLE_SECONDS:
            return books.trouble
        return "unmatched_label" if self.waiting.were_not_found else None

    def _reader(self, known: list[Value]) -> Callable[[Any], Value]:
        return self._classes.reading(self._task.label_reader(self._classes.applied_to(self._settings), known))

    def _recovered(self, vote: Vote) -> Vote:
        """With its class as that is now."""
        label = self._classes.current(vote.label)
        retired = self._classes.is_retired(label)
        return replace(vote, label=label if retired or vote.retracted else self._read_label(label), retired=retired)

    def _import(self, identifier: str, event: bytes, votes: Sequence[Vote], now: float) -> None:
        read = [replace(vote, label=self._read_label(vote.label)) for vote in votes]
        outcomes = [self._adopt(identifier, event, vote, now) for vote in read]
        self.count(next((each for each in outcomes if each is not Outcome.DUPLICATE), Outcome.DUPLICATE))

    def _adopt(self, identifier: str, event: bytes, vote: Vote, now: float) -> Outcome:
        if entry := self._ledger.get(name := self._ledger.name_for(identifier, event)):
            return self._answer(entry, vote.voter, vote, False, now)
        self._window.discard(identifier, event)
        entry, number = self._ledger.add(name, "unrequested", event), int(vote.source == "person")
        self._consensus.record(entry, (vote,), opened_at=now, surplus=True, round=number)
        return Outcome.UNREQUESTED

    def _answer(self, entry: Entry, voter: Voter, vote: Vote | None, reopen: bool, now: float) -> Outcome:
        others = tuple(each for each in entry.votes if each.voter != voter)
        if vote and len(others) >= _MOST_VOTES:
            raise BadMessageError("too_many_votes", f"{_MOST_VOTES} labellers have answered for this event already")
        own = next((each for each in entry.votes if each.voter == voter and each.stands), None)
        desk, earlier = self._desk_of(entry, voter[1]), entry.label
        for_people = desk is self._ledger.people
        turn = desk.turn_of(entry) if desk and (entry.asked or not for_people or entry.state == "wanted") else None
        number = max(entry.round, 1) if for_people else 1
        answered = [
            each.voter
            for each in entry.votes
            if each.stands and self._desk_of(entry, each.source) is desk and each.round == number
        ]
        stage = (turn and _STAGES.get(turn.state)) or (Stage.LABELLED if answered else Stage.SKIPPED)
        move = Move.of(vote and vote.label, reopen and turn is not None, own and own.label)
        reached, outcome = after_answer(stage, move, own is not None, any(each != voter for each in answered))
        if outcome is Outcome.DUPLICATE:
            return outcome
        if for_people and entry.state in ("open", "expired") and reached in (Stage.LABELLED, Stage.SKIPPED):
            self._books.delays = self._books.delays.added(max(now - entry.opened_at, 0.0))
            self._books.second_opinions += vote is not None and entry.verdict is not None
        if desk and turn and reached is not stage:
            self._ledger.move(entry, desk, *(("open", now) if reached is Stage.OPEN else ("closed",)))
        if vote or own:
            votes = (*others, replace(vote, round=own.round if own else number)) if vote else others
            self._consensus.record(entry, votes, round=number if for_people else entry.round)
            self._names_outdated |= own is not None
        elif for_people and entry.round > 1:
            self._outbox.append(entry.example())
        if outcome is Outcome.LATE and turn is None:
            return Outcome.UNREQUESTED if earlier is None else Outcome.FURTHER
        return Outcome.HELD_OUT if outcome is Outcome.LEARNED and entry.held_out else outcome

    def _desk_of(self, entry: Entry, source: Origin) -> Desk | None:
        """Whose request such an answer is for. Without a budget of its own, a machine answers those of people."""
        if source == "outcome":
            return None
        has_its_own = source == "machine" and (entry.machine or self._settings.machine.budget)
        return self._ledger.machine if has_its_own else self._ledger.people
