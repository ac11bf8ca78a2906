"""Issues requests, and picks those for learning: the sampler's best that the budget admits."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from labelsieve.service.bookkeeping.budget import Budget
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.ledger import Entry, Ledger, RequestKind
from labelsieve.service.engine.trainer import Trainer
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.scorer_reports import Scored

_MOST_PENDING = 1000
"""Of the open requests, this many of the newest count as observed."""


@dataclass
class Asker:
    budget: Budget
    ledger: Ledger
    window: CandidateWindow
    strata: Strata
    trainer: Trainer
    counts: Counter[str]
    stop_when_sure: bool

    def quiet_events(self, asked_lately: bool) -> float:
        """Under a share: how many events can come before the next interval has to end."""
        sampler = self.trainer.sampler
        if not sampler.steered or sampler.windowed or (asked_lately and self.budget.has_surplus):
            return 0
        return self.budget.events_left_in_interval

    def ask_to_learn(self, now: float) -> list[Entry]:
        """End each interval that is due, and return the new requests."""
        steered, requests = self.trainer.sampler.steered, []
        while self.window and (due := self.budget.learning_due(steered)) is not None:
            if steered and not self.ledger.free_slots:
                break
            requests += self._end_interval(min(due, self.ledger.free_slots), now)
        return requests

    def _end_interval(self, limit: int, now: float) -> list[Entry]:
        sampler = self.trainer.sampler
        look_back = max(self.budget.interval_earned, 1) if sampler.windowed else 0
        candidates = self.window.shortlist(limit, look_back)
        x = self.trainer.encode(candidate.scored.event for candidate in candidates)
        pending = self.trainer.vectors("pending", list(self.ledger.open.values())[-_MOST_PENDING:])
        rows, ratios = sampler.rank(x, pending, limit)
        if self.stop_when_sure and len(rows):
            unsure = ~sampler.sure(x[rows], ratios)
            rows, ratios = rows[unsure], ratios[unsure]
        admitted = self.budget.admit(ratios.tolist(), sampler.steered)
        requests, serials = [], np.full(len(candidates), -1)
        for row in rows[:admitted].tolist():
            requests.append(self.request(candidates[row].scored, "learn", now, candidates[row].position))
            serials[row] = requests[-1].serial
        self.trainer.decided(x, serials)
        if not sampler.steered or (admitted < limit and (admitted == len(rows) or self.budget.has_surplus)):
            # The rule has seen these and wants no more of them.
            for candidate in candidates:
                self.window.discard(candidate.scored.id, candidate.scored.event)
        self.window.end_interval(keep_leftovers=sampler.windowed or not sampler.steered or self.budget.wants_leftovers)
        return requests

    def request(self, scored: Scored, kind: RequestKind, now: float, place: int | None) -> Entry:
        self.window.discard(scored.id, scored.event)
        self.counts[kind] += 1
        before_its_quiz = kind == "learn" and place is not None and place >= self.strata.open.start
        entry = self.ledger.request(scored, kind, now, place if before_its_quiz else None)
        entry.place = place
        return entry
