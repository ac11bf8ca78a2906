"""Notices from new labels that the old ones no longer hold."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from labelsieve.learners.calibration import log_probabilities
from labelsieve.learners.interface import Arrays, Floats, Ints
from labelsieve.learners.query import SURE_MARGIN, top_two_margin

_REMEMBERED = 200
_MOST_EVIDENCE = 2.2
"""From one label, in nats: even a sure model allows that one answer in ten is wrong."""
_SUSPECTED_SWAP, _PROVEN_SWAP, _PROVEN_EACH_WAY = 2.0, 10.5, 4.0
_SURPRISE_SLACK, _SURPRISE_THRESHOLD = 0.25, 8.0
_QUIZ_SLACK, _QUIZ_THRESHOLD = 0.15, 5.0
_CHECK_EVERY = 8
"""Labels between spot checks, for each class."""
_SWAPS_FROM, _CHECKS_FROM = 50, 100


class Swap(NamedTuple):
    """The two classes have exchanged their meanings from the label with serial `since`."""

    first: int
    """Less has been seen of events that the model takes for this class, so they are the ones to check."""
    second: int
    since: int
    evidence: float
    weaker_evidence: float
    """The part of the evidence that says that `first` has become `second`."""

    @property
    def proven(self) -> bool:
        """Mistakes in one direction prove nothing: a class may just have turned up in a new region."""
        return self.evidence >= _PROVEN_SWAP and self.weaker_evidence >= _PROVEN_EACH_WAY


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
        self._quizzed = False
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
        self._unchecked = 0 if checked or self._quizzed else self._unchecked + len(serials)
        self._quizzed = False

    def add_quizzes(self, mistakes: NDArray[np.bool_]) -> bool:
        """Whether quizzes now fail more often than they did."""
        self._quizzed = True
        self._quiz_mistakes = np.concatenate([self._quiz_mistakes, mistakes.astype(np.float64)])[-_REMEMBERED:]
        return bool(mistakes.any()) and _rise(self._quiz_mistakes, _QUIZ_SLACK, _QUIZ_THRESHOLD) is not None

    def class_to_check(self, learned: int, sharpness: float) -> int:
        """The class of which a sure prediction should be tested next, or -1.

        Labels on a boundary cannot show which class lies on which side. With more classes checks are needed less:
        after a swap, labels on a boundary with a third class are surprising.
        """
        class_count = self.scores.shape[1]
        if learned >= _SWAPS_FROM and (swap := self.likeliest_swap(sharpness)):
            return swap.first
        due = learned >= _CHECKS_FROM and class_count > 1 and self._unchecked >= _CHECK_EVERY * class_count
        return learned % class_count if due else -1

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
        for pair in np.unique(np.sort(np.c_[predicted, self.classes][telling], axis=1), axis=0):
            # Column k is for class pair[k] having become the other.
            each_way = np.where(self.classes[:, None] == pair[::-1], gains[:, pair], 0.0)
            from_each = each_way[::-1].cumsum(axis=0)[::-1]
            start = int(from_each.sum(axis=1).argmax())
            if (evidence := float(from_each[start].sum())) > (best.evidence if best else _SUSPECTED_SWAP):
                first, second = pair[from_each[start].argsort()].tolist()
                best = Swap(first, second, int(self.serials[start]), evidence, float(from_each[start].min()))
        return best

    def sure_predictions(self) -> tuple[Floats, Ints]:
        """The scores that were far from a boundary, and their labels."""
        sure = top_two_margin(torch.tensor(self.scores)).numpy(force=True) >= SURE_MARGIN
        return self.scores[sure], self.classes[sure]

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
            "quizzed": np.array([self._quizzed]),
        }

    def restore(self, arrays: Arrays) -> None:
        self.serials, self.classes = (arrays[name].astype(np.int64) for name in ("serials", "classes"))
        self.scores, self._quiz_mistakes = (arrays[name].astype(np.float64) for name in ("scores", "quiz_mistakes"))
        self._unchecked, self._quizzed = arrays["unchecked"].item(), arrays["quizzed"].item()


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
