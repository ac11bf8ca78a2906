"""When more labels no longer help: the combined rule of Yu, Shi and Yu (2023)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WINDOW = 3
_RISK_TOLERANCE = 0.01
_CHANGE_TOLERANCE = 0.02


class Checkpoint(NamedTuple):
    risk: float
    variance: float
    changed: float
    """The share of unlabelled events whose prediction differs from that at the checkpoint before."""


def moving_risk(checkpoints: Sequence[Checkpoint]) -> float:
    """The mean of the last risk estimates, weighted by inverse variance."""
    recent = checkpoints[-WINDOW:]
    return float(np.average([each.risk for each in recent], weights=[1 / (each.variance + 1e-9) for each in recent]))


def has_settled(checkpoints: Sequence[Checkpoint]) -> bool:
    """True when the moving risk estimate has stopped changing and so have the predictions."""
    if len(checkpoints) <= WINDOW:
        return False
    steady = abs(moving_risk(checkpoints) - moving_risk(checkpoints[:-1])) < _RISK_TOLERANCE
    return steady and all(each.changed < _CHANGE_TOLERANCE for each in checkpoints[-WINDOW:])
