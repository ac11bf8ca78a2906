"""Keeps the certificate for `decisions.max_error` in step with the quizzes and the model."""

import msgspec
import numpy as np

from labelsieve.learners.risk.betting import LEVELS
from labelsieve.ops.status import Automation
from labelsieve.service.engine.records import QuizRecords
from labelsieve.service.quizzes.certificate import Standing
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.gate import Gate

_SAMPLED = 1000


class AutomationBooks(msgspec.Struct):
    limit: float | None = None
    since: int = 0
    """Quizzes before this position were bet on under another limit."""


class Automator:
    def __init__(self, books: AutomationBooks, records: QuizRecords, drifted_at: int) -> None:
        self._books, self._records = books, records
        if books.limit != (limit := records.settings.decisions.max_error):
            books.limit, books.since = limit, records.strata.open.end + bool(records.strata.open.lot.events)
        self.standing: Standing | None = None
        self._seen: tuple[int, bool] | None = None
        self.review(drifted_at, news=True)

    def review(self, drifted_at: int, news: bool) -> None:
        """`news` says that a request may have been answered, or has expired."""
        if (limit := self._books.limit) is None:
            return
        since, in_dispute = seen = max(drifted_at, self._books.since), self._records.trainer.sampler.status().in_dispute
        if news or seen != self._seen:
            standing, self._seen = Standing.of(self._records.evidence(only_people=True), limit, since), seen
            # Until a dispute is settled, the model may be confidently wrong.
            self.standing = standing._replace(certified=-1) if in_dispute else standing

    def gate(self, fitted: Fitted | None) -> Gate | None:
        if self.standing is None:
            return None
        x = self._records.trainer.unlabelled[-_SAMPLED:]
        return self.standing.gate(fitted.predict_encoded(x).expected_loss if fitted and len(x) else np.zeros(0))

    def status(self, gate: Gate | None) -> Automation | None:
        if self.standing is None or gate is None:
            return None
        share, needed = (gate.certified + 1) / LEVELS, self.standing.quizzes_needed(gate)
        return Automation(self.standing.limit, self._records.strata.automatic, share, gate.least_confidence, needed)
