"""Pulls in numeric labels that lie far from what all the others predict."""

import torch
from torch import Tensor

from labelsieve.learners.kernels.posterior import Posterior

FURTHEST = 5.0
"""In standard deviations of the prediction."""
_LEAST_LABELS, _LABELS_PER_SUSPECT = 6, 100


def tamed(posterior: Posterior, y: Tensor) -> Tensor:
    """`y` at the posterior's points, with the few least credible moved to within `FURTHEST` of the rest.

    Suspects are set aside one by one before the noise is measured, so that one cannot hide another. A label that later
    neighbours bear out is no longer far from the rest, and gets its value back.
    """
    count = len(y)
    if count < _LEAST_LABELS:
        return y
    centre = y.median(dim=0).values
    precision, trusted, suspects = torch.cholesky_inverse(posterior.factor), y - centre, []
    for _ in range(1 + count // _LABELS_PER_SUSPECT):
        surprises = _squared_surprises(precision, trusted)
        row = int((surprises / surprises.mean(dim=0)).nan_to_num_().amax(dim=1).argmax())
        if row in suspects:
            break
        suspects.append(row)
        column = precision[row] / precision[row, row].sqrt()
        precision.addr_(column, column, alpha=-1)
        precision[row] = precision[:, row] = trusted[row] = 0.0
    amplitude = _squared_surprises(precision, trusted).sum(dim=0) / (count - len(suspects))
    similarity = posterior.kernel(posterior.points[suspects], posterior.points)
    weights = similarity @ precision
    prior = posterior.kernel.diagonal(posterior.points[suspects]) + posterior.ridge
    variances = (prior - (weights * similarity).sum(dim=1)).clamp(min=posterior.ridge)
    expected, reach = centre + weights @ trusted, FURTHEST * torch.outer(variances, amplitude).sqrt()
    result = y.clone()
    result[suspects] = y[suspects].clamp(expected - reach, expected + reach)
    return result


def _squared_surprises(precision: Tensor, y: Tensor) -> Tensor:
    """Each leave-one-out error, squared, over its variance. It is 0 for a row that has been set aside."""
    return (precision @ y).square() / precision.diagonal().clamp(min=1e-12)[:, None]
