"""Which members scorers can afford to run for every event."""

from collections.abc import Collection, Mapping

import numpy as np

_LEAST_WEIGHT = 0.04
_WEIGHT_AT_ANY_COST = 0.4
"""For trees, which cost as much as all the others, and which no other member can stand in for."""
_COST, _COST_PER_COLUMN = 3200, 15
"""In kernel evaluations. Wide events take longer to decode, so they can afford more."""
_FACTOR_BY_LABELS = (400, 1000, 2000), (4, 1, 3)
"""With few labels, blending many members gains most. With many, a single kernel would use up the whole cost."""


def affordable(
    weights: Mapping[str, float], costs: Mapping[str, int], trees: Collection[str], columns: int, labels: int
) -> dict[str, float]:
    """The leading members, with weights that sum to 1. `weights` are relative to the leader's, which comes first."""
    served, left = dict[str, float](), (_COST + _COST_PER_COLUMN * columns) * np.interp(labels, *_FACTOR_BY_LABELS)
    for name, weight in weights.items():
        if name in trees and weight >= _WEIGHT_AT_ANY_COST:
            served[name] = weight
        elif not served or (weight >= _LEAST_WEIGHT and costs[name] <= left):
            served[name], left = weight, left - costs[name]
    return {name: weight / sum(served.values()) for name, weight in served.items()}
