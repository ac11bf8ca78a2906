"""A small model distilled from a blend. It answers for the events far from every boundary, at a tenth of the cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernel import chords, on_sphere, quick_ntk
from labelsieve.learners.member import ChainExpert
from labelsieve.learners.naming import under, within
from labelsieve.learners.query import top_two_margin
from labelsieve.learners.steps import Chain, KernelSum, load_chain, run

_LANDMARKS = 128
_RIDGE = 1e-3
_LEAST_LEAD = 0.05
"""A teacher's lead under this makes an event a likely candidate, which must not be left to the student."""
_LEAST_SURE_MARGIN = 0.2
_MOST_COST_SHARE = 0.75

Teacher = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Student:
    expert: ChainExpert
    sure_margin: float
    """Above this margin it agreed with its teacher on every event that it was shown."""

    @classmethod
    def distil(cls, teacher: Teacher, teacher_cost: int, view: Chain, sample: Tensor, labelled: Tensor) -> Self | None:
        """Least squares on the teacher's scores. None if too many of the sample's events would need both models.

        The labelled events count too, so that a rare class or a new label cannot be smoothed away.
        """
        x = torch.cat([sample, labelled])
        taught, points = teacher(x), on_sphere(run(view, x))
        landmarks = points[:: math.ceil(len(points) / _LANDMARKS)].contiguous()
        features = quick_ntk(chords(points, landmarks)).double()
        gram = features.T @ features + _RIDGE * torch.eye(len(landmarks))
        coefficients = torch.linalg.solve(gram, features.T @ taught.double())
        scores = features @ coefficients
        margins = top_two_margin(scores)
        misled = (scores.argmax(dim=1) != taught.argmax(dim=1)) | (top_two_margin(taught) < _LEAST_LEAD)
        sure_margin = max(1.05 * float((margins * misled).max()), _LEAST_SURE_MARGIN)
        expert = ChainExpert((*view, KernelSum(landmarks, coefficients.float().contiguous())))
        passed_on = float((margins[: len(sample)] <= sure_margin).float().mean())
        return cls(expert, sure_margin) if expert.cost / teacher_cost + passed_on <= _MOST_COST_SHARE else None

    def scores(self, x: Tensor, teacher: Teacher) -> Tensor:
        """Its own where it is sure, and the teacher's elsewhere."""
        scores = self.expert(x)
        unsure = (top_two_margin(scores) <= self.sure_margin).nonzero()[:, 0]
        return scores.index_copy_(0, unsure, teacher(x.index_select(0, unsure))) if len(unsure) else scores

    def arrays(self) -> Arrays:
        return {"sure_margin": np.array([self.sure_margin])} | under("chain", self.expert.arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises ValueError or KeyError unless the arrays are sound."""
        student = cls(ChainExpert(load_chain(within("chain", arrays))), float(arrays["sure_margin"].item()))
        if not student.expert.chain or not 0 < student.sure_margin < math.inf:
            raise ValueError("the distilled model is incomplete")
        return student
