"""Issues requests to people or to the machine, and picks those for learning: the best that the budget admits."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from labelsieve.service.bookkeeping.budget import Budget
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.desk import Desk
from labelsieve.service.bookkeeping.entry import Entry, MachineTurn, RequestKind
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.training.trainer import Trainer
from labelsieve.streams.messages import Request

_MOST_PENDING = 1000
"""Of the open requests, this many of the newest count as observed."""


@dataclass
class Asker:
    desk: Desk
    budget: Budget
    counts: Counter[str]
    ledger: Ledger
    window: CandidateWindow
    strata: Strata
    trainer: Trainer
    stop_when_sure: bool
    leaves_candidates: bool = False
    """For another asker, which comes after this one."""

    @property
    def asks_people(self) -> bool:
        return self.desk is self.ledger.people

    def quiet_events(self, asked_lately: bool) -> float:
        """Under a share: how many events can come before the next interval has to end."""
        sampler = self.trainer.sampler
        if not sampler.steered or sampler.windowed or (asked_lately and self.budget.has_surplus):
            return 0
        return self.budget.events_left_in_interval

    def ask_again(self, doubtful: Iterable[Entry], now: float) -> list[Entry]:
        """About known events, as far as the budget goes: first those that are wanted, and then these."""
        requests: list[Entry] = []
        if self.budget.can_pay and self.desk.free_slots:
            for entry in chain(list(self.desk.wanted.values()), doubtful):
                self.budget.pay()
                requests.append(self.ask(entry, now))
                if not (self.budget.can_pay and self.desk.free_slots):
                    break
        return requests

    def ask_to_learn(self, now: float) -> list[Entry]:
        """End each interval that is due, and return the new requests."""
        steered, requests = self.trainer.sampler.steered, []
        while self.window and (due := self.budget.learning_due(steered)) is not None:
            if steered and not self.desk.free_slots:
                break
            requests += (new := self._end_interval(min(due, self.desk.free_slots), now))
            if self.leaves_candidates and not new:
                break
        return requests

    def request(self, scored: Scored, kind: RequestKind, now: float, place: int | None) -> Entry:
        self.window.discard(scored.id, scored.event)
        entry = self.ledger.enter(scored, kind)
        before_its_quiz = kind == "learn" and place is not None and place >= self.strata.open.start
        entry.place, entry.position = place, place if before_its_quiz and self.asks_people else None
        entry.machine = None if self.asks_people else MachineTurn("pick" if kind == "learn" else "quiz")
        return self.ask(entry, now)

    def ask(self, entry: Entry, now: float) -> Entry:
        self.counts["quiz" if entry.kind == "quiz" else "learn"] += 1
        if self.asks_people:
            self.ledger.update(entry, asked=True, round=entry.round + 1)
        self.ledger.move(entry, self.desk, "open", now)
        return entry

    def has_heard_of(self, entry: Entry) -> bool:
        """Whether this desk has been asked about it, or has answered unasked."""
        if self.asks_people:
            return entry.asked or entry.verdict is not None or entry.state == "wanted"
        return entry.machine is not None or entry.machine_label is not None

    def message(self, entry: Entry) -> Request:
        return entry.request() if self.asks_people else entry.machine_request()

    def _end_interval(self, limit: int, now: float) -> list[Entry]:
        sampler, ledger = self.trainer.sampler, self.ledger
        look_back = max(self.budget.interval_earned, 1) if sampler.windowed else 0
        candidates = self.window.shortlist(limit, look_back)
        x = self.trainer.encode(candidate.scored.event for candidate in candidates)
        awaited = [each for each in (ledger.machine.open | ledger.people.open).values() if each.label is None]
        rows, ratios = sampler.rank(x, self.trainer.vectors("pending", awaited[-_MOST_PENDING:]), limit)
        if self.stop_when_sure and len(rows):
            unsure = ~sampler.sure(x[rows], ratios)
            rows, ratios = rows[unsure], ratios[unsure]
        admitted = self.budget.admit(ratios.tolist(), sampler.steered)
        requests, serials = [], np.full(len(candidates), -1)
        for row in rows[:admitted].tolist():
            requests.append(self.request(candidates[row].scored, "learn", now, candidates[row].position))
            serials[row] = requests[-1].serial
        self.trainer.decided(x, serials)
        if self.leaves_candidates:
            return requests
        if not sampler.steered or (admitted < limit and (admitted == len(rows) or self.budget.has_surplus)):
            # The rule has seen these and wants no more of them.
            for candidate in candidates:
                self.window.discard(candidate.scored.id, candidate.scored.event)
        self.window.end_interval(keep_leftovers=sampler.windowed or not sampler.steered or self.budget.wants_leftovers)
        return requests
