"""Prometheus metrics, read from a Status at each scrape. A figure that is not known yet is absent."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from labelsieve.learners.interval import Interval
from labelsieve.ops.status import Figures, LearnerStatus, Status

Samples = Mapping[tuple[str, ...], float | None]


class StatusCollector(Collector):
    def __init__(self, read_status: Callable[[], Status]) -> None:
        self._read_status = read_status

    def collect(self) -> Iterator[Metric]:
        return (family for family in _families(self._read_status()) if family.samples)


def _families(status: Status) -> Iterator[Metric]:
    scorer, learner = status.scorer, status.learner
    yield _gauge("is_learner", "1 while this process is the elected learner.", learner is not None)
    rejected: Counter[str] = Counter()
    if scorer:
        rejected.update(scorer.rejected)
        yield _counter("events", "Events that this process has scored.", scorer.events)
        yield _gauge("scorer_model_version", "The model that this process scores with.", scorer.model_version)
    if learner:
        rejected.update(learner.rejected)
        yield from _learner_families(learner)
        yield from _quiz_families(learner.figures)
    yield _counter("rejected", "Messages sent to the rejected topic.", _by_label(rejected), ["reason"])


def _learner_families(learner: LearnerStatus) -> Iterator[Metric]:
    yield _counter("learner_events", "Events from all scorers that the budget has counted.", learner.events)
    yield _counter("requests", "Label requests issued.", _by_label(learner.requests), ["kind"])
    yield _counter("labels", "Label messages, by what became of them.", _by_label(learner.outcomes), ["outcome"])
    yield _counter("expired_requests", "Requests that expired unanswered.", learner.expired)
    yield _gauge("query_rate", "Requests per event, weighted towards the last 1,000 or so.", learner.query_rate)
    yield _gauge("open_requests", "Requests waiting for an answer.", learner.open_requests)
    yield _gauge("waiting_labels", "Labels waiting for their event.", learner.waiting_labels)
    yield _gauge("budget_balance", "Requests that the budget allows now.", learner.balance)
    yield _gauge("gamma", "A label is requested when margin <= gamma x width.", learner.gamma)
    yield _gauge("classes", "Classes that the model knows.", learner.classes)
    yield _gauge("model_version", "The newest published model.", learner.model_version)
    weights = _by_label(learner.member_weights)
    yield _gauge("member_weight", "A pool member's share of the prediction.", weights, ["member"])
    eliminations: Samples = {key: count for key, count in learner.eliminations.items()}  # noqa: C416
    yield _counter("eliminations", "Pool members eliminated.", eliminations, ["member", "test"])
    yield _counter("drifts", "Drifts detected.", learner.drifts)
    yield _gauge("pseudo_regret_bound", "The sampler's own bound on avoidable mistakes.", learner.pseudo_regret_bound)
    yield _gauge("settled", "1 while more labels no longer help.", learner.settled)


def _quiz_families(figures: Figures) -> Iterator[Metric]:
    risks = {**_bounds(figures.served, "served"), **_bounds(figures.current, "current")}
    yield _gauge("risk", "Share of wrong predictions, with its 95% interval.", risks, ["model", "bound"])
    yield _gauge("recent_risk", "Share of recent predictions that were wrong.", _bounds(figures.recent), ["bound"])
    yield _gauge("cross_entropy", "Log loss of the current model.", _bounds(figures.cross_entropy), ["bound"])
    yield _gauge("regret", "Mistakes beyond those of the current model.", _bounds(figures.regret), ["bound"])
    for name, by_class in (("precision", figures.precision), ("recall", figures.recall)):
        samples = {key: value for label, each in by_class.items() for key, value in _bounds(each, label).items()}
        yield _gauge(name, f"The {name} of served predictions.", samples, ["class", "bound"])
    yield _gauge("quizzes_answered_ratio", "Share of quizzes that have an answer.", figures.answered_share)


def _by_label(values: Mapping[str, float]) -> Samples:
    return {(label,): value for label, value in values.items()}


def _bounds(interval: Interval | None, *labels: str) -> Samples:
    return {(*labels, bound): value for bound, value in interval._asdict().items()} if interval else {}


def _counter(name: str, meaning: str, samples: Samples | float | None, labels: Sequence[str] = ()) -> Metric:
    return _filled(CounterMetricFamily(f"labelsieve_{name}", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, samples: Samples | float | None, labels: Sequence[str] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"labelsieve_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples | float | None) -> Metric:
    for labels, value in (samples if isinstance(samples, Mapping) else {(): samples}).items():
        if value is not None:
            family.add_metric(labels, float(value))
    return family
