"""Issues quizzes: one for each stratum, further ones where a stratum is very long, and revisits for the regret."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.engine.asking import Asker
from labelsieve.service.engine.records import QuizRecords
from labelsieve.service.quizzes.rescored import horizon_of, sample_weights
from labelsieve.service.quizzes.strata import Stratum
from labelsieve.service.serving.gate import Gate
from labelsieve.service.serving.scorer_reports import Draw, Report, Scored
from labelsieve.service.targets import matches
from labelsieve.service.training.lessons import decoded


@dataclass
class Quizzer:
    asker: Asker
    records: QuizRecords
    gate: Callable[[], Gate | None]
    on_quiz: Callable[[Entry], None]

    def draw(self, reports: Sequence[Report], now: float, random: np.random.Generator) -> list[Entry]:
        """Add the lots to the open stratum, draw each quiz that is due, and return the new requests.

        Call it after the learning picks: the estimates rely on picks that know nothing of their stratum's quiz.
        """
        strata, ledger, requests = self.records.strata, self.records.ledger, []
        budget, desk = self.asker.budget, self.asker.desk
        earlier_leader, drawn = strata.leader, strata.books.drawn
        ahead = sum(report.lot.events for report in reports)
        for report in (None, *reports):
            if report:
                strata.extend(report.lot, report.draw, random)
                strata.tally(report, 2 * self.records.settings.labels.max_classes)
                ahead -= report.lot.events
            if desk.free_slots and budget.quiz_due(ahead):
                # Until this step's events are in, the open stratum looks shorter than it is.
                new = self._further_quiz(now, random) if not ahead else None
                if new is None and strata.leader:
                    new = self._quiz(strata.leader.scored, strata.open, strata.close, now, random)
                if new is not None:
                    budget.end_stratum(ahead, paid=bool(new))
                    requests += new
        if strata.leader is not earlier_leader:
            self._reserve(earlier_leader, False)
        self._reserve(strata.leader, True)
        while desk.free_slots and budget.revisit_due:
            entry = self._revisit(now, random)
            budget.end_revisit(paid=entry is not None)
            requests += filter(None, [entry])
        for identifier in strata.thin(random) if strata.books.drawn > drawn else ():
            if entry := ledger.get(identifier):
                ledger.update(entry, lottery=1.0)
        return requests

    def _further_quiz(self, now: float, random: np.random.Generator) -> list[Entry] | None:
        strata, ledger = self.records.strata, self.records.ledger
        if not (needy := strata.thinly_quizzed()):
            return None
        rows = self.records.sample.retained()
        positions = np.array([row.position for row in rows], np.int64)
        weights = sample_weights(positions, strata.open.end)
        for stratum in needy:
            asked = {drawn.quiz_id for drawn in stratum.quizzes}
            inside = np.flatnonzero((positions >= stratum.start) & (positions < stratum.end))
            for index in inside[(random.standard_exponential(len(inside)) / weights[inside]).argsort()]:
                if ledger.name_for((row := rows[index]).id, row.event) not in asked:
                    add = partial(strata.add_quiz, stratum, self._uniform_draw(row))
                    requests = self._quiz(row.scored(), stratum, add, now, random)
                    for entry in requests:
                        ledger.update(entry, retrospective=True)
                    return requests
        return None

    def _uniform_draw(self, row: Sampled) -> Draw:
        gate, targets = self.gate(), self.records.settings.targets
        on_target = bool(targets.where) and matches(targets, decoded([row.event])[0])
        return Draw(row.scored(), 1.0, on_target, gate.stakes(row.remarks.level, None) if gate else [])

    def _quiz(
        self, quiz: Scored, stratum: Stratum, enter: Callable[[str], float], now: float, random: np.random.Generator
    ) -> list[Entry]:
        """An event that has been asked about already serves as the quiz without a second request."""
        ledger, trainer = self.records.ledger, self.records.trainer
        known = ledger.find(quiz.id, quiz.event)
        is_new = known is None or not self.asker.has_heard_of(known)
        entry = known or self.asker.request(quiz, "quiz", now, stratum.start)
        probability = enter(entry.id)
        if entry.training_label is None and entry.probability is None:
            width = trainer.sampler.widths(trainer.encode([entry.event])).item()
            ledger.update(entry, probability=probability, width=width, lottery=random.random(), reserved=False)
        if known and is_new:
            # A machine's label or an outcome is no answer to a quiz.
            served = {"prediction": quiz.prediction, "expected_loss": quiz.expected_loss, "remarks": quiz.remarks}
            ledger.update(entry, kind="quiz", surplus=False, probability=probability, place=stratum.start, **served)
            self.asker.ask(entry, now)
        self.on_quiz(entry)
        return [entry] if is_new else []

    def _revisit(self, now: float, random: np.random.Generator) -> Entry | None:
        records = self.records
        if (retained := records.retained()) is None:
            return None
        horizon, figures = horizon_of(retained.positions, records.evidence().quizzes), records.estimates()
        sample, earlier = (
            retained.within(range(horizon, records.strata.open.start)),
            records.revisited(with_awaited=True),
        )
        spreads = figures.regret_pairs(sample.rows, sample.now, [None] * len(sample.rows)).spread
        asked = earlier and figures.regret_pairs(earlier.entries, earlier.now, [None] * len(earlier.entries))

        def ask(row: Sampled) -> Entry:
            return self.asker.request(row.scored(), "quiz", now, row.position)

        return records.revisits.draw(sample, spreads, asked.spread if asked else np.zeros(0), ask, random)

    def _reserve(self, draw: Draw | None, reserved: bool) -> None:
        """A learning request that may yet become the quiz is not trained on, so that it can test the model."""
        ledger = self.records.ledger
        entry = ledger.find(draw.scored.id, draw.scored.event) if draw else None
        if entry and entry.reserved != reserved and not (reserved and entry.label is not None):
            ledger.update(entry, reserved=reserved)
