"""Weighs votes against each other and against the judge, and learns from that how reliable each labeller is.

A labeller either knows the answer or guesses in a way of their own (Hovy and others, 2013). Each vote is tested against
all that is known without it, so that nobody vouches for themselves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from labelsieve.learners.crowd.reliability import GRID, UNKNOWN, History, Reliability, bounds
from labelsieve.learners.interface import Floats, Ints

Opinion = Callable[[Floats], Floats]
_ROUNDS = 8
_SHARPNESSES = np.geomspace(1, 30, 12)
_JUDGE_SLIPS = 0.03, 0.25
"""The share of events on which the judge is off, however sure. From single votes that cannot be told from careless
labellers. So the first is assumed, and the intervals allow for the second."""
_PRIOR_GUESSES = 10.0
_TAILS = 4
_MAD_TO_DEVIATION = 1.4826


class Votes(NamedTuple):
    """Oldest first. Events and labellers are numbered from 0, and each has a vote."""

    events: Ints
    labellers: Ints
    answers: Ints | Floats
    """Classes as indices, or (votes, outputs) numbers."""
    certain: int = 0
    """So many of the last are taken as true."""


class Weighed(NamedTuple):
    """The first three are by vote, and the others by labeller."""

    right: Floats
    """The chance that its answer is."""
    sound: Floats
    """The chance that its answer is right, and that somebody who gave it knew."""
    reliability: Floats
    """Its labeller's, at the time."""
    reliability_now: Floats
    accuracy: Floats
    """(labellers, 3) With the ends of its interval."""
    recent_accuracy: Floats


class _Fit(NamedTuple):
    right: Floats
    sound: Floats
    reliability: Reliability
    luck: Floats
    """Each labeller's chance of guessing right."""


def weigh(votes: Votes, judge: Opinion) -> Weighed:
    fit = _of_classes if votes.answers.ndim == 1 else _of_numbers
    history = History(votes.labellers)
    found, lenient = (fit(votes, history, judge, slips) for slips in _JUDGE_SLIPS)

    def accuracy(posteriors: Callable[[Reliability], Floats]) -> Floats:
        own, other = (
            each.luck[:, None] + (1 - each.luck[:, None]) * bounds(posteriors(each.reliability))
            for each in (found, lenient)
        )
        # Whoever may be only guessing may also be doing worse than that.
        low = np.minimum(own, other)[:, 1] * (bounds(posteriors(found.reliability))[:, 1] > 0)
        return np.column_stack([own[:, 0], low, np.maximum(own, other)[:, 2]])

    of_votes, _, now = found.reliability
    overall, recent = accuracy(lambda each: each.overall), accuracy(lambda each: each.now)
    return Weighed(found.right, found.sound, of_votes, bounds(now)[:, 0], overall, recent)


def evidence(reliability: Floats, guessed: Floats | float) -> Floats:
    """What a vote adds to the log odds of its class, which its labeller would guess with this chance."""
    logs: Floats = np.log1p(reliability / ((1 - reliability) * guessed))
    return logs


def _of_classes(votes: Votes, history: History, judge: Opinion, slips: float) -> _Fit:
    events, labellers, answers = votes.events, votes.labellers, votes.answers.astype(np.int64)
    classes, of_votes = max(int(answers.max()) + 1, 2), np.full(len(answers), UNKNOWN)
    shares, guesses = np.full(classes, 1 / classes), np.full((labellers.max() + 1, classes), 1 / classes)
    for _ in range(_ROUNDS):
        guessed, of_votes[len(answers) - votes.certain :] = guesses[labellers, answers], GRID[-1]
        own = evidence(of_votes, guessed)
        logits = _table(events, answers, own, classes)
        by_votes = scipy.special.softmax(logits + np.log(shares), axis=1)
        priors = _best_priors(judge(by_votes - shares), shares, slips, scipy.special.softmax(logits, axis=1))
        posterior = scipy.special.softmax(np.log(priors) + logits, axis=1)
        right = posterior[events, answers].clip(1e-12, 1 - 1e-12)
        ratios = scipy.special.expit(scipy.special.logit(right) - own) / guessed
        reliability = history.reliability(ratios)
        of_votes = reliability.of_votes
        unsound = _table(labellers, answers, 1 - _known(of_votes, ratios), classes) + _PRIOR_GUESSES / classes
        guesses = unsound / unsound.sum(axis=1, keepdims=True)
        shares = (posterior.sum(axis=0) + 1) / (len(posterior) + classes)
    return _Fit(right, -right * np.expm1(-logits[events, answers]), reliability, guesses @ shares)


def _best_priors(scores: Floats, shares: Floats, slips: float, likelihoods: Floats) -> Floats:
    """The judge's probabilities, as sharp as the votes bear out."""
    scores = (scores + shares).astype(np.float32)
    tried = ((1 - slips) * scipy.special.softmax(each * scores, axis=1) + slips * shares for each in _SHARPNESSES)
    best: Floats = max(tried, key=lambda priors: np.log((priors * likelihoods).sum(axis=1)).sum())
    return best


def _of_numbers(votes: Votes, history: History, judge: Opinion, slips: float) -> _Fit:
    """An answer is right if it is as near the truth as careful ones are."""
    events, centred = votes.events, votes.answers - np.median(votes.answers, axis=0)
    y = centred / np.where((spread := _deviation(centred)) > 0, spread, np.abs(centred).max(axis=0) + 1e-300)
    tamed, known = y.clip(-10, 10), np.full(len(y), UNKNOWN)
    anything, order = _log_density(y, np.ones_like(y)), events.argsort(kind="stable")
    gaps = np.diff(y[order], axis=0)[np.diff(events[order]) == 0]
    for _ in range(_ROUNDS):
        known[len(y) - votes.certain :] = 1
        weights = np.bincount(events, known)[:, None]
        sums = np.column_stack([np.bincount(events, known * column) for column in tamed.T])
        opinion = judge(sums / np.maximum(weights, 0.5))[events]
        missed = _deviation(y - opinion) ** 2 + 1e-6
        noise = np.clip(_deviation(gaps) ** 2 / 2 if len(gaps) else missed, missed / 100, missed / 2)
        precision = 1 / (missed - noise) + (weights[events] - known[:, None]) / noise
        mean = (opinion / (missed - noise) + (sums[events] - known[:, None] * tamed) / noise) / precision
        ratios = np.exp((_log_density(y - mean, 1 / precision + noise) - anything).clip(-30, 30))
        # Far from all others, a lone answer may be an honest extreme.
        ratios = (1 - slips) * ratios + slips
        reliability = history.reliability(ratios)
        known = (known + _known(reliability.of_votes, ratios)) / 2
    return _Fit(known, known, reliability, np.zeros(len(reliability.now)))


def _known(reliability: Floats, ratios: Floats) -> Floats:
    return reliability * ratios / (reliability * ratios + 1 - reliability)


def _table(rows: Ints, columns: Ints, values: Floats, width: int) -> Floats:
    return np.bincount(rows * width + columns, values, (rows.max() + 1) * width).reshape(-1, width)


def _deviation(values: Floats) -> Floats:
    deviation: Floats = _MAD_TO_DEVIATION * np.median(np.abs(values), axis=0)
    return deviation


def _log_density(misses: Floats, variances: Floats) -> Floats:
    """Student's, up to a constant."""
    logs: Floats = -(np.log(variances) + (_TAILS + 1) * np.log1p(misses**2 / variances / _TAILS)).sum(axis=1) / 2
    return logs
