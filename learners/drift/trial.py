"""Tries the labels since a suspected change on two small models: one that has the older labels too, and one without."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from labelsieve.learners.calibration import log_probabilities
from labelsieve.learners.drift.watch import LONGEST_SLIP, beyond_a_slip
from labelsieve.learners.interface import Floats
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import TrainingData
from labelsieve.learners.transforms.steps import run
from labelsieve.learners.transforms.views import natural_view

_MOST_OLDER, _MOST_NEWER = 250, 250
_RIDGE = 0.1
_MOST_EVIDENCE = 2.4
_LASTING_LEAD, _LEAD_BEYOND_A_SLIP, _LEAD_OVER_GUESSING = 8.0, 3.0, 3.0


class Trial(NamedTuple):
    """The log probability of each newer label, from before it was learned."""

    with_older: Floats
    alone: Floats
    guessed: Floats
    """By the shares of the classes among the newer labels."""

    @classmethod
    def of(cls, data: TrainingData, classes: Sequence[int], since: int, sharpness: float) -> Self:
        """On the labels of these classes, which are in rising order."""
        held = data.store.core.then(data.store.held_back)
        held = held.take(held.among(classes))
        held = held.take(held.serials.argsort())
        older = int((held.serials < since).sum())
        labels = held.take(slice(max(older - _MOST_OLDER, 0), older + _MOST_NEWER))
        answers, older = np.searchsorted(classes, labels.y.numpy(force=True)), min(older, _MOST_OLDER)
        points = on_sphere(run(data.view(natural_view), labels.x.double()))
        y, newer = torch.tensor(np.eye(len(classes))[answers]), answers[older:]

        def logs(first: int) -> Floats:
            scores = Posterior.fit(ReluNtk(), _RIDGE, points[first:], y[first:]).in_turn()[older - first :]
            return log_probabilities(scores.numpy(force=True), sharpness)[np.arange(len(newer)), newer]

        return cls(logs(0), logs(older), np.log(np.bincount(newer)[newer] / len(newer)))

    @property
    def change_lasts(self) -> bool:
        """Careless answers, and a run of one class, also defeat the older labels. But they teach a model nothing."""
        leads = (self.alone - self.with_older).clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
        leading = leads.sum() >= _LASTING_LEAD and beyond_a_slip(leads) >= _LEAD_BEYOND_A_SLIP
        return bool(leading and (self.alone - self.guessed).sum() >= _LEAD_OVER_GUESSING)

    @property
    def adds_to_older_labels(self) -> bool:
        """As labels from a new region do; or they are of one class, and too many for a slip."""
        if len(self.guessed) > 1.5 * LONGEST_SLIP and np.exp(self.guessed).mean() > 0.75:
            return True
        return bool(self.with_older.sum() >= max(self.alone.sum(), self.guessed.sum() + _LEAD_OVER_GUESSING))
