"""Notices when new labels contradict the old ones, and tells a labeller's slip from a change that lasts."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from labelsieve.learners.calibration import log_probabilities
from labelsieve.learners.interface import Arrays, Floats, Ints
from labelsieve.learners.margins import SURE_MARGIN, top_two_margin

LONGEST_SLIP = 32
"""No run of this many answers can make the model forget."""
_REMEMBERED = 200
_LEAST_EVIDENCE, _FADING = 0.6, 0.02
_MOST_EVIDENCE = 2.4
"""From one label, in nats: even a sure model allows that one answer in twelve is wrong."""
_MIXED_UP = 0.8
"""The model is tested against the case that this share of answers name the other class of a pair, or any class."""
_SUSPECTED, _PROVEN, _PROVEN_BEYOND_A_SLIP, _REFUTED = 2.0, 8.0, 5.0, 5.0
_PROVEN_PATTERN = 4.0
_SURPRISE_SLACK, _SURPRISE_THRESHOLD = 0.25, 8.0
_QUIZ_SLACK, _QUIZ_THRESHOLD = 0.15, 5.0
_CHECK_EVERY = 8
"""Labels between spot checks, for each class."""
_CONTRADICTIONS_FROM, _CHECKS_FROM = 50, 100


class Contradiction(NamedTuple):
    """A run of labels that mix up two classes, or all of them. Its bounds are serials, both included."""

    classes: tuple[int, ...]
    """Empty for all. Events that the model takes for the first are the more telling ones to check."""
    since: int
    """Labels on a boundary fit either side, so this reaches back to the last one that clearly agreed."""
    surely_since: int
    until: int
    evidence: float
    refutation: float
    """The evidence that the labels after it agree with the model again."""
    outlasts_a_slip: bool

    @property
    def proven(self) -> bool:
        return self.evidence >= _PROVEN

    @property
    def over(self) -> bool:
        return self.refutation >= _REFUTED or self.evidence <= 0


class DriftWatch:
    """Keeps the pool's scores for the latest labels from before it learned them, and the latest quiz results.

    Detectors run afresh over these, so there is no other state to store.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.serials: Ints = np.zeros(0, np.int64)
        self.scores: Floats = np.zeros((0, 0))
        self.classes: Ints = np.zeros(0, np.int64)
        self._quiz_mistakes: Floats = np.zeros(0)
        self._unchecked = 0
        """Labels since one last bore out a prediction that the model was sure of."""

    def add(self, serials: Ints, scores: Floats, classes: Ints) -> None:
        # A class that was not known yet scores as one that no label is near.
        earlier = np.pad(
            self.scores, ((0, 0), (0, scores.shape[1] - self.scores.shape[1])), constant_values=-1 / scores.shape[1]
        )
        # The whole of a large batch is kept for now, since a change may lie anywhere in it.
        kept = slice(-max(_REMEMBERED, len(serials) + _REMEMBERED // 4), None)
        self.serials = np.concatenate([self.serials, serials])[kept]
        self.scores = np.concatenate([earlier, scores])[kept]
        self.classes = np.concatenate([self.classes, classes])[kept]
        sure = np.flatnonzero(_is_sure(scores) & (scores.argmax(axis=1) == classes))
        self._unchecked = len(serials) - 1 - int(sure[-1]) if len(sure) else self._unchecked + len(serials)

    def drop(self, until: int) -> None:
        """The labels up to this serial have been dealt with."""
        self.take_back(self.serials[self.serials <= until])
        self._quiz_mistakes = self._quiz_mistakes[:0]

    def take_back(self, serials: Ints) -> None:
        kept = ~np.isin(self.serials, serials)
        self.serials, self.scores, self.classes = self.serials[kept], self.scores[kept], self.classes[kept]

    def add_quizzes(self, mistakes: NDArray[np.bool_]) -> bool:
        """Whether quizzes now fail more often than they did."""
        for wrong in mistakes.tolist():
            self._unchecked = self._unchecked + _CHECK_EVERY * self.scores.shape[1] // 2 if wrong else 0
        self._quiz_mistakes = np.concatenate([self._quiz_mistakes, mistakes.astype(np.float64)])[-_REMEMBERED:]
        return bool(mistakes.any()) and _rise(self._quiz_mistakes, _QUIZ_SLACK, _QUIZ_THRESHOLD) is not None

    def classes_to_check(self, learned: int, contradiction: Contradiction | None) -> tuple[int, ...]:
        """The classes of which a sure prediction should be tested next, the more pressing first.

        Labels on a boundary cannot show which class lies on which side. With more classes checks are needed less:
        once two are mixed up, labels on a boundary with a third are surprising.
        """
        class_count = self.scores.shape[1]
        if learned >= _CONTRADICTIONS_FROM and contradiction and not contradiction.over:
            return contradiction.classes or (learned % class_count, (learned + 1) % class_count)
        due = learned >= _CHECKS_FROM and class_count > 1 and self._unchecked >= _CHECK_EVERY * class_count
        return (learned % class_count,) if due else ()

    def contradiction(self, sharpness: float, classes: tuple[int, ...] | None = None) -> Contradiction | None:
        """That of these classes, or else the one that calls most for action, if there is ground to suspect any."""
        if not len(self.classes):
            return None
        logs = log_probabilities(self.scores, sharpness)
        own = logs[np.arange(len(logs)), self.classes]
        if classes is not None:
            return self._run_of(classes, logs, own)
        telling = np.c_[logs.argmax(axis=1), self.classes][logs.max(axis=1) - own > _MOST_EVIDENCE / 2]
        tried = [tuple(pair) for pair in np.unique(np.sort(telling, axis=1), axis=0).tolist()]
        runs = [self._run_of(each, logs, own) for each in tried + [()] * (len(tried) > 1)]
        if not any(run.proven for run in runs):
            runs = [self._run_of(run.classes, logs, own, to_the_end=True) for run in runs if run.evidence > _SUSPECTED]
        return max((run for run in runs if run.evidence > _SUSPECTED), key=lambda run: run.evidence, default=None)

    def has_a_pattern(self, found: Contradiction) -> bool:
        """Whether the answers follow from the model's sure predictions, though in another way. Careless ones do not."""
        rows = _is_sure(self.scores) & (self.serials >= found.surely_since)
        if found.classes:
            rows &= np.isin(self.classes, found.classes) & np.isin(self.scores.argmax(axis=1), found.classes)
        table = np.zeros((self.scores.shape[1],) * 2)
        np.add.at(table, (self.scores.argmax(axis=1)[rows], self.classes[rows]), 1)
        table = table[:, table.any(axis=0)]
        answers = table.sum(axis=0)
        # With many classes, having to learn their shares would handicap the case that there is no pattern.
        many = len(answers) > 2
        unrelated = answers @ np.log(answers / answers.sum()) if many else _log_evidence(answers[None])
        return bool(_log_evidence(table) - unrelated >= _PROVEN_PATTERN)

    def surprised_since(self, sharpness: float) -> int | None:
        """The serial from which labels have been less likely than the model itself expected, if there is one.

        The mistakes of chosen labels say little, as half of them are wrong by design. Their loss less its expectation
        has mean zero however they are chosen.
        """
        if not len(self.classes):
            return None
        logs = log_probabilities(self.scores, sharpness)
        surprise = (np.exp(logs) * logs).sum(axis=1) - logs[np.arange(len(logs)), self.classes]
        start = _rise(surprise.clip(max=_MOST_EVIDENCE), _SURPRISE_SLACK, _SURPRISE_THRESHOLD)
        return None if start is None else int(self.serials[start])

    def arrays(self) -> Arrays:
        return {
            "serials": self.serials,
            "scores": self.scores,
            "classes": self.classes,
            "quiz_mistakes": self._quiz_mistakes,
            "unchecked": np.array([self._unchecked]),
        }

    def restore(self, arrays: Arrays) -> None:
        self.serials, self.classes = (arrays[name].astype(np.int64) for name in ("serials", "classes"))
        self.scores, self._quiz_mistakes = (arrays[name].astype(np.float64) for name in ("scores", "quiz_mistakes"))
        self._unchecked = arrays["unchecked"].item()

    def _run_of(self, classes: tuple[int, ...], logs: Floats, own: Floats, to_the_end: bool = False) -> Contradiction:
        """The run of labels with the most evidence that these classes are mixed up."""
        if classes:
            first, second = classes
            other = np.select([self.classes == first, self.classes == second], [logs[:, second], logs[:, first]], own)
        else:
            other = np.full(len(own), -np.log(logs.shape[1]))
        # Labels are chosen where the model is undecided, and its slight leanings there are mostly noise.
        odds = np.where(np.abs(other - own) > _LEAST_EVIDENCE, other - own, 0.0).clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
        gains = np.log(_MIXED_UP * np.exp(odds) + 1 - _MIXED_UP) - _FADING
        totals = np.append(0.0, gains.cumsum())
        stop = len(gains) if to_the_end else max(int((totals - np.minimum.accumulate(totals)).argmax()), 1)
        start = stop - 1 - int(totals[:stop][::-1].argmin())
        agreeing = np.flatnonzero(odds[:start] < -_MOST_EVIDENCE / 2)
        earliest = max(agreeing[-1] + 1 if len(agreeing) else 0, start - 2 * _CHECK_EVERY)
        predicted, run, evidence = logs[start:stop].argmax(axis=1), gains[start:stop], totals[stop] - totals[start]
        against, seen = (np.bincount(predicted, each, logs.shape[1]) for each in (run, np.abs(run)))
        return Contradiction(
            tuple(sorted(classes, key=lambda each: seen[each] if evidence >= _PROVEN else -against[each])),
            int(self.serials[earliest:stop].min()),
            int(self.serials[start:stop].min()),
            int(self.serials[start:stop].max()),
            float(evidence),
            float(totals[stop] - totals[stop:].min()),
            beyond_a_slip(run) >= _PROVEN_BEYOND_A_SLIP,
        )


def beyond_a_slip(evidence: Floats) -> float:
    """The part of the labels' evidence that no one slip of a labeller can account for."""
    if len(evidence) <= LONGEST_SLIP:
        return 0.0
    return float(evidence.sum() - np.convolve(evidence, np.ones(LONGEST_SLIP), "valid").max())


def _log_evidence(counts: Floats) -> float:
    """Of these counts, where each row has its own unknown shares under Jeffreys' prior."""
    if not counts.size:
        return 0.0
    gammaln, prior = scipy.special.gammaln, counts.shape[1] / 2
    return float(
        (gammaln(counts + 0.5) - gammaln(0.5)).sum() - (gammaln(counts.sum(axis=1) + prior) - gammaln(prior)).sum()
    )


def _is_sure(scores: Floats) -> NDArray[np.bool_]:
    return np.asarray(top_two_margin(scores) >= SURE_MARGIN)


def _rise(values: Floats, slack: float, threshold: float) -> int | None:
    """Where the values began to rise, if the Page-Hinkley test finds that they did."""
    total = np.cumsum(values - values.cumsum() / np.arange(1, len(values) + 1) - slack)
    # Importing river takes a second, so it waits until the test has a chance to fire.
    if not len(values) or (total - np.minimum.accumulate(total)).max() < threshold:
        return None
    from river.drift import PageHinkley

    detector = PageHinkley(min_instances=10, delta=slack, threshold=threshold, alpha=1.0, mode="up")
    for row, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            return min(int(total[: row + 1].argmin()) + 1, row)
    return None
