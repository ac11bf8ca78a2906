"""Judges replays of one file with and without selection, and writes them up as one HTML page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.charts import Chart, Line, chart
from labelsieve.ops.headlines import query_rate_chart, regret_chart, risk_chart
from labelsieve.ops.rendering import render
from labelsieve.ops.status import LearnerStatus, Measure, Moment
from labelsieve.ops.wording import number


class Segment(NamedTuple):
    """A run of consecutive rows. Counts and the moment are as of its end."""

    moment: Moment
    labels: int
    error_so_far: float | None
    error: float | None


class ClassCounts(NamedTuple):
    rows: int
    predicted: int
    right: int
    labels: int
    estimated_recall: Interval | None


@dataclass(frozen=True)
class Run:
    labels: int
    error: float
    stretches: Sequence[Segment]
    classes: Mapping[str, ClassCounts]
    learner: LearnerStatus
    class_changes: int = 0
    """How often a row's class differs from that of the row before."""
    truths: Mapping[str, float] = field(default_factory=dict)
    """Further true figures, by their names in `replay --json`."""
    hint: str | None = None
    """Why no verdict should be drawn."""

    @property
    def measure(self) -> Measure:
        """What `error` is: with `decisions.costs`, the cost."""
        return Measure("cost", percent=False) if "true_cost" in self.truths else self.learner.measure

    @property
    def sorted_by_class(self) -> bool:
        """Whether the class changes far less often than in any stream that merely drifts."""
        rows = [each.rows for each in self.classes.values()]
        if_shuffled = sum(rows) - sum(count**2 for count in rows) / max(sum(rows), 1)
        return 0 < self.class_changes < 0.05 * if_shuffled


class Side(NamedTuple):
    """Runs that differ only in their seed."""

    runs: Sequence[Run]

    @property
    def errors(self) -> list[float]:
        return [run.error for run in self.runs]

    @property
    def error(self) -> float:
        return fmean(self.errors)

    @property
    def labels(self) -> int:
        return round(fmean(run.labels for run in self.runs))


class BudgetRuns(NamedTuple):
    budget: str
    selected: Side
    random: Side


class Verdict(NamedTuple):
    wins: bool
    headline: str
    detail: str
    is_hint: bool = False


class Saving(NamedTuple):
    """The labels that random selection needs to do as well."""

    labels: int
    at_least: bool


def verdict(trial: BudgetRuns, percent: bool, name: str = "error") -> Verdict:
    if hint := trial.selected.runs[0].hint:
        return Verdict(False, "No verdict on this file", hint, is_hint=True)
    judged = _compare(trial, percent, name)
    if not trial.selected.runs[0].sorted_by_class:
        return judged
    warning = "The rows are almost sorted by class. Unless your stream is too, shuffle them and run again."
    return judged._replace(detail=f"{judged.detail} {warning}")


def _compare(trial: BudgetRuns, percent: bool, name: str) -> Verdict:
    """With three seeds a side, chance alone puts all runs of one side ahead one time in 20."""
    ours, theirs = trial.selected, trial.random
    figures = f"{number(ours.error, percent)} against {number(theirs.error, percent)} at a budget of {trial.budget}"
    if ours.error >= theirs.error:
        return Verdict(False, "Selection does not beat random on this file", f"The true {name} is {figures}.")
    if max(ours.errors) >= min(theirs.errors):
        detail = f"The true {name} is {figures} in the mean, but the seeds overlap, so the difference may be chance."
        return Verdict(False, "Selection does not clearly beat random on this file", detail)
    gain = f"{1 - ours.error / theirs.error:.0%} lower"
    return Verdict(
        True, "Selection beats random on this file", f"The true {name} is {gain}: {figures}, with every seed ahead."
    )


def saving(chosen: BudgetRuns, trials: Sequence[BudgetRuns]) -> Saving | None:
    """Interpolates in the logarithm of the labels, and never past the largest budget that was run."""
    goal = chosen.selected.error
    curve = sorted(
        (each.random.labels, each.random.error) for each in trials if each.random.labels >= chosen.random.labels
    )
    if curve[0][1] <= goal or len(curve) < 2 or not curve[0][0]:
        return None
    for (fewer, worse), (more, better) in pairwise(curve):
        if better <= goal:
            return Saving(round(fewer * math.pow(more / fewer, (worse - goal) / (worse - better))), False)
    return Saving(curve[-1][0], True)


def report_page(title: str, conditions: str, chosen: BudgetRuns, trials: Sequence[BudgetRuns]) -> str:
    """`trials` has all budgets in rising order, `chosen` among them."""
    run = chosen.selected.runs[0]
    measure, risk = run.measure, run.learner.measure
    moments = [stretch.moment for stretch in run.stretches]
    truth = Line("True", [(each.moment.events, each.error_so_far) for each in run.stretches], "second")
    judged = verdict(chosen, measure.percent, measure.error)
    return render(
        "report.html",
        title=title,
        conditions=conditions,
        chosen=chosen,
        trials=trials,
        verdict=judged,
        saving=saving(chosen, trials) if judged.wins else None,
        comparisons=[_learning_chart(chosen, measure), _budget_chart(trials, measure)],
        charts=[query_rate_chart(moments), risk_chart(moments, risk, truth), regret_chart(moments, risk)],
        percent=measure.percent,
        error_name=measure.error,
    )


def _learning_chart(trial: BudgetRuns, measure: Measure) -> Chart:
    def curve(side: Side) -> list[tuple[float, float]]:
        points = []
        for stretches in zip(*(run.stretches for run in side.runs), strict=True):
            if errors := [each.error for each in stretches if each.error is not None]:
                points.append((fmean(each.labels for each in stretches), fmean(errors)))
        return points

    lines = [Line("Selection", curve(trial.selected)), Line("Random", curve(trial.random), "second")]
    note = f"True {measure.error} on each stretch of the file, at {trial.budget}; the mean of the seeds."
    return chart(f"True {measure.error} against labels", note, "Labels so far", lines, measure.percent)


def _budget_chart(trials: Sequence[BudgetRuns], measure: Measure) -> Chart:
    lines = [
        Line("Selection", [(each.selected.labels, each.selected.error) for each in trials], dots=True),
        Line("Random", [(each.random.labels, each.random.error) for each in trials], "second", dots=True),
    ]
    note = f"True {measure.error} over the whole file, its start included; a dot for each budget."
    return chart("What each budget buys", note, "Labels in all", lines, measure.percent)
