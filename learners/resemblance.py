"""Evidence for a rare class from the unlabelled sample.

The pool learns from labels alone, so far from them its scores are noise, and balanced thresholds lie in that noise. An
event that is closer to a rare class's few labels than to the stream's usual events probably belongs to it.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernel import on_sphere
from labelsieve.learners.memory import Labels
from labelsieve.learners.naming import under, within
from labelsieve.learners.steps import Chain, Rescale, chain_arrays, load_chain, run

_CONCENTRATION = 20.0
_RARE = 0.25
"""A class is rare if it is predicted less than this share as often as it would be if all were equally common."""
_MOST_RARE_LABELS = 300
_GAIN, _FADING_LABELS = 1.3, 40
_LEAST_SAMPLE = 40
_TINY = 1e-30


class Resemblance(NamedTuple):
    """For each rare class, the log ratio of two kernel density estimates: of its labels, and of the sample."""

    view: Chain
    points: Tensor
    groups: Tensor
    """(points, classes + 1) Which density each point belongs to. The sample's is last."""
    to_scores: Rescale

    @classmethod
    def fit(cls, view: Chain, sample: Tensor, scores: Tensor, labels: Labels) -> tuple[Self, Tensor] | None:
        """With what it adds to `scores`, which are the pool's for the sample. None if no class is rare."""
        count = scores.shape[1]
        if len(sample) < _LEAST_SAMPLE or count < 2:
            return None
        rare = scores.argmax(dim=1).bincount(minlength=count) < _RARE * len(sample) / count
        held = labels.classes.bincount(minlength=count)
        labels = labels.take(rare[labels.classes]).take(slice(-_MOST_RARE_LABELS, None))
        if not labels.size:
            return None
        points = on_sphere(run(view, torch.cat([sample, labels.x])))
        groups = torch.eye(count + 1)[torch.cat([torch.full((len(sample),), count), labels.classes])]
        ratios = _log_ratios(_closeness(points[: len(sample)], points).fill_diagonal_(0.0), groups)
        # It gets about as much say as the pool at first, and less as the class's labels grow.
        say = _GAIN * groups[:, :-1].amax(dim=0) / (1 + held / _FADING_LABELS)
        scale = say * scores.std(dim=0) / ratios.std(dim=0).clamp(min=0.1)
        to_scores = Rescale(scale, -scale * ratios.mean(dim=0))
        return cls(view, points, groups, to_scores), to_scores(ratios)

    def __call__(self, x: Tensor) -> Tensor:
        """(n, classes) To add to the pool's scores."""
        return self.to_scores(_log_ratios(_closeness(on_sphere(run(self.view, x)), self.points), self.groups))

    def arrays(self) -> Arrays:
        own: Arrays = {"points": self.points.numpy(force=True), "groups": self.groups.numpy(force=True)}
        return own | under("steps", chain_arrays((*self.view, self.to_scores)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises ValueError unless the arrays are whole and finite."""
        if not {"points", "groups"} <= arrays.keys():
            raise ValueError("the model's densities are incomplete")
        *view, last = load_chain(within("steps", arrays))
        points, groups = (torch.tensor(arrays[name].astype(np.float32)) for name in ("points", "groups"))
        if not (isinstance(last, Rescale) and points.isfinite().all() and groups.isfinite().all()):
            raise ValueError("the model's densities are not sound")
        return cls(tuple(view), points, groups, last)


def _closeness(a: Tensor, b: Tensor) -> Tensor:
    return (a @ b.T).sub_(1.0).mul_(_CONCENTRATION).exp_()


def _log_ratios(closeness: Tensor, groups: Tensor) -> Tensor:
    logs = (closeness @ groups).add_(_TINY).log_()
    return logs[:, :-1] - logs[:, -1:]
