"""Issues requests: the sampler's picks that the budget admits, and each stratum's quiz."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelsieve.service.bookkeeping.budget import Budget
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.ledger import Entry, Ledger, RequestKind
from labelsieve.service.engine.trainer import Trainer
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.scorer_reports import Draw, Report, Scored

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

    def draw_quizzes(self, reports: Sequence[Report], now: float, random: np.random.Generator) -> list[Entry]:
        """Add the lots to the open stratum, end each stratum that is due, and return the new requests.

        Call it after `ask_to_learn`: the estimates rely on learning picks that know nothing of their stratum's quiz.
        """
        strata, earlier_leader, requests = self.strata, self.strata.leader, []
        ahead = sum(report.lot.events for report in reports)
        for report in (None, *reports):
            if report:
                strata.extend(report.lot, report.draw, random)
                ahead -= report.lot.events
            if strata.leader and self.ledger.free_slots and self.budget.quiz_due(ahead):
                new = self._end_stratum(strata.leader.scored, now, random)
                self.budget.end_stratum(ahead, paid=bool(new))
                requests += new
        if strata.leader is not earlier_leader:
            self._reserve(earlier_leader, False)
        self._reserve(strata.leader, True)
        for identifier in strata.thin(random):
            if entry := self.ledger.get(identifier):
                self.ledger.update(entry, lottery=1.0)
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
            position = candidates[row].position
            before_its_quiz = position is not None and position >= self.strata.open.start
            requests.append(self._request(candidates[row].scored, "learn", now, position if before_its_quiz else None))
            serials[row] = requests[-1].serial
        self.trainer.decided(x, serials)
        if not sampler.steered or (admitted < limit and (admitted == len(rows) or self.budget.has_surplus)):
            # The rule has seen these and wants no more of them.
            for candidate in candidates:
                self.window.discard(candidate.scored.id, candidate.scored.event)
        self.window.end_interval(keep_leftovers=sampler.windowed or not sampler.steered or self.budget.wants_leftovers)
        return requests

    def _end_stratum(self, quiz: Scored, now: float, random: np.random.Generator) -> list[Entry]:
        """An event that has been asked about already serves as the quiz without a second request."""
        known = self.ledger.find(quiz.id, quiz.event)
        entry = known or self._request(quiz, "quiz", now)
        probability = self.strata.close(entry.id)
        if entry.training_label is None and entry.probability is None:
            width = self.trainer.sampler.widths(self.trainer.encode([entry.event])).item()
            self.ledger.update(entry, probability=probability, width=width, lottery=random.random(), reserved=False)
        return [] if known else [entry]

    def _reserve(self, draw: Draw | None, reserved: bool) -> None:
        """A learning request that may yet become the quiz is not trained on, so that it can test the model."""
        entry = self.ledger.find(draw.scored.id, draw.scored.event) if draw else None
        if entry and entry.reserved != reserved and not (reserved and entry.label is not None):
            self.ledger.update(entry, reserved=reserved)

    def _request(self, scored: Scored, kind: RequestKind, now: float, position: int | None = None) -> Entry:
        self.window.discard(scored.id, scored.event)
        self.counts[kind] += 1
        return self.ledger.request(scored, kind, now, position)
