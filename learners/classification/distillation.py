"""Fits a student to a blend."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.classification.student import Student, Teacher, smooth_distances
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.margins import lead_of, top_two_margin
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import Chain, Diffuse, Gaussians, Layers, run
from labelsieve.learners.trees.ensemble import Trees

_SPREAD_LANDMARKS = 160
_REFITS, _WORST_PER_REFIT, _WORST_WEIGHT = 2, 16, 4.0
"""The events on which a fit was most surely wrong become landmarks of the next, and weigh more."""
_RIDGE = 1e-3
_LEAST_LEAD = 0.05
"""A teacher's lead under this makes an event a likely candidate, which must not be left to the student."""
_DEVIATIONS, _LEAST_SURE_MARGIN = 3.5, 0.1
_FAMILIAR_SHARE = 0.995
_MOST_COST_SHARE = 0.75


def with_student(blend: Blend, sample: Tensor, labelled: Tensor) -> Blend:
    """The blend with a student in the leading member's view, if one would save time."""
    leader = blend.functions[max(blend.weights, key=blend.weights.__getitem__)]
    # A student is exact only near the boundary that it knows.
    if blend.leans or not isinstance(leader, ChainFunction) or isinstance(leader.chain[0], Trees):
        return blend
    view = tuple(step for step in leader.chain[:-1] if not isinstance(step, Diffuse | Gaussians | Layers))
    cost = sum(function.cost for function in blend.functions.values())
    return replace(blend, student=_student(blend.served, cost, view, sample, labelled))


def _student(teacher: Teacher, teacher_cost: int, view: Chain, sample: Tensor, labelled: Tensor) -> Student | None:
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
        distances = smooth_distances(points, landmarks).T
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
    return Student(view, landmarks, coefficients.T.float().contiguous(), sure_margin, reach)
