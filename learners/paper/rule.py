"""The binary query rule of Wang, Awasthi, Dann, Sekhari and Gentile (NeurIPS 2021).

Predicting a class is an action whose reward is 1 if the class is right. A learner estimates each action's reward,
takes the action with the larger upper confidence bound U, and asks for the label if |U - 1/2| <= B.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import Array, library_of, like
from labelsieve.learners.interface import Floats, Ints, Labelled
from labelsieve.learners.kernels.ntk import ReluNtk
from labelsieve.learners.options import PaperOptions

RIDGE = 1.0
FROZEN_KERNEL = ReluNtk(hidden_layers=1, scale=2.0)
"""The kernel of the mirrored network's gradients at its initial weights, in the limit of infinite width."""
KEPT_WHEN_FULL = 0.75
"""Forgetting needs a refit, so it is done in bulk."""


class Verdicts(NamedTuple):
    """What learners make of events. The arrays have one shape, with the events on the last axis."""

    actions: Ints
    upper_bounds: Floats
    """U of the action taken."""
    thresholds: Floats
    """B. While the confidence bound holds, the action's true reward lies between U - B and U."""
    widths: Floats
    leads: Floats
    """The estimated reward of the action taken, less that of the other."""

    @property
    def asks(self) -> NDArray[np.bool_]:
        return np.abs(self.upper_bounds - 0.5) <= self.thresholds


def classes_after(known: int, labelled: Labelled) -> int:
    """How many classes there are with these labels. Raises ValueError for a third."""
    count = max(known, int(labelled.y.max()) + 1)
    if count > 2:
        raise ValueError("the paper's strategies tell two classes apart, and a third has come")
    return count


def action_points(rows: Array, actions: Ints | int) -> Array:
    """(x, 0) for action 0 and (0, x) for action 1."""
    second = like(rows, actions).reshape(-1, 1)
    return library_of(rows).concatenate([rows * (1 - second), rows * second], axis=1)


def decide(means: Floats, widths: Floats, gamma: Floats | float, slack: float) -> Verdicts:
    """`means` and `widths` have the two actions on their first axis. `slack` allows for a network's nonlinearity."""
    bounds = means + gamma * widths + slack
    second = bounds[1] > bounds[0]
    width = np.where(second, widths[1], widths[0])
    leads = np.where(second, 1, -1) * (means[1] - means[0])
    return Verdicts(second.astype(np.int64), bounds.max(axis=0), threshold(width, gamma, slack), width, leads)


def threshold(widths: Floats, gamma: Floats | float, slack: float) -> Floats:
    return 2 * (gamma * widths + slack)


def frozen_gamma(log_det: float, complexity: float, options: PaperOptions) -> float:
    return options.noise_scale * math.sqrt(log_det - 2 * math.log(options.delta)) + complexity


def trained_gamma(log_det: float, complexity: float, options: PaperOptions) -> float:
    return 3 * (options.noise_scale * math.sqrt(log_det - 3 * math.log(options.delta)) + complexity)
