"""How far the leading class is ahead, and what scorers make of that."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

AnyFloats = NDArray[np.floating]

SURE_MARGIN = 0.4
_MARGIN_FLOOR = 0.03
"""Added to every margin: among events that are all nearly on the boundary, the widest is the best."""
MOST_INFLUENCE = 2.0


def top_two_margin(scores: Tensor) -> Tensor:
    """(n,) The lead of the best class over the next. It is 1 with fewer than two, so that widths alone decide."""
    if scores.shape[1] < 2:
        return scores.new_ones(len(scores))
    if scores.shape[1] == 2:
        return (scores[:, 0] - scores[:, 1]).abs_()
    return lead_of(scores.argmax(dim=1), scores)


def lead_of(classes: Tensor, scores: Tensor) -> Tensor:
    """(n,) Each row's score for its class, less the best of the others."""
    own = classes[:, None]
    return scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).amax(dim=1)


def spot_checks(scores: Tensor, classes: Sequence[int], count: int, surest: bool) -> list[int]:
    """Up to `count` rows that the model surely puts in these classes, which take turns.

    Typical ones also teach something. The `surest` are seldom wrong by chance, and so settle a dispute sooner.
    """
    if not classes or not len(scores):
        return []
    margins, predicted, by_class = top_two_margin(scores), scores.argmax(dim=1), []
    keys = -margins if surest else (margins - 1).abs()
    for checked in classes:
        rows = ((predicted == checked) & (margins >= SURE_MARGIN)).nonzero()[:, 0]
        by_class.append(rows[keys[rows].argsort(stable=True)[:count]].tolist())
    return [row for turn in zip_longest(*by_class) for row in turn if row is not None][:count]


def weighed_margin(margins: Tensor, influences: Tensor | float) -> Tensor:
    return (margins + _MARGIN_FLOOR) / influences


def least_ratio(margins: Tensor) -> Tensor:
    """The ratio at the greatest width and influence."""
    return weighed_margin(margins, MOST_INFLUENCE)


def class_margins(scores: AnyFloats) -> AnyFloats:
    """(n, classes) Each class's lead over the best other one. It is 0 with one class."""
    if scores.shape[1] < 2:
        return np.zeros_like(scores)
    second, best = np.hsplit(np.partition(scores, -2, axis=1)[:, -2:], 2)
    margins: AnyFloats = scores - np.where(scores < best, best, second)
    return margins
