"""Prometheus metrics, read from a Status at each scrape. A figure that is not known yet is absent."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.advice import REASONS, advice_for
from labelsieve.ops.status import (
    Automation,
    BaselineFigures,
    Figures,
    Histogram,
    LearnerStatus,
    MachineStatus,
    Status,
    shown_labellers,
)

Samples = Mapping[tuple[str, ...], float | None]
OTHER_LABELLERS = "(others)"


class StatusCollector(Collector):
    def __init__(self, read_status: Callable[[], Status]) -> None:
        self._read_status = read_status

    def collect(self) -> Iterator[Metric]:
        return (family for family in metric_families(self._read_status()) if family.samples)


def metric_families(status: Status) -> Iterator[Metric]:
    """Those that are not known yet have no samples."""
    scorer, learner = status.scorer, status.learner
    yield _gauge("is_learner", "1 while this process is the elected learner.", learner is not None)
    reason = advice_for(status).reason
    states: Samples = {(each,): each == reason for each in REASONS}
    yield _gauge("state", "1 for what this process is waiting for.", states, ["reason"])
    yield _gauge("lag_records", "Records of an input topic that are not yet done.", _by_label(status.lag), ["topic"])
    yield _histogram("batch_duration_seconds", "From reading events to committing predictions.", status.batch_seconds)
    rejected: Counter[str] = Counter()
    if scorer:
        rejected.update(scorer.rejected)
        yield _counter("events", "Events that this process has scored.", scorer.events)
        yield _gauge("scorer_model_version", "The model that this process scores with.", scorer.model_version)
    if learner:
        rejected.update(learner.rejected)
        yield _gauge("info", "The learner's task and budget.", {(learner.task, learner.budget): 1}, ["task", "budget"])
        yield from _request_families(learner)
        yield from _labeller_families(learner)
        yield from _machine_families(learner.machine, learner.figures)
        yield from _model_families(learner)
        yield from _quiz_families(learner.figures)
        yield from _automation_families(learner.automation, learner.figures)
        yield from _baseline_families(learner.figures.baseline or BaselineFigures())
    yield _counter("rejected", "Messages sent to the rejected topic.", _by_label(rejected), ["reason"])


def _request_families(learner: LearnerStatus) -> Iterator[Metric]:
    yield _counter("learner_events", "Events from all scorers that the budget has counted.", learner.events)
    yield _counter("unpredicted_events", "Of those, the events whose prediction was null.", learner.unpredicted)
    yield _counter("requests", "Label requests issued.", _by_label(learner.requests), ["kind"])
    yield _counter("labels", "Label messages, by what became of them.", _by_label(learner.outcomes), ["outcome"])
    yield _counter("expired_requests", "Requests that expired unanswered.", learner.expired)
    yield _gauge("query_rate", "Requests per event, weighted towards the last 1,000 or so.", learner.query_rate)
    yield _gauge("budget_query_rate", "Requests per event that the budget pays for.", learner.budget_share)
    yield _gauge("budget_balance", "Requests that the budget allows now.", learner.balance)
    yield _gauge("gamma", "A label is requested when margin <= gamma x width.", learner.gamma)
    yield _gauge("open_requests", "Requests waiting for an answer.", learner.open_requests)
    yield _gauge("max_open_requests", "Asking pauses at this many open requests.", learner.max_open)
    yield _gauge("oldest_open_request_age_seconds", "The longest that one has waited.", learner.oldest_open_seconds)
    yield _histogram("label_delay_seconds", "From a request to its first answer.", learner.label_delays)
    yield _gauge("waiting_labels", "Labels waiting for their event.", learner.waiting_labels)


def _labeller_families(learner: LearnerStatus) -> Iterator[Metric]:
    shown, answers = shown_labellers(learner.labellers), Counter[tuple[str, ...]]()
    for each in learner.labellers:
        answers[(each.name or "") if each in shown else OTHER_LABELLERS, each.source] += each.answers
    yield _gauge("labeller_answers", "Answers that stand.", dict(answers), ["labeller", "source"])
    accuracies: dict[tuple[str, ...], float | None] = {}
    for each in shown:
        for period, accuracy in (("all", each.accuracy), ("recent", each.recent_accuracy)):
            accuracies |= _bounds(accuracy, each.name or "", period)
    yield _gauge(
        "labeller_accuracy", "Share of a person's answers that are right.", accuracies, ["labeller", "period", "bound"]
    )
    suspects: Samples = {(each.name or "",): each.suspect for each in shown if each.accuracy}
    yield _gauge(
        "labeller_suspect", "1 while their answers are clearly worse than the others'.", suspects, ["labeller"]
    )
    yield _gauge("doubted_labels", "Labels that count for less than half in training.", learner.doubted_labels)
    yield _gauge("events_to_ask_again", "Events that lost their label and wait for the budget.", learner.to_ask_again)


def _machine_families(machine: MachineStatus | None, figures: Figures) -> Iterator[Metric]:
    _, requests, waiting, balance = astuple(machine) if machine else (None,) * 4
    yield _counter("machine_requests", "Requests issued to the machine.", requests)
    yield _gauge("machine_open_requests", "Requests waiting for the machine's answer.", waiting)
    yield _gauge("machine_budget_balance", "Requests that the machine's budget allows now.", balance)
    accuracy = _bounds(figures.machine_accuracy)
    yield _gauge("machine_accuracy", "Share of quizzes on which the machine agrees with people.", accuracy, ["bound"])
    against: Samples = {(figures.against,): 1} if figures.served else {}
    yield _gauge("measured_against", "Whose answers the figures take for the truth.", against, ["source"])


def _model_families(learner: LearnerStatus) -> Iterator[Metric]:
    yield _gauge("model_version", "The newest published model.", learner.model_version)
    if learner.task == "classification":
        yield _gauge("classes", "Classes that the model knows.", learner.classes)
        yield _gauge("class_labels", "Labels that the learner holds.", _by_label(learner.label_counts), ["class"])
    weights = _by_label(learner.member_weights)
    yield _gauge("member_weight", "A pool member's share of the prediction.", weights, ["member"])
    eliminations: Samples = {key: count for key, count in learner.eliminations.items()}  # noqa: C416
    yield _counter("eliminations", "Pool members eliminated.", eliminations, ["member", "test"])
    yield _counter("drifts", "Drifts detected.", learner.drifts)
    yield _counter("disputes", "Runs of answers that contradicted the earlier ones.", learner.disputes)
    yield _gauge(
        "fields", "Fields of the events, by whether the model reads them.", _by_label(learner.fields), ["state"]
    )
    yield _gauge("unused_labels", "Labels that the model does without.", _by_label(learner.unused_labels), ["reason"])
    if learner.depth is not None:
        yield _gauge("network_depth", "Hidden layers of the growing network.", learner.depth)
        yield _counter("network_growths", "Layers that the growing network has added.", learner.growths)
    yield _gauge("pseudo_regret_bound", "A rough bound on avoidable mistakes.", learner.pseudo_regret_bound)
    yield _gauge("settled", "1 while more labels no longer help.", learner.settled)


def _quiz_families(figures: Figures) -> Iterator[Metric]:
    risks = {**_bounds(figures.served, "served"), **_bounds(figures.current, "current")}
    yield _gauge("risk", "Share of wrong predictions, or mean squared error.", risks, ["model", "bound"])
    yield _gauge("recent_risk", "The risk of recently served predictions.", _bounds(figures.recent), ["bound"])
    yield _gauge("target_risk", "The served risk on the target slice.", _bounds(figures.target), ["bound"])
    errors = {**_bounds(figures.served_absolute, "served"), **_bounds(figures.current_absolute, "current")}
    yield _gauge("absolute_error", "Mean absolute error in regression.", errors, ["model", "bound"])
    yield _gauge("cross_entropy", "Log loss of the current model.", _bounds(figures.cross_entropy), ["bound"])
    yield _gauge("regret", "Total loss beyond that of the current model.", _bounds(figures.regret), ["bound"])
    yield _gauge("recent_regret", "The regret for each recent event.", _bounds(figures.recent_regret), ["bound"])
    yield from _class_families("", "served", figures)
    yield _gauge("quizzes_answered_ratio", "Share of quizzes that have an answer.", figures.answered_share)


def _automation_families(automation: Automation | None, figures: Figures) -> Iterator[Metric]:
    limit, events, share, least, needed = astuple(automation) if automation else (None,) * 5
    yield _gauge("max_error", "The limit on the error of automatic predictions.", limit)
    yield _counter("auto_events", "Events whose prediction was automatic.", events)
    yield _gauge("auto_ratio", "Share of predictions that are automatic now.", share)
    yield _gauge("auto_confidence", "The least confidence of an automatic prediction.", least)
    yield _gauge("auto_quizzes_needed", "The fewest further quizzes that could give a certificate.", needed)
    risks = {**_bounds(figures.auto, "all"), **_bounds(figures.recent_auto, "recent")}
    yield _gauge("auto_risk", "Share of wrong ones among automatic predictions.", risks, ["period", "bound"])


def _baseline_families(baseline: BaselineFigures) -> Iterator[Metric]:
    yield _gauge("baseline_risk", "The risk of the baseline's predictions.", _bounds(baseline.risk), ["bound"])
    leads = {**_bounds(baseline.served_difference, "served"), **_bounds(baseline.current_difference, "current")}
    yield _gauge("baseline_difference", "The baseline's risk less ours, on the same events.", leads, ["model", "bound"])
    yield from _class_families("baseline_", "the baseline's", baseline)


def _class_families(prefix: str, whose: str, figures: Figures | BaselineFigures) -> Iterator[Metric]:
    for name, by_class in (("precision", figures.precision), ("recall", figures.recall)):
        samples = {key: value for label, each in by_class.items() for key, value in _bounds(each, label).items()}
        yield _gauge(prefix + name, f"The {name} of {whose} predictions.", samples, ["class", "bound"])
    yield _gauge(f"{prefix}cost", f"The mean cost of {whose} predictions.", _bounds(figures.cost), ["bound"])


def _by_label(values: Mapping[str, float]) -> Samples:
    return {(label,): value for label, value in values.items()}


def _bounds(interval: Interval | None, *labels: str) -> Samples:
    return {(*labels, bound): value for bound, value in interval._asdict().items()} if interval else {}


def _counter(name: str, meaning: str, samples: Samples | float | None, labels: Sequence[str] = ()) -> Metric:
    return _filled(CounterMetricFamily(f"labelsieve_{name}", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, samples: Samples | float | None, labels: Sequence[str] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"labelsieve_{name}", meaning, labels=labels), samples)


def _histogram(name: str, meaning: str, histogram: Histogram | None) -> Metric:
    family = HistogramMetricFamily(f"labelsieve_{name}", meaning, labels=[])
    if histogram:
        bounds = map(floatToGoString, (*histogram.bounds, math.inf))
        family.add_metric([], list(zip(bounds, accumulate(histogram.counts), strict=True)), histogram.total)
    return family


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples | float | None) -> Metric:
    for labels, value in (samples if isinstance(samples, Mapping) else {(): samples}).items():
        if value is not None:
            family.add_metric(labels, float(value))
    return family
