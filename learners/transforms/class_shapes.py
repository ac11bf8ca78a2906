"""Labels show where the classes meet. The unlabelled events that the model puts in each class show their shapes."""

import math

import torch
from torch import Tensor

from labelsieve.learners.transforms.steps import Chain, Gaussians
from labelsieve.learners.transforms.views import leading_subspace, typical_length

_MOST_VALUES = 60_000
"""In all covariances together. Many classes or columns are fitted in fewer principal components."""
_POOLED_EVENTS_PER_COLUMN, _FLOOR = 0.3, 0.02
_TEMPERATURE = 5.0
"""Classes are not Gaussian, so the odds that follow from that are far too high."""


def class_shapes(x: Tensor, memberships: Tensor) -> Chain:
    """Fit a Gaussian to each class. `memberships` is (n, classes): how much each row counts for each."""
    classes = memberships.shape[1]
    width = min(max(int(math.sqrt(_MOST_VALUES / classes)), 2), x.shape[1])
    basis = leading_subspace(x, width) if width < x.shape[1] else torch.eye(width, dtype=torch.float32)
    rows, weights = (x @ basis).double(), memberships.double()
    sizes = weights.sum(dim=0) + 1e-3
    means = weights.T @ rows / sizes[:, None]
    scatters = torch.stack(
        [((rows - mean).T * each) @ (rows - mean) for mean, each in zip(means, weights.T, strict=True)]
    )
    pooled, borrowed = scatters.sum(dim=0) / sizes.sum(), _POOLED_EVENTS_PER_COLUMN * width
    covariances = (scatters + borrowed * pooled) / (sizes + borrowed)[:, None, None]
    covariances.diagonal(dim1=1, dim2=2).add_(_FLOOR * pooled.trace() / width + 1e-6)
    factors = torch.linalg.cholesky(covariances)
    whiteners = torch.linalg.inv(factors) / math.sqrt(2 * _TEMPERATURE)
    offsets = (sizes.log() - factors.diagonal(dim1=1, dim2=2).log().sum(dim=1)) / _TEMPERATURE
    shifts, stacked = -(whiteners @ means[:, :, None]).flatten(), whiteners.flatten(0, 1).T
    step = Gaussians(basis, stacked.float().contiguous(), shifts.float(), offsets.float(), x.new_ones(1))
    return (step._replace(gain=step.gain / max(typical_length(step.memberships(x)), 0.1)),)
