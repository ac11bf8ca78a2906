"""Learns the distance of `Multiquadric` by the marginal likelihood."""

import math
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from labelsieve.learners.interface import Floats
from labelsieve.learners.kernels.multiquadric import Metric, Multiquadric
from labelsieve.learners.kernels.posterior import Posterior

_USUAL_SCALE, _OVERALL_PRIOR, _GROUP_PRIOR = 0.6, 1.0, 0.7
_USUAL_RIDGE, _RIDGE_PRIOR, _LEAST_RIDGE = 0.1, 2.0, 1e-5
_USUAL_TIME_SCALES, _TIME_PRIOR = (0.03, 0.5), 1.5
"""A prior is the standard deviation of a logarithm around its usual value."""
_ROTATION_PRIOR = 0.7
_MOST_DEVIATIONS = 6.0


class MetricFamily(NamedTuple):
    """Metrics as a function of parameters that are standard normal under the prior."""

    groups: Tensor
    """(d,) Columns with the same index, counted from 0, share a scale."""
    rotates: bool

    @property
    def sizes(self) -> list[int]:
        return [1, int(self.groups.max()) + 1, len(self.groups) ** 2 * self.rotates, 2, 1]

    def metric(self, parameters: Tensor) -> tuple[Metric, Tensor]:
        """With its ridge."""
        overall, by_group, mixing, time, ridge = parameters.split_with_sizes(self.sizes)
        width = len(self.groups) * self.rotates
        metric = Metric(
            _USUAL_SCALE * torch.exp(_OVERALL_PRIOR * overall + _GROUP_PRIOR * by_group[self.groups]),
            torch.eye(width, dtype=torch.float32)
            + mixing.view(width, width) * (_ROTATION_PRIOR / math.sqrt(len(self.groups))),
            time.new_tensor(_USUAL_TIME_SCALES) * torch.exp(_TIME_PRIOR * time),
        )
        return metric, _USUAL_RIDGE * torch.exp(_RIDGE_PRIOR * ridge[0]) + _LEAST_RIDGE

    def cost(self, parameters: Floats, x: Tensor, times: Tensor, y: Tensor) -> tuple[float, Floats]:
        """Minus the log posterior of the parameters, up to a constant, and its gradient."""
        with torch.enable_grad():
            leaf = torch.tensor(parameters, requires_grad=True)
            metric, ridge = self.metric(leaf)
            points = metric(x, times)
        value, by_points, by_ridge = _evidence(points.detach(), ridge.item(), y)
        (gradient,) = torch.autograd.grad([points, ridge], leaf, [by_points, by_ridge])
        return value + float(parameters @ parameters) / 2, gradient.numpy(force=True) + parameters

    def improved(self, parameters: Floats, x: Tensor, times: Tensor, y: Tensor, steps: int) -> Floats:
        bounds = [(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)] * len(parameters)
        limits = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5}
        found = scipy.optimize.minimize(
            self.cost, parameters, (x, times, y), "L-BFGS-B", True, bounds=bounds, options=limits
        )
        return np.asarray(found.x)


def _evidence(points: Tensor, ridge: float, y: Tensor) -> tuple[float, Tensor, Tensor]:
    """Minus the log marginal likelihood at each output's best amplitude, and its gradients by points and ridge."""
    posterior, (count, outputs) = Posterior.fit(Multiquadric(), ridge, points, y), y.shape
    amplitudes = (posterior.coefficients * y).mean(dim=0) + 1e-12
    value = count / 2 * amplitudes.log().sum() + outputs * posterior.factor.diagonal().log().sum()
    coefficients = posterior.coefficients / amplitudes.sqrt()
    by_kernel = torch.cholesky_inverse(posterior.factor).addmm_(coefficients, coefficients.T, beta=outputs, alpha=-1)
    by_ridge = by_kernel.trace() / 2
    pulls = posterior.kernel(points, points).pow_(3).mul_(by_kernel)
    # Outputs seldom vary independently, and counting them so would overrule the prior.
    weight = outputs**-0.5
    return weight * float(value), weight * (pulls @ points - pulls.sum(dim=1, keepdim=True) * points), weight * by_ridge
