"""Puts the published figures together. What depends on the task's loss is left to a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.paired import Pairs, Tested, surprise
from labelsieve.ops.status import BaselineFigures, Figures
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.quizzes.contrast import Contrast, Revisited, Served
from labelsieve.service.quizzes.evidence import RECENT_QUIZZES, Evidence
from labelsieve.service.quizzes.rescored import Rescored
from labelsieve.service.quizzes.strata import StrataBooks
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.messages import Value

_RECENT_SHARE = 0.25
"""The recent regret is of this much of the stream, or of the last quizzes' events if those are fewer."""
_SHORTEST_WINDOW, _LEAST_NEWEST = 6, 30
_ONE_SIDED = 0.7
"""Of the newest quizzes' margins. After a change the truth lies beyond one end, and the whole interval helps."""

Labels = Sequence[Value | None]


@dataclass
class TaskFigures(ABC):
    settings: Settings
    classes: Sequence[str]
    """The current model's."""
    read_judged: Callable[[], list[Entry]]
    books: StrataBooks

    @cached_property
    def judged(self) -> list[Entry]:
        """The answered requests that had a prediction."""
        return self.read_judged()

    def all(self, evidence: Evidence, rescored: Rescored | None, revisited: Revisited | None, since: int) -> Figures:
        """`since` is where the last drift was detected."""
        recent, newest = evidence.newest(RECENT_QUIZZES), rescored and rescored.newest(since=since)
        figures = replace(
            self.own(evidence, rescored, newest),
            recent=self.of_predictions(recent, rescored and rescored.newest(RECENT_QUIZZES)),
            current=newest and allowing_for_change(self.current, newest),
        )
        if self.settings.baseline.field:
            baseline = replace(self.of_baseline(evidence), served_difference=self._against_served(evidence))
            difference = rescored and self._against_current(rescored, since)
            figures = replace(figures, baseline=replace(baseline, current_difference=difference))
        if rescored is None:
            return figures
        regret, events = Contrast(rescored, self.regret_pairs, revisited, trusts_the_model=True), self.books.open.end
        start = max(recent.span.start, round((1 - _RECENT_SHARE) * events))
        return replace(figures, regret=regret.total(), recent_regret=regret.mean(start))

    def regret_pairs(self, served: Sequence[Served], now: Predictions, labels: Labels) -> Pairs:
        return self.pairs([each.prediction for each in served], now, labels)

    @abstractmethod
    def own(self, evidence: Evidence, rescored: Rescored | None, newest: Rescored | None) -> Figures:
        """The served risk, and the figures that only this task has."""

    @abstractmethod
    def of_predictions(self, evidence: Evidence, rescored: Rescored | None = None) -> Interval | None:
        """The risk of the served predictions that were not null."""

    @abstractmethod
    def current(self, rescored: Rescored) -> Interval | None:
        """The current model's risk on events that it has not been trained on."""

    @abstractmethod
    def of_baseline(self, evidence: Evidence) -> BaselineFigures: ...

    @abstractmethod
    def pairs(self, first: Labels, now: Predictions, labels: Labels) -> Pairs:
        """These predictions against the current model's."""

    @abstractmethod
    def baseline_pairs(self, served: Sequence[Served], labels: Labels) -> Pairs:
        """The baseline's predictions against the served ones, as the scorer saw them."""

    @abstractmethod
    def unit(self, rescored: Rescored) -> float:
        """The risk of a model that knows nothing, roughly."""

    @abstractmethod
    def changed(self, before: Floats, after: Floats, rescored: Rescored) -> float:
        """The share of events whose summaries have clearly changed."""

    @abstractmethod
    def summaries(self, outputs: Floats) -> Floats:
        """A number per event that stands for its prediction."""

    def _against_served(self, evidence: Evidence) -> Interval | None:
        totals, quizzes, span = evidence.totals, evidence.quizzes, evidence.span
        if not (totals.compared and evidence.answered):
            return None
        learned = [entry for entry in self.judged if entry.position is not None and entry.position in span]
        known = self.baseline_pairs(learned, [entry.verdict for entry in learned])
        asked = self.baseline_pairs([quiz.drawn for quiz in quizzes], [quiz.label for quiz in quizzes])
        spread = max(totals.spread - known.spread.sum(), 0.0)
        rest = surprise([Tested(asked, evidence.weights_of_the_unknown, np.ones(len(quizzes)))], spread)
        certain = float(np.nansum(known.known))
        found = rest.scaled(1, totals.lead - known.mean.sum() + certain)
        found = found.clipped(certain - spread, certain + spread) if asked.chances.size else found
        return found.scaled(1 / totals.compared)

    def _against_current(self, rescored: Rescored, since: int) -> Interval | None:
        sample = rescored.retained.take(rescored.retained.positions >= since)
        given = sample.weights @ np.array([row.remarks.baseline is not None for row in sample.rows])
        found = given and Contrast(rescored, partial(_baseline_or_current, self)).mean(since)
        return found.scaled(sample.weights.sum() / given) if found else None


def _baseline_or_current(figures: TaskFigures, served: Sequence[Served], now: Predictions, labels: Labels) -> Pairs:
    """An event without a baseline counts for nothing."""
    given = (each.remarks.baseline for each in served)
    first = [own if other is None else other for other, own in zip(given, now.values, strict=True)]
    return figures.pairs(first, now, labels)


def allowing_for_change(figure: Callable[[Rescored], Interval | None], rescored: Rescored) -> Interval | None:
    """The stream may have changed unnoticed. So the interval also fits the newest quarter of the quizzes alone, and
    any newer ones that contradict the whole."""
    found, count = figure(rescored), len(rescored.evidence.quizzes)
    if found and count > _LEAST_NEWEST and (newer := figure(rescored.newest(max(count // 4, _LEAST_NEWEST)))):
        found = found.hull(newer.scaled(_ONE_SIDED, (1 - _ONE_SIDED) * newer.estimate))
    count //= 2
    while found and count >= _SHORTEST_WINDOW:
        newer, count = figure(rescored.newest(count)), count // 2
        if newer and not newer.low <= found.estimate <= newer.high:
            found = newer.hull(found)
    return found
