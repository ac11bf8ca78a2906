"""Model selection over base learners tagged (S, d): who is drawn, and the four tests that drop the mis-specified.

A learner is well specified if S bounds the complexity of P(y | x) and d bounds gamma^2 log det Z.
"""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Arrays, Floats, Ints
from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.rule import Verdicts

Mask = NDArray[np.bool_]

TESTS = ("disagreement", "observed-regret", "label-complexity", "dimension")
GAPS = 2 ** -np.arange(1, 20, 0.125)[:, None]
"""Where the label-complexity bound is minimised. A grid can only overstate the minimum, which spares learners."""


class Grid(NamedTuple):
    complexities: Floats
    """Each learner's S."""
    dimensions: Floats
    """Each learner's d."""

    @classmethod
    def up_to(cls, horizon: int) -> Self:
        """Every pair of powers of two, with the most cautious learner last."""
        powers = np.exp2(np.arange(horizon.bit_length(), dtype=np.float64))
        return cls(powers.repeat(len(powers)), np.tile(powers, len(powers)))

    def chances(self, alive: Mask, noise_exponent: float) -> Floats:
        weights = alive * self.dimensions ** -(noise_exponent + 1)
        chances: Floats = weights / weights.sum()
        return chances


def iterated_log(count: Floats, delta: float) -> Floats:
    """The price of a confidence bound that holds at every count at once."""
    price: Floats = np.log(5.2 * np.log(2 * np.maximum(count, 1)) ** 1.4 / delta)
    return price


def chance_lead(count: Floats, delta: float) -> Floats:
    """A sum of fair terms within [-1, 1] ever passes this with probability at most `delta`."""
    return 1.45 * np.sqrt(count * iterated_log(count, delta))


def outplayed(mistakes: Mask, delta: float) -> Mask:
    """The observed-regret test for learners that share their labels, from `mistakes` of shape (learners, labels).

    One fails if, where it disagreed with another, it erred more than chance explains. The best never does.
    """
    losses = mistakes.astype(np.float64) @ ~mistakes.T
    failed: Mask = (losses - losses.T - chance_lead(losses + losses.T, delta)).max(axis=1) > 0
    return failed


@dataclass(eq=False)
class EliminationSums:
    """The sums that the tests read. Vectors have an entry per learner, and matrices per (drawn learner, rival)."""

    contradicted: Floats
    """The largest S that two sure learners have refuted by disagreeing, or -1."""
    duels: Floats
    """Labels of events on which the rival was sure of the other class."""
    unexplained_losses: Floats
    """Over those: the drawn learner's mistakes, less the rival's, less min(1, B)."""
    rounds: Floats
    asks: Floats
    asked_squares: Floats
    """The sum of min(B^2, 1/4) where the learner was drawn and asked."""
    learned_squares: Floats
    """The sum of min(B^2, 1/2) over its labels, with B as it stood after all earlier labels."""

    @classmethod
    def none(cls, learners: int) -> Self:
        duels, losses = np.zeros((2, learners, learners))
        return cls(np.array([-1.0]), duels, losses, *np.zeros((4, learners)))

    def note_rounds(self, grid: Grid, alive: Mask, verdicts: Verdicts, drawn: Ints) -> Mask:
        """Take every learner's verdicts, (learners, events). Returns each event's rivals in that shape."""
        own = (drawn, np.arange(len(drawn)))
        asked = verdicts.asks[own]
        np.add.at(self.rounds, drawn, 1)
        np.add.at(self.asks, drawn, asked)
        np.add.at(self.asked_squares, drawn, asked * np.minimum(verdicts.thresholds[own] ** 2, 0.25))
        sure = alive[:, None] & ~verdicts.asks
        backing = [np.where(sure & (verdicts.actions == a), grid.complexities[:, None], -1).max(axis=0) for a in (0, 1)]
        self.contradicted = np.maximum(self.contradicted, np.min(backing, axis=0).max())
        rivals: Mask = sure & asked & (verdicts.actions != verdicts.actions[own])
        return rivals

    def note_answer(self, learner: int, rivals: Mask, threshold: float, mistaken: bool) -> None:
        self.duels[learner] += rivals
        self.unexplained_losses[learner] += rivals * ((1 if mistaken else -1) - min(1, threshold))

    def note_learned(self, learner: int, thresholds: Floats) -> None:
        self.learned_squares[learner] += np.minimum(thresholds**2, 0.5).sum()

    def failures(self, grid: Grid, options: PaperOptions) -> Mask:
        """(TESTS, learners) Who fails which test."""
        complexities = grid.complexities
        losers, winners = np.nonzero(self.unexplained_losses > 0)
        beyond_chance = self.unexplained_losses[losers, winners] > chance_lead(
            self.duels[losers, winners], options.delta
        )
        outplayed = np.minimum(complexities[losers], complexities[winners])[beyond_chance].max(initial=-1)
        return np.stack(
            [
                complexities <= self.contradicted,
                complexities <= outplayed,
                self.asks > self._asks_explained(options),
                self.learned_squares > 8 * grid.dimensions,
            ]
        )

    def _asks_explained(self, options: PaperOptions) -> Floats:
        """A sound learner asks only where P(y | x) is within a gap of 1/2, or where B is at least that gap."""
        by_gap = 3 * GAPS**options.noise_exponent * self.rounds + self.asked_squares / GAPS**2
        delta_share = options.delta / (len(self.rounds) * np.log2(12 * max(1, self.rounds.sum())))
        explained: Floats = by_gap.min(axis=0) + 2 * iterated_log(self.rounds, delta_share)
        return explained


class AskedRound(NamedTuple):
    action: int
    learner: int
    threshold: float
    rivals: Mask
    """(learners,) Those that were sure of the other class."""


class AskedRounds(dict[int, AskedRound]):
    """By serial, oldest first."""

    def keep_newest(self, count: int) -> None:
        for serial in list(islice(self, max(0, len(self) - count))):
            del self[serial]

    def arrays(self) -> Arrays:
        columns = {name: np.array([getattr(request, name) for request in self.values()]) for name in AskedRound._fields}
        return {"serial": np.array(list(self), dtype=np.int64), **columns}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> AskedRounds:
        columns = (arrays[name].tolist() for name in ("serial", *AskedRound._fields))
        return cls(
            (serial, AskedRound(action, learner, threshold, np.array(rivals)))
            for serial, action, learner, threshold, rivals in zip(*columns, strict=True)
        )
