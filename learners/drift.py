"""Notices from new labels that the old ones no longer hold."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from labelsieve.learners.calibration import log_probabilities
from labelsieve.learners.interface import Arrays, Floats, Ints
from labelsieve.learners.query import top_two_margin

_REMEMBERED = 200
_MOST_EVIDENCE = 2.2
"""From one label, in nats: even a sure model allows that one answer in ten is wrong."""
_SUSPECTED_SWAP, _PROVEN_SWAP = 2.0, 10.5
_SURPRISE_SLACK, _SURPRISE_THRESHOLD = 0.25, 8.0
_QUIZ_SLACK, _QUIZ_THRESHOLD = 0.15, 5.0
_CHECK_EVERY = 8
"""Labels between spot checks, for each class."""
SURE_MARGIN = 0.3


class Swap(NamedTuple):
    """The two classes have exchanged their meanings from the label with serial `since`."""

    first: int
    second: int
    since: int
    evidence: float

    @property
    def proven(self) -> bool:
        return self.evidence >= _PROVEN_SWAP


class DriftWatch:
    """Keeps the pool's scores for the latest labels from before it learned them, and the latest quiz results.

    Detectors run afresh over these, so there is no other state to store.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self, class_count: int = 0) -> None:
        self.serials: Ints = np.zeros(0, np.int64)
        self.scores: Floats = np.zeros((0, class_count))
        self.classes: Ints = np.zeros(0, np.int64)
        self._quiz_mistakes: Floats = np.zeros(0)
        self._unchecked = 0
        """Labels since the last look at an event that the model was sure of."""

    def add(self, serials: Ints, scores: Floats, classes: Ints) -> None:
        if scores.shape[1] != self.scores.shape[1]:
            self.clear(scores.shape[1])
        # The whole of a large batch is kept for now, since a change may lie anywhere in it.
        kept = slice(-max(_REMEMBERED, len(serials)), None)
        self.serials = np.concatenate([self.serials, serials])[kept]
        self.scores = np.concatenate([self.scores, scores])[kept]
        self.classes = np.concatenate([self.classes, classes])[kept]
        checked = (top_two_margin(torch.tensor(scores)) >= SURE_MARGIN).any()
        self._unchecked = 0 if checked else self._unchecked + len(serials)

    def add_quizzes(self, mistakes: NDArray[np.bool_]) -> bool:
        """Whether quizzes now fail more often than they did."""
        self._unchecked = 0
        self._quiz_mistakes = np.concatenate([self._quiz_mistakes, mistakes])[-_REMEMBERED:]
        return bool(mistakes.any()) and _rise(self._quiz_mistakes, _QUIZ_SLACK, _QUIZ_THRESHOLD) is not None

    @property
    def check_due(self) -> bool:
        """Labels on a boundary cannot show which class lies on which side, so a sure event is checked at times.

        With more classes this is needed less: after a swap, labels on a boundary with a third class are surprising.
        """
        return self._unchecked >= _CHECK_EVERY * max(self.scores.shape[1], 2)

    def likeliest_swap(self, sharpness: float) -> Swap | None:
        """The exchange of two classes that best explains the latest labels, if there is ground to suspect one."""
        if not len(self.classes):
            return None
        predicted, rows = self.scores.argmax(axis=1), np.arange(len(self.classes))
        own = self.scores[rows, self.classes]
        # How much likelier each label would be, had its class been exchanged with each other class.
        gains = (sharpness * (self.scores - own[:, None])).clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
        telling = gains[rows, predicted] > _MOST_EVIDENCE / 2
        best = None
        for first, second in np.unique(np.sort(np.c_[predicted, self.classes][telling], axis=1), axis=0).tolist():
            gain = np.where(self.classes == first, gains[:, second], 0) + np.where(
                self.classes == second, gains[:, first], 0
            )
            from_each = gain[::-1].cumsum()[::-1]
            start = int(from_each.argmax())
            if from_each[start] > (best.evidence if best else _SUSPECTED_SWAP):
                best = Swap(first, second, int(self.serials[start]), float(from_each[start]))
        return best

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
