"""What a machine's answers add to the figures.

Whether it contradicts a prediction is known for the quizzes and for many random events. Both estimate one total, so
their difference takes variance out of the served risk and adds no bias (Angelopoulos and others, 2023).
"""

import numpy as np
import scipy

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.quiz_estimators import UNANSWERED, proportion
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.evidence import Evidence
from labelsieve.service.quizzes.hindsight import Hindsight
from labelsieve.service.quizzes.rescored import Rescored, sample_weights
from labelsieve.service.quizzes.strata import Drawn

_TEMPERS, _USUAL_TEMPER, _TEMPER_SPREAD = np.geomspace(0.15, 1.5, 24), 0.75, 0.4
_FEWEST_SPOTS = 20
_USUAL_SLOPE, _PRIOR_WEIGHT = 0.6, 4.0


def machine_control(rescored: Rescored, weights: Floats, mistakes: Ints) -> Hindsight:
    evidence, retained = rescored.evidence, rescored.retained.within(rescored.evidence.span)
    pairs = zip(retained.rows, retained.entries, strict=True)
    spots = [(row, entry) for row, entry in pairs if entry and entry.machine and entry.machine.reason == "spot"]
    if len(spots := [(row, entry) for row, entry in spots if _has_replied(entry)]) < _FEWEST_SPOTS:
        return Hindsight()
    strata = [each for each in evidence.strata if each.end > spots[0][0].position]
    start, events = strata[0].start, sum(each.lot.events for each in strata)
    covered = np.array([quiz.stratum.start >= start for quiz in evidence.quizzes])
    replied = covered & [_has_replied(quiz.entry) for quiz in evidence.quizzes]
    if not replied.any():
        return Hindsight()
    objections = replied * np.array([_objection(quiz.drawn, quiz.entry) for quiz in evidence.quizzes])
    sampled = np.array([_objection(*each) for each in spots])
    shares = sample_weights(np.array([row.position - start for row, _ in spots]), events) / events

    surprises = mistakes - np.array([quiz.drawn.expected_loss for quiz in evidence.quizzes])
    leverage = (weights / max(weights.mean(), 1e-9)) ** 2 * (mistakes != UNANSWERED) * objections
    slope = (leverage @ surprises + _PRIOR_WEIGHT * _USUAL_SLOPE) / (leverage @ objections + _PRIOR_WEIGHT)
    slope = float(np.clip(slope, 0, 1))
    factor = slope / (1 + replied.sum() / len(spots))
    scale, mean = factor * events * (evidence.weights @ replied) / (evidence.weights @ covered), shares @ sampled
    variance = scale**2 * (shares**2 @ (sampled - mean) ** 2)
    return Hindsight(controls=factor * objections, beliefs=slope * objections, total=scale * mean, variance=variance)


def machine_accuracy(evidence: Evidence) -> Interval | None:
    """Against people, on the quizzes that both have answered."""
    said = [quiz.entry and quiz.entry.machine_label for quiz in evidence.quizzes]
    pairs = list(zip(said, (quiz.label for quiz in evidence.quizzes), strict=True))
    both = np.array([None not in pair for pair in pairs], np.bool_) & evidence.by_people
    right, weights = np.array([own == label for own, label in pairs], np.bool_), evidence.weights
    return proportion(weights[both & right], weights[both & ~right], weights[:0], weights[:0])


def fitting_temper(probabilities: Floats, classes: Ints, weights: Floats) -> float:
    """The power of a model's probabilities that people's answers bear out: the posterior mean.

    The model has been calibrated on the machine's labels, and cannot know how often those are wrong.
    """
    logs = scipy.special.log_softmax(_TEMPERS[:, None, None] * np.log(probabilities.clip(min=1e-6)), axis=2)
    likelihood = logs[:, np.arange(len(classes)), classes] @ weights
    prior = -0.5 * (np.log(_TEMPERS / _USUAL_TEMPER) / _TEMPER_SPREAD) ** 2
    return min(round(float(scipy.special.softmax(likelihood + prior) @ _TEMPERS), 2), 1.0)


def _has_replied(entry: Entry | None) -> bool:
    """If only with a skip."""
    return entry is not None and entry.machine is not None and entry.machine.state == "closed"


def _objection(served: Drawn | Sampled, entry: Entry | None) -> float:
    """1 if the machine contradicts the prediction and else 0, less the chance that the model gave to a mistake."""
    if entry is None or (said := entry.machine_label) is None or served.prediction is None:
        return 0.0
    return (said != served.prediction) - served.expected_loss
