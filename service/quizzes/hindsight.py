"""A second control variate for the served risk: what the current model thinks of the predictions that were served.

It has seen more labels than the models that served them, so it knows better which were wrong. Its opinion is taken on
the held-out quizzes and on the uniform sample. Both estimate the same total, so their difference adds no bias.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.quiz_estimators import UNANSWERED
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.evidence import Rescored
from labelsieve.service.quizzes.strata import Stratum

_LEAST_SAMPLED = 3
"""A stratum with fewer sampled events goes without."""
_HELD_OUT = 0.55
"""About the share of mistakes that stay held out, which is the coefficient of least variance."""
_TRUST = 1.0
"""Hindsight is believed until it is refuted by about this many quizzes of average weight, as it is after drift."""


class Hindsight(NamedTuple):
    controls: Floats | float = 0.0
    """To add to each quiz's control variate."""
    beliefs: Floats | float = 0.0
    """To add to each quiz's chance of being wrong."""
    total: float = 0.0
    """What `controls` add up to over all events."""
    variance: float = 0.0
    """Of `total`."""


def hindsight(rescored: Rescored, index: Mapping[str, int], weights: Floats, mistakes: Ints) -> Hindsight:
    terms = rescored.hold_out_terms()
    if terms is None:
        return Hindsight()
    strata, survival = [quiz.stratum for quiz in rescored.evidence.quizzes], terms[0]
    positions = np.array([row.position for row in rescored.sampled])
    homes = np.searchsorted([stratum.start for stratum in strata], positions, side="right") - 1
    inside = (homes >= 0) & (positions < strata[-1].start + strata[-1].lot.events)
    homes, sampled = homes[inside], _revisions(rescored.sampled, rescored.sample.outputs, index)[inside]
    counts = np.bincount(homes, minlength=len(strata))
    covered = counts >= _LEAST_SAMPLED
    # Labelled events are left out on both sides: their loss is known, and the model has been trained on them.
    unknown = np.array([stratum.lot.events - stratum.known_labels for stratum in strata])
    sample_weights = (covered * unknown / counts.clip(min=1))[homes]
    revisions = _revisions(strata, rescored.quizzes.outputs, index) * covered * (survival > 0)

    surprises = mistakes - np.array([stratum.expected_loss for stratum in strata])
    leverage = (weights / max(weights.mean(), 1e-9)) ** 2 * (mistakes != UNANSWERED) * revisions
    trust = float(np.clip((leverage @ surprises + _TRUST) / (leverage @ revisions + _TRUST), 0, 1))
    share = trust * _HELD_OUT
    return Hindsight(
        controls=share * survival * revisions,
        beliefs=trust * revisions,
        total=share * float(sample_weights @ sampled),
        variance=share**2 * float((sample_weights * (sample_weights - 1)).clip(min=0) @ sampled**2),
    )


def _revisions(
    served: Sequence[Stratum] | Sequence[Sampled], probabilities: Floats, index: Mapping[str, int]
) -> Floats:
    """How much likelier each served prediction is to be wrong than its own model thought; 0 for a null one."""
    columns = np.array([index.get(each.prediction, -1) if isinstance(each.prediction, str) else -1 for each in served])
    expected = np.array([each.expected_loss for each in served])
    return np.where(columns >= 0, 1 - probabilities[np.arange(len(served)), columns] - expected, 0.0)
