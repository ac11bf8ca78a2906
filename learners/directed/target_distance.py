"""How unlike the targets an event is. Scorers use it to pass on the candidates that a transductive rule needs."""

import torch
from torch import Tensor

from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.transforms.steps import Chain, KernelSum, Rescale, run

_MOST_EACH = 250
_RIDGE = 1.0
_TYPICAL = 0.3
"""An event is not remote if it looks as much like a target as this share of the targets do."""


def fit_remoteness(view: Chain, sample: Tensor, targets: Tensor) -> Chain:
    """A ridge classifier of targets against the stream. It gives 0 at a plain target and 1 at a usual other event."""
    others, targets = (rows[:: len(rows) // _MOST_EACH + 1] for rows in (sample, targets))
    points = on_sphere(run(view, torch.cat([others, targets]).double()))
    is_target = (torch.arange(len(points)) >= len(others)).double()[:, None]
    posterior = Posterior.fit(ReluNtk(), _RIDGE, points, is_target)
    left_out = posterior.left_out(len(points))[:, 0]
    near = left_out[len(others) :].quantile(_TYPICAL)
    # If the targets are like the rest of the stream, the floor keeps noise from making any event remote.
    span = (near - left_out.quantile(_TYPICAL)).clamp(min=0.25 * is_target.mean())
    scale, shift = (-1 / span).float()[None], (near / span).float()[None]
    return (*view, KernelSum(points.float(), posterior.coefficients.float().contiguous()), Rescale(scale, shift))
