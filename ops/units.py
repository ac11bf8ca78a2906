"""Regression is measured in squared errors. People are shown their roots, which are in the label's own units."""

import math
from dataclasses import replace

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.status import LearnerStatus, Moment


def in_label_units(learner: LearnerStatus) -> LearnerStatus:
    """A difference becomes that between the two roots. So regret is for each event, and no longer a total."""
    if learner.task != "regression":
        return learner
    figures, now = learner.figures, moment_in_label_units(learner, Moment.of(learner))
    baseline = figures.baseline and replace(
        figures.baseline,
        risk=_root(figures.baseline.risk),
        served_difference=_gap(figures.baseline.served_difference, figures.baseline.risk),
        current_difference=_gap(figures.baseline.current_difference, figures.baseline.risk),
    )
    roots = {
        "target": _root(figures.target),
        "current": _root(figures.current),
        "served": now.served,
        "recent": now.recent,
    }
    regrets = {"regret": now.regret, "recent_regret": _gap(figures.recent_regret, figures.recent)}
    history = [moment_in_label_units(learner, each) for each in learner.history]
    return replace(learner, figures=replace(figures, baseline=baseline, **roots, **regrets), history=history)  # type: ignore[arg-type]


def moment_in_label_units(learner: LearnerStatus, moment: Moment) -> Moment:
    if learner.task != "regression":
        return moment
    regret = _gap(moment.regret and moment.regret.scaled(1 / max(moment.events, 1)), moment.served)
    return moment._replace(served=_root(moment.served), recent=_root(moment.recent), regret=regret)


def error_in_label_units(learner: LearnerStatus, error: float) -> float:
    return math.sqrt(error) if learner.task == "regression" else error


def _root(squared: Interval | None) -> Interval | None:
    return squared and Interval(*(math.sqrt(max(each, 0)) for each in squared))


def _gap(difference: Interval | None, first: Interval | None) -> Interval | None:
    if difference is None or first is None:
        return None
    return Interval(*(math.sqrt(first.estimate) - math.sqrt(max(first.estimate - each, 0)) for each in difference))
