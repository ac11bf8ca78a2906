"""Transductive selection (Hübotter et al., 2024): which candidates teach most about a set of targets.

With k the posterior covariance after all earlier picks, A the targets and s^2 the posterior's ridge:

    ITL(x) = 1/2 log((k(x, x) + s^2) / (k(x, x | A) + s^2))      the information about noisy values of A
    VTL(x) = mean over a of k(a, x)^2 / (k(x, x) + s^2)          the fall in the targets' variance
    CTL(x) = mean over a of k(a, x) / sqrt(k(a, a) k(x, x))      the correlation with the targets

No rule reads a label, so a whole batch is chosen before any answer.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.kernels.posterior import Posterior

Gain = Literal["itl", "vtl", "ctl"]
GAINS: tuple[Gain, ...] = get_args(Gain)

_TINY = 1e-12


class Picks(NamedTuple):
    rows: Ints
    """In the order of picking."""
    gains: Floats
    """Each pick's score, with the picks before it counted as observed."""


class Lookahead:
    """The posterior variances of fixed points as some of them are observed, without their square covariance matrix."""

    def __init__(self, posterior: Posterior, points: Tensor, most_observations: int) -> None:
        self._posterior = posterior
        self._points = points.double()
        self._known = len(posterior)
        self._explained = self._points.new_empty(self._known + most_observations, len(points))
        self._explained[: self._known] = posterior.project(points)
        prior = posterior.kernel.diagonal(self._points)
        self.variances = (prior - self._explained[: self._known].square().sum(dim=0)).clamp(min=0.0)

    def covariance(self, rows: slice, columns: slice = slice(None)) -> Array:
        explained = self._explained[: self._known]
        prior = self._posterior.kernel(self._points[rows], self._points[columns])
        return prior - explained[:, rows].T @ explained[:, columns]

    def observe(self, row: int) -> Array:
        """Returns the u for which the covariance falls by u u'."""
        fall = self.covariance(slice(row, row + 1))[0] / (self.variances[row] + self._posterior.ridge).sqrt()
        self._explained[self._known] = fall
        self._known += 1
        self.variances = (self.variances - fall.square()).clamp(min=0.0)
        return fall


class _Information:
    def __init__(self, posterior: Posterior, candidates: Tensor, targets: Tensor, limit: int) -> None:
        self._noise = posterior.ridge
        self._alone = Lookahead(posterior, candidates, limit)
        self._given_targets = Lookahead(posterior.expecting(targets), candidates, limit)

    def current(self) -> Array:
        return 0.5 * ((self._alone.variances + self._noise) / (self._given_targets.variances + self._noise)).log()

    def observe(self, row: int) -> None:
        self._alone.observe(row)
        self._given_targets.observe(row)


class _CrossCovariance:
    def __init__(self, posterior: Posterior, candidates: Tensor, targets: Tensor, limit: int) -> None:
        self._noise = posterior.ridge
        self._candidates, self._targets = slice(len(candidates)), slice(len(candidates), None)
        self._joint = Lookahead(posterior, torch.cat([candidates.double(), targets.double()]), limit)
        self._cross = self._joint.covariance(self._candidates, self._targets)

    def observe(self, row: int) -> None:
        fall = self._joint.observe(row)
        self._cross.addr_(fall[self._candidates], fall[self._targets], alpha=-1)


class _VarianceFall(_CrossCovariance):
    def current(self) -> Array:
        lengths: Tensor = torch.linalg.vector_norm(self._cross, dim=1)
        return lengths.square() / (self._joint.variances[self._candidates] + self._noise) / self._cross.shape[1]


class _Correlation(_CrossCovariance):
    def current(self) -> Array:
        inverse_widths = (self._joint.variances + _TINY).rsqrt()
        return self._cross @ inverse_widths[self._targets] * inverse_widths[self._candidates] / self._cross.shape[1]


_Gains = _Information | _VarianceFall | _Correlation
_TRACKERS: dict[Gain, type[_Gains]] = {"itl": _Information, "vtl": _VarianceFall, "ctl": _Correlation}


def gains_for_targets(posterior: Posterior, candidates: Tensor, targets: Tensor, rule: Gain) -> Array:
    """(candidates,) Each one's score as the next pick."""
    return _gains(posterior, candidates, targets, rule, limit=0).current()


def pick_for_targets(
    posterior: Posterior, candidates: Tensor, targets: Tensor, rule: Gain, limit: int, worth: Tensor | None = None
) -> Picks:
    """The `limit` best candidates, none twice. `worth`, if given, multiplies each candidate's score.

    Both tensors hold rows as the posterior's kernel takes them.
    """
    limit = min(limit, len(candidates))
    gains = _gains(posterior, candidates, targets, rule, limit)
    picks = Picks(np.empty(limit, np.int64), np.empty(limit))
    for count in range(limit):
        if count:
            gains.observe(picks.rows.item(count - 1))
        scores = (gains.current() if worth is None else gains.current() * worth).numpy(force=True)
        scores[picks.rows[:count]] = -np.inf
        picks.rows[count], picks.gains[count] = scores.argmax(), scores.max()
    return picks


def _gains(posterior: Posterior, candidates: Tensor, targets: Tensor, rule: Gain, limit: int) -> _Gains:
    if rule not in GAINS:
        raise ValueError(f"the rule must be one of {', '.join(GAINS)}, not {rule!r}")
    if not len(targets):
        raise ValueError("there are no targets")
    return _TRACKERS[rule](posterior, candidates, targets, limit)
