"""Views of the inputs that need no labels. Each leaves the sample centred, with a mean squared length of 1."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from labelsieve.learners.interface import Columns
from labelsieve.learners.networks.seeded import normal
from labelsieve.learners.transforms.steps import Chain, Diffuse, Project, Rescale, Squash, Stretch, nearest, run

_MOST_DIMENSIONS = 128
"""Full matrices and graphs are learned in at most this many principal components."""
_STRETCHED_DIRECTIONS = 32
_LIGHT_KURTOSIS, _HEAVY_KURTOSIS = 4.0, 12.0
_MOST_ANCHORS, _FEW_LABELS = (2000, 1000), 600
"""With few labels and with more. A finer graph is slower to serve, and pays only while labels are few."""
_GRAPH_COORDINATES = 64
_DIFFUSION_STEPS = 20


def standard_view(columns: Columns, sample: Tensor) -> Chain:
    """The columns as they were encoded."""
    return _normalised((), _block_weights(columns), sample)


def softened_view(columns: Columns, sample: Tensor) -> Chain:
    """Every number keeps its own scale, and is mildly squashed."""
    number = torch.tensor(columns.kind == "number").float()
    squash = Squash(torch.zeros_like(number), torch.ones_like(number), 1.5 * number, 1 - 0.7 * number)
    return _normalised((squash,), _block_weights(columns), sample)


def natural_view(columns: Columns, sample: Tensor) -> Chain:
    """Numbers are squashed as far as their tails are heavy."""
    weights, number = _block_weights(columns), torch.tensor(columns.kind == "number")
    if len(sample) < 2 or not number.any():
        return _normalised((), weights, sample)
    # A missing number is encoded as 0. Counted in, a field that is new or often absent would look heavy-tailed.
    squares = (sample - sample.mean(dim=0)).square() * (present := sample != 0)
    kurtosis = present.sum(dim=0) * squares.square().sum(dim=0) / squares.sum(dim=0).square().clamp(min=1e-12)
    heaviness = ((kurtosis / _LIGHT_KURTOSIS).log() / math.log(_HEAVY_KURTOSIS / _LIGHT_KURTOSIS)).clamp(0, 1)
    heaviness *= number
    return _normalised((_squash(sample, heaviness),) if heaviness.any() else (), weights, sample)


def principal_view(columns: Columns, sample: Tensor) -> Chain:
    """Where columns are many, the few directions in which the sample varies most count for more."""
    view = natural_view(columns, sample)
    if min(sample.shape) <= _STRETCHED_DIRECTIONS:
        return view
    rows = run(view, sample)
    basis = leading_subspace(rows, _STRETCHED_DIRECTIONS)
    variances, rotation = torch.linalg.eigh((rows @ basis).T.cov())
    usual = variances[0].clamp(min=0.02 * float(variances[-1]) + 1e-9)
    stretch = Stretch(basis @ rotation, (variances / usual).clamp(min=1.0).sqrt() - 1)
    return _normalised((*view, stretch), torch.ones(sample.shape[1], dtype=torch.float32), sample)


def reduction(sample: Tensor) -> Chain:
    """Keeps the leading principal components of a centred sample that has many columns."""
    return (Project(leading_subspace(sample, _MOST_DIMENSIONS)),) if sample.shape[1] > _MOST_DIMENSIONS else ()


def graph_step(sample: Tensor, labels: int) -> Chain:
    """Coordinates under which events are close if short walks over the sample's neighbour graph join them."""
    anchors = sample[:: math.ceil(len(sample) / _MOST_ANCHORS[labels > _FEW_LABELS])].contiguous()
    rows, weights = nearest(anchors, anchors)
    found, strengths = rows.flatten().numpy(force=True), weights.flatten().numpy(force=True)
    own = np.arange(len(anchors)).repeat(rows.shape[1])
    edges = scipy.sparse.csr_array((strengths * (found != own), (own, found)), shape=(len(anchors),) * 2)
    edges = edges + edges.T
    scale = scipy.sparse.diags_array(edges.sum(axis=1).clip(min=1e-9) ** -0.5)
    walk = scale @ edges @ scale
    # Diffusing a few random signals preserves diffusion distances without an eigendecomposition.
    signals = normal(torch.Generator().manual_seed(0), len(anchors), _GRAPH_COORDINATES).numpy(force=True)
    for _ in range(_DIFFUSION_STEPS):
        signals = (signals + walk @ signals) / 2
    coordinates = torch.nn.functional.normalize(torch.tensor(signals, dtype=torch.float32), dim=1)
    coordinates -= coordinates.mean(dim=0)
    return (Diffuse(anchors, coordinates / typical_length(coordinates)),)


def typical_length(rows: Tensor) -> float:
    """The root mean squared length, or 1 where there is none to speak of."""
    length = float(torch.linalg.vector_norm(rows)) / math.sqrt(max(len(rows), 1))
    return length if length > 1e-4 else 1.0


def leading_subspace(sample: Tensor, dimensions: int) -> Tensor:
    """An orthonormal basis, found by a few rounds of power iteration."""
    basis = normal(torch.Generator().manual_seed(0), sample.shape[1], dimensions)
    for _ in range(3):
        basis = torch.linalg.qr(sample.T @ (sample @ basis)).Q
    return basis.contiguous()


def _block_weights(columns: Columns) -> Tensor:
    """A text or a vector counts for as much as all the plain fields together."""
    block = np.isin(columns.kind, ("text", "vector"))
    plain_fields = max(len(np.unique(columns.field[~block])), 1)
    return torch.tensor(np.where(block, math.sqrt(plain_fields), 1.0), dtype=torch.float32)


def _squash(sample: Tensor, heaviness: Tensor) -> Squash:
    heavy = heaviness > 0
    median, spread = torch.zeros_like(heaviness), torch.ones_like(heaviness)
    median[heavy] = sample[:, heavy].median(dim=0).values
    deviation = (sample[:, heavy] - median[heavy]).abs()
    differs = deviation > 1e-6
    # In a column that is mostly one value, what matters most is whether an event has that value.
    usual = deviation.where(differs, torch.nan).nanmedian(dim=0).values.nan_to_num(1.0)
    spread[heavy] = usual * differs.float().mean(dim=0).clamp(min=0.15)
    return Squash(median, spread, 2.0 * heaviness, 1 - heaviness)


def _normalised(chain: Chain, weights: Tensor, sample: Tensor) -> Chain:
    weighted = run(chain, sample) * weights
    centre = weighted.sum(dim=0) / max(len(sample), 1)
    length = typical_length(weighted - centre)
    return (*chain, Rescale(weights / length, -centre / length))
