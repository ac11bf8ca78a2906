"""Keeps a pool's calibration up to date, from scores that had not seen their own label."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from labelsieve.learners.calibration import SHARPNESS, Calibration
from labelsieve.learners.drift.response import DriftResponse
from labelsieve.learners.members.label_store import LabelStore

_MOST_LEFT_OUT, _MOST_TRUSTED = 600, 5000
_DOUBT_IN_DISPUTE = 1.5
LeftOut = Callable[[int], Tensor | None]


class Confidence:
    def __init__(self) -> None:
        self.sharpness, self.bend = SHARPNESS, 0.0

    def refit(self, store: LabelStore, drift: DriftResponse, left_out: LeftOut, haste: float) -> None:
        """Labels were near the boundary when they were chosen. Left out now, they cover a wider range of scores.

        `haste` is high where the stream changes and a short memory leads. There the past says little about sureness.
        """
        judged, count = [], min(store.core.size, _MOST_LEFT_OUT)
        if drift.watch.scores.shape[1] == store.class_count and drift.disputed is None:
            judged.append((drift.watch.scores, drift.watch.classes))
        if haste < 0.5 and (scores := left_out(count)) is not None:
            rows, y = store.core.credible[-count:], store.core.y[-count:]
            judged.append((scores[rows].double().numpy(force=True), y[rows].numpy(force=True)))
        if judged:
            all_scores, classes = map(np.concatenate, zip(*judged, strict=True))
            self.sharpness, self.bend, _ = Calibration.fit(all_scores, classes, doubt=1 + haste)

    def served(self, learned: int, in_dispute: bool) -> Calibration:
        sharpness = self.sharpness / (_DOUBT_IN_DISPUTE if in_dispute else 1)
        return Calibration(sharpness, self.bend, 1 - 1 / (min(learned, _MOST_TRUSTED) + 2))
