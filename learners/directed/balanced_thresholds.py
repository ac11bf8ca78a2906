"""Balanced accuracy: where to ask so that every class gets its share of labels, and where to put the thresholds."""

import numpy as np

from labelsieve.learners.calibration import log_probabilities
from labelsieve.learners.interface import Floats
from labelsieve.learners.margins import AnyFloats, class_margins

_LEAST_SHARPNESS = 5.0
_UNSEEN_EVENTS = 2
"""Added to each class's count, since a small sample may hold none of a rare class."""
_MOST_MOVED = 0.1
_OWN_SIDE = 0.3


def distances_from(margins: AnyFloats, low: Floats | float = 0.0, high: Floats | float = 0.0) -> AnyFloats:
    """How far margins lie outside a band. A class's own side counts less, since its labels may be scarce."""
    distances: AnyFloats = np.maximum(low - margins, _OWN_SIDE * (margins - high)).clip(min=0)
    return distances


def balancing_offsets(sample_scores: AnyFloats, sharpness: float, shares: Floats) -> Floats:
    """(classes,) To add to scores, so that the largest sum is the class with the largest P(class | x) / P(class).

    P(class) is the mean probability over an unlabelled sample. Labels lie near the boundary, so small probabilities
    are not to be trusted far: an offset may at most double a class's share, or give it a tenth of all events.
    `shares` are those of the classes without thresholds.
    """
    sharpness = max(sharpness, _LEAST_SHARPNESS)
    scores = sample_scores.astype(np.float64)
    offsets: Floats = -np.log(np.exp(log_probabilities(scores, sharpness)).sum(axis=0) + _UNSEEN_EVENTS) / sharpness
    if not len(scores):
        return offsets
    for k in shares.argsort().tolist():
        most = shares[k] + max(shares[k], _MOST_MOVED)
        if most < 1:
            offsets[k] -= max(np.quantile(class_margins(scores + offsets)[:, k], 1 - most), 0.0)
    return offsets


def boundary_ranks(scores: AnyFloats, sample_scores: AnyFloats, label_counts: Floats) -> Floats:
    """(n,) The share of the sample that is closer to some class's boundary, for the class where that is least.

    Shares put all classes on one scale, however far from its boundary a rare class's best candidates are. A class
    with fewer labels than the others has its shares made smaller.
    """
    distances = distances_from(class_margins(scores))
    usual = np.sort(distances_from(class_margins(sample_scores)), axis=0)
    levels = np.linspace(0, 1, len(usual) + 1)
    shares = [np.interp(distances[:, k], np.pad(usual[:, k], (1, 0)), levels) for k in range(scores.shape[1])]
    plenty = np.sqrt((label_counts + 1) / (label_counts.min() + 1))
    ranks: Floats = (np.column_stack(shares) * plenty).min(axis=1)
    return ranks
