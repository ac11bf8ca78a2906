"""A small model distilled from a blend. It answers for the events far from every boundary, at a tenth of the cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.margins import lead_of, top_two_margin
from labelsieve.learners.members.base import ChainFunction
from labelsieve.learners.transforms.steps import Chain, chain_arrays, in_blocks, load_chain, run

_SPREAD_LANDMARKS = 160
_REFITS, _WORST_PER_REFIT, _WORST_WEIGHT = 2, 16, 4.0
"""The events on which a fit was most surely wrong become landmarks of the next, and weigh more."""
_RIDGE = 1e-3
_SMOOTHING = 0.02
_LEAST_LEAD = 0.05
"""A teacher's lead under this makes an event a likely candidate, which must not be left to the student."""
_DEVIATIONS, _LEAST_SURE_MARGIN = 3.5, 0.1
_FAMILIAR_SHARE = 0.995
_MOST_COST_SHARE = 0.75

Teacher = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Student:
    """Linear in a view of the event and in its distances to some landmarks."""

    view: Chain
    landmarks: Tensor
    coefficients: Tensor
    """(classes, landmarks + their columns)"""
    sure_margin: float
    reach: float
    """An event further than this from every landmark is unlike those that it was taught on."""

    @classmethod
    def distil(cls, teacher: Teacher, teacher_cost: int, view: Chain, sample: Tensor, labelled: Tensor) -> Self | None:
        """Least squares on the teacher's scores. None if too many of the sample's events would need both models.

        Wherever it is sure, it agrees on all these events, so a rare class or a new label cannot be smoothed away.
        """
        x, sampled = torch.cat([sample, labelled]), slice(len(sample))
        taught, points = teacher(x).double(), on_sphere(run(view, x))
        landmarks, weights = (
            points[:: math.ceil(len(x) / _SPREAD_LANDMARKS)],
            torch.ones(len(x), 1, dtype=torch.float32),
        )

        def pays(margins: Tensor, sure_margin: float) -> bool:
            passed_on = 1 - float((margins[sampled] > sure_margin).float().mean())
            return (ChainFunction(view).cost + len(landmarks)) / teacher_cost + passed_on <= _MOST_COST_SHARE

        for refits_left in range(_REFITS, -1, -1):
            distances = _distances(points, landmarks)
            features = torch.cat([distances, points], dim=1).double()
            weighted = (features * weights).T
            gram = weighted @ features + _RIDGE * torch.eye(len(weighted), dtype=torch.float32)
            coefficients = torch.linalg.solve(gram, weighted @ taught)
            scores = features @ coefficients
            margins, leads = top_two_margin(scores), lead_of(scores.argmax(dim=1), taught)
            misleading = margins * (leads < _LEAST_LEAD)
            noise = max(_DEVIATIONS * float((margins - leads)[sampled].square().mean().sqrt()), _LEAST_SURE_MARGIN)
            # Refits mend the worst events, and hardly the noise.
            if not pays(margins, noise):
                return None
            if refits_left:
                worst = misleading.topk(_WORST_PER_REFIT).indices
                landmarks = torch.cat([landmarks, points[worst]])
                weights[worst] *= _WORST_WEIGHT
        sure_margin = max(1.05 * float(misleading.max()), noise)
        if not pays(margins, sure_margin):
            return None
        reach = float(distances[sampled].amin(dim=1).quantile(_FAMILIAR_SHARE))
        return cls(view, landmarks, coefficients.T.float().contiguous(), sure_margin, reach)

    def scores(self, x: Tensor, teacher: Teacher) -> Tensor:
        """Its own where it is sure, and the teacher's elsewhere."""
        parts = [self._judge(block) for block in in_blocks(on_sphere(run(self.view, x)), len(self.landmarks))]
        scores, nearest = map(torch.cat, zip(*parts, strict=True))
        unsure = ((top_two_margin(scores) <= self.sure_margin) | (nearest > self.reach)).nonzero()[:, 0]
        return scores.index_copy_(0, unsure, teacher(x.index_select(0, unsure))) if len(unsure) else scores

    def _judge(self, points: Tensor) -> tuple[Tensor, Tensor]:
        distances, count = _distances(points, self.landmarks), len(self.landmarks)
        scores = (self.coefficients[:, :count] @ distances.T).addmm_(self.coefficients[:, count:], points.T)
        return scores.T, distances.amin(dim=1)

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self.view)) | {
            "landmarks": self.landmarks.numpy(force=True),
            "coefficients": self.coefficients.numpy(force=True),
            "limits": np.array([self.sure_margin, self.reach]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        landmarks, coefficients = torch.tensor(arrays["landmarks"]), torch.tensor(arrays["coefficients"])
        return cls(load_chain(within("view", arrays)), landmarks, coefficients, *arrays["limits"].tolist())


def _distances(points: Tensor, landmarks: Tensor) -> Tensor:
    """Between unit rows, rounded off near 0."""
    return torch.addmm(points.new_full((), 1 + _SMOOTHING), points, landmarks.T, alpha=-1).sqrt_()
