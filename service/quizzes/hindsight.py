"""What the current model thinks of the predictions that were served. It has seen more labels, and knows better.

That is a second control variate for the served risk. Its opinion is taken on the held-out quizzes and on the uniform
sample. Both estimate the same total, so their difference adds no bias.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.quiz_estimators import UNANSWERED, quiz_proposal
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.rescored import Rescored, Retained
from labelsieve.service.quizzes.strata import Drawn

_HELD_OUT = 0.55
"""About the share of mistakes that stay held out."""
_TRUST = 1.0
"""Hindsight is believed until it is refuted by about this many quizzes of average weight, as it is after drift."""
_UNSEEN_GAIN = 2.4
"""The current model sees 40% of what could be gained, if its own excess error falls with time to the power 0.4."""


class Hindsight(NamedTuple):
    factors: Floats | float = 1.0
    """On each quiz's weight. Whatever the answer, the lottery for holding it out makes that 1 on average."""
    inflation: Floats | float = 1.0
    controls: Floats | float = 0.0
    """To add to each quiz's control variate."""
    beliefs: Floats | float = 0.0
    """To add to each quiz's chance of being wrong."""
    total: float = 0.0
    """What `controls` add up to over all events."""
    variance: float = 0.0
    """Of `total`."""


def hindsight(rescored: Rescored, index: Mapping[str, int], weights: Floats, mistakes: Ints) -> Hindsight:
    evidence, start = rescored.evidence, max(rescored.horizon, rescored.evidence.span.start)
    terms, sample = evidence.hold_out_terms(), rescored.retained.within(range(start, evidence.span.stop))
    # Labelled events are left out on both sides: their loss is known, and the model has been trained on them.
    sample = sample.take(sample.untrained)
    if terms is None or not sample.rows:
        return Hindsight()
    drawn, survival = [quiz.drawn for quiz in evidence.quizzes], terms[0]
    unknown = sum(each.lot.events - each.known_labels for each in evidence.strata if each.start >= start)
    row_weights = sample.weights * unknown / sample.weights.sum()
    sampled = _revisions(sample.rows, sample.now.outputs, index)
    covered = np.array([quiz.stratum.start >= start for quiz in evidence.quizzes])
    revisions = _revisions(drawn, rescored.quizzes.outputs, index) * covered * (survival > 0)

    surprises = mistakes - np.array([each.expected_loss for each in drawn])
    leverage = (weights / max(weights.mean(), 1e-9)) ** 2 * (mistakes != UNANSWERED) * revisions
    trust = float(np.clip((leverage @ surprises + _TRUST) / (leverage @ revisions + _TRUST), 0, 1))
    # The more hindsight explains, the more the held-out quizzes, which have it, stand in for the others.
    served = np.array([row.expected_loss for row in sample.rows])
    revised, reach = (served + trust * sampled).clip(0, 1), row_weights / quiz_proposal(served)
    explained, left = reach @ (trust * sampled) ** 2, reach @ (revised * (1 - revised)) + 1e-9
    lean = _HELD_OUT * explained / (_HELD_OUT * explained + left)
    share, factors = trust * (_HELD_OUT + lean * (1 - _HELD_OUT)), 1 + lean * covered * (survival - 1)
    return Hindsight(
        factors=factors,
        inflation=1 + lean * covered * (terms[1] - 1),
        controls=share * survival * revisions / factors,
        beliefs=trust * revisions,
        total=share * float(row_weights @ sampled),
        variance=share**2 * float((row_weights * (row_weights - 1)).clip(min=0) @ sampled**2),
    )


def pseudo_regret_bound(sample: Retained, classes: Sequence[str]) -> float | None:
    """The mistakes that the best possible model would have avoided, judged by what this one would have."""
    if not classes:
        return None
    index = {name: number for number, name in enumerate(classes)}
    served = np.array([index.get(row.prediction, -1) if isinstance(row.prediction, str) else -1 for row in sample.rows])
    null = np.array([row.prediction is None for row in sample.rows])
    gains = sample.now.outputs.max(axis=1) - sample.now.chance_of(served)
    gains *= np.where(null, 1, _UNSEEN_GAIN)
    return float(sample.weights @ gains + np.sqrt((sample.weights * (sample.weights - 1)).clip(min=0) @ gains**2))


def _revisions(served: Sequence[Drawn] | Sequence[Sampled], probabilities: Floats, index: Mapping[str, int]) -> Floats:
    """How much likelier each served prediction is to be wrong than its own model thought; 0 for a null one."""
    columns = np.array([index.get(each.prediction, -1) if isinstance(each.prediction, str) else -1 for each in served])
    expected = np.array([each.expected_loss for each in served])
    return np.where(columns >= 0, 1 - probabilities[np.arange(len(served)), columns] - expected, 0.0)
