"""The blend of a pool's members that scorers run."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Matrix, Scores
from labelsieve.learners.member import Expert
from labelsieve.learners.naming import under
from labelsieve.learners.query import least_ratio, spot_check, top_two_margin

SHARPNESS = 5.0
"""Scores times this are logits, until labels say otherwise."""


@dataclass(frozen=True, eq=False)
class Blend:
    experts: Mapping[str, Expert]
    weights: Mapping[str, float]
    sharpness: float
    checked_class: int = -1
    """The scorer also passes on an event that is surely in this class, for a spot check."""
    screens: bool = True
    """False when picks are random, so that the scorer's choice of candidates must be random too."""

    def __call__(self, x: Tensor) -> Tensor:
        return self.mix({name: expert(x) for name, expert in self.experts.items()})

    def mix(self, scores: Mapping[str, Tensor]) -> Tensor:
        first, *rest = sorted(self.weights)
        total = scores[first] * self.weights[first]
        for name in rest:
            total.add_(scores[name], alpha=self.weights[name])
        return total

    def score(self, x: Matrix) -> Scores:
        return self.judged(self(torch.tensor(x)))

    def judged(self, scores: Tensor) -> Scores:
        """From this blend's scores, which it overwrites."""
        bound = least_ratio(top_two_margin(scores)) if self.screens else torch.zeros(len(scores))
        if (row := spot_check(scores, self.checked_class)) is not None:
            bound[row] = 0.0
        return Scores(scores.mul_(self.sharpness).softmax(dim=1).numpy(force=True), bound.numpy(force=True))

    def arrays(self) -> Arrays:
        arrays: Arrays = {name: np.array([getattr(self, name)]) for name in ("sharpness", "checked_class", "screens")}
        for name, expert in self.experts.items():
            arrays |= {f"weights/{name}": np.array([self.weights[name]])} | under(f"experts/{name}", expert.arrays())
        return arrays
