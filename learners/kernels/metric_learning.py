"""Learns from labels which directions of the inputs matter. Inputs are float32 rows of a view."""

import torch
from torch import Tensor

from labelsieve.learners.kernels.ntk import chords, on_sphere, quick_ntk, quick_ntk_slope

_COLUMN_PRIOR, _FIELD_PRIOR = 0.4, 0.45
"""Standard deviations of the logarithm of a column's scale: its own part, and the part shared by its field."""
_STEPS, _STEP_SIZE = 8, 0.15
_GRADIENT_POWER = 0.4


def evidence_gradient(x: Tensor, y: Tensor, ridge: float) -> Tensor:
    """(n, d) The gradient by `x` of minus the log marginal likelihood, with the kernel's amplitude at its best."""
    points = on_sphere(x)
    chord = chords(points, points).fill_diagonal_(0.0)
    inverse = torch.cholesky_inverse(_factor(chord, ridge))
    coefficients = inverse @ y
    amplitude = float((coefficients * y).sum()) / y.numel()
    by_kernel = torch.addmm(inverse, coefficients, coefficients.T, beta=y.shape[1], alpha=-1 / amplitude)
    return _through_sphere(by_kernel.mul_(quick_ntk_slope(chord)) @ points, points)


def fit_log_scales(x: Tensor, y: Tensor, ridge: float, fields: Tensor, start: Tensor) -> Tensor:
    """Improve the parameters of `column_scales` by a few Adam steps on the marginal likelihood and their prior."""
    parameters, mean, square = start.clone(), torch.zeros_like(start), torch.zeros_like(start)
    # Centred one-hot columns repeat each other, and taking them as independent would overrule the prior.
    classes = y.shape[1]
    evidence_weight = (classes - 1) ** 0.5 / classes
    for step in range(1, _STEPS + 1):
        scaled = x * column_scales(parameters, fields)
        by_column = (evidence_gradient(scaled, y, ridge) * scaled).sum(dim=0) * evidence_weight
        by_field = torch.zeros_like(by_column).index_add_(0, fields, by_column)
        gradient = torch.stack([_COLUMN_PRIOR * by_column, _FIELD_PRIOR * by_field]) + parameters
        mean.lerp_(gradient, 0.3)
        square.lerp_(gradient.square(), 0.1)
        parameters -= _STEP_SIZE * mean / (1 - 0.7**step) / ((square / (1 - 0.9**step)).sqrt() + 0.3)
    return parameters


def column_scales(parameters: Tensor, fields: Tensor) -> Tensor:
    """`parameters` is (2, d), standard normal under the prior: a row by column, and a row by field index."""
    return torch.exp(_COLUMN_PRIOR * parameters[0] + _FIELD_PRIOR * parameters[1, fields])


def gradient_metric(x: Tensor, y: Tensor, ridge: float) -> Tensor:
    """(d, d) Stretches the directions in which the fitted scores change: the average gradient outer product."""
    points = on_sphere(x)
    chord = chords(points, points).fill_diagonal_(0.0)
    coefficients = torch.cholesky_solve(y, _factor(chord, ridge))
    slope = quick_ntk_slope(chord)
    outer = x.new_zeros(x.shape[1], x.shape[1])
    for column in coefficients.T:
        gradients = _through_sphere(slope @ (column[:, None] * points), points)
        outer.addmm_(gradients.T, gradients)
    return _power(outer, floor=0.05, exponent=_GRADIENT_POWER)


def within_class_metric(x: Tensor, classes: Tensor) -> Tensor:
    """(d, d) Shrinks the directions in which events of one class differ."""
    members = torch.nn.functional.one_hot(torch.unique(classes, return_inverse=True)[1]).float()
    residuals = x - members @ (members.T @ x / members.sum(dim=0)[:, None])
    freedom = max(len(x) - members.shape[1], 1)
    return _power(residuals.T @ residuals, floor=0.3 + x.shape[1] / freedom, exponent=-0.5)


def _factor(chord: Tensor, ridge: float) -> Tensor:
    gram = quick_ntk(chord)
    while True:
        # The polynomial is only nearly positive definite, so a further ridge may be needed.
        gram.diagonal().add_(ridge)
        factor: Tensor
        factor, failed = torch.linalg.cholesky_ex(gram)
        if not failed or ridge > len(gram):
            return factor
        ridge *= 4


def _through_sphere(by_point: Tensor, points: Tensor) -> Tensor:
    """Carry gradients back through `on_sphere`."""
    along = (by_point * points).sum(dim=1, keepdim=True)
    return (by_point - along * points)[:, :-1] * points[:, -1:]


def _power(scatter: Tensor, floor: float, exponent: float) -> Tensor:
    """A power of the matrix, with its eigenvalues scaled to a mean of 1 and then raised by `floor`."""
    values, vectors = torch.linalg.eigh(scatter.double())
    values = values.clamp(min=0.0) / values.mean().clamp(min=1e-12) + floor
    matrix: Tensor = (vectors * values**exponent) @ vectors.T
    return matrix.float()
