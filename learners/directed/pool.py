"""The pool of classifiers, with what rare classes and targets need. All of that follows from the pool's own state."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from labelsieve.learners.classification.pool import ClassPool
from labelsieve.learners.directed.background import Background, fit_resemblance
from labelsieve.learners.directed.balanced_thresholds import balancing_offsets
from labelsieve.learners.directed.isolation import Isolation
from labelsieve.learners.directed.predictor import DirectedPredictor, remoteness
from labelsieve.learners.directed.resemblance import MixedScores, Resemblance
from labelsieve.learners.directed.search import fit_isolation
from labelsieve.learners.directed.target_distance import fit_remoteness
from labelsieve.learners.interface import Columns, Floats, Matrix
from labelsieve.learners.members.pool import Screening
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.transforms.steps import Chain
from labelsieve.learners.transforms.views import natural_view

MOST_SCORED = 500
"""Thresholds and ranks come from this many unlabelled events, which are scored again after each change."""
_REMOTE_PENALTY = 4.0


class Balance(NamedTuple):
    resemblance: Resemblance | None
    sample_scores: MixedScores
    shares: Floats
    """Of the sample, as the pool predicts them."""


class DirectedPool(ClassPool):
    def __init__(self, options: ModelOptions, seed: int, columns: Columns) -> None:
        super().__init__(options, seed, columns)
        self._is_balanced = options.goal == "balanced"
        self._balance: tuple[object, Balance] | None = None

    def observe(self, unlabelled: Matrix, targets: Tensor) -> None:
        super().observe(unlabelled, targets)
        self.geometry = SampleGeometry(self.data.columns, self.data.unlabelled, targets)

    def predictor(self, screening: Screening, distilled: bool) -> DirectedPredictor | None:
        if not self.blend:
            return None
        blend, offsets, resemblance = replace(self.blend, screens=Screening.DOUBT in screening), None, None
        if self._is_balanced:
            resemblance, sample_scores, shares = self.balance()
            offsets = balancing_offsets(sample_scores.to_predict.numpy(force=True), blend.calibration.sharpness, shares)
        targets = self.geometry.remoteness if Screening.TARGETS in screening else ()
        return DirectedPredictor(
            blend, offsets, None, targets, self.geometry.isolation if resemblance else None, resemblance
        )

    def asking_scores(self, x: Tensor) -> Tensor:
        scores, resemblance = self.scores(x), self.balance().resemblance if self._is_balanced else None
        return resemblance(self.geometry.isolation, x, scores)[0].to_ask if resemblance else self.leaned(scores)

    def balance(self) -> Balance:
        key = self.blend, self.geometry
        if self._balance is None or self._balance[0] != key:
            scores = self.scores(self.geometry.scored)
            counts = scores.argmax(dim=1).bincount(minlength=scores.shape[1]).numpy(force=True)
            scaled = sum(weight for name, weight in self.status().weights.items() if self._specs[name].learns_scales)
            fitted = fit_resemblance(self.geometry.background, scores, self.store.core, scaled)
            resemblance, views = fitted or (None, MixedScores(scores, scores))
            self._balance = key, Balance(resemblance, views, counts / max(len(scores), 1))
        return self._balance[1]

    def _varied(self, sample: Matrix) -> Matrix:
        """Class shares and targets are about the whole stream, copies included."""
        return sample


class SampleGeometry:
    """What follows from the unlabelled sample and the targets alone. Each part is computed when first needed."""

    def __init__(self, columns: Columns, sample: Tensor, targets: Tensor) -> None:
        self._columns, self._sample, self._targets = columns, sample, targets
        self.reference = targets if len(targets) else sample
        """The events on which the model should be good."""
        # Sampled events are either scored or compared with, since one that meets itself would look too common.
        step = max(len(self.reference) // (MOST_SCORED + 1) + 1, 1 if len(targets) else 4)
        self.scored = self.reference[::step]
        self._unscored = sample if len(targets) else sample[torch.arange(len(sample)) % step > 0]

    @cached_property
    def view(self) -> Chain:
        return natural_view(self._columns, self._sample if len(self._sample) else self._targets)

    @cached_property
    def isolation(self) -> Isolation:
        return fit_isolation(self.view, self._unscored)

    @cached_property
    def background(self) -> Background:
        return Background(self.isolation, self.scored)

    @cached_property
    def remoteness(self) -> Chain:
        return fit_remoteness(self.view, self._sample, self._targets) if len(self._targets) else ()

    def penalty(self, x: Tensor) -> Tensor:
        """(n,) 1 for events like the targets, and more for others."""
        if not self.remoteness:
            return torch.ones(len(x), dtype=torch.float32)
        return torch.exp(_REMOTE_PENALTY * remoteness(self.remoteness, x).double().clamp(max=10.0))
