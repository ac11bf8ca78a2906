"""Immutable pictures of a running scorer and learner, for metrics and reports."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.wording import counted

_MOST_SHOWN, _MOST_FURTHER_SUSPECTS = 30, 10


class Histogram(NamedTuple):
    bounds: tuple[float, ...]
    counts: tuple[int, ...]
    """Per bucket, not cumulative. The last is for values above all bounds."""
    total: float

    @classmethod
    def empty(cls, *bounds: float) -> Histogram:
        return cls(bounds, (0,) * (len(bounds) + 1), 0.0)

    def added(self, value: float) -> Histogram:
        bucket = bisect_left(self.bounds, value)
        counts = tuple(count + (index == bucket) for index, count in enumerate(self.counts))
        return Histogram(self.bounds, counts, self.total + value)


class Measure(NamedTuple):
    """How a task's loss is named and written for people."""

    error: str = "error"
    total: str = "mistakes"
    percent: bool = True


@dataclass(frozen=True)
class ScorerStatus:
    events: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)
    model_version: int | None = None


@dataclass(frozen=True)
class BaselineFigures:
    """Of the user's other model. A difference is its risk less ours on the same events: above 0, ours is better."""

    risk: Interval | None = None
    precision: Mapping[str, Interval] = field(default_factory=dict)
    recall: Mapping[str, Interval] = field(default_factory=dict)
    cost: Interval | None = None
    served_difference: Interval | None = None
    current_difference: Interval | None = None


@dataclass(frozen=True)
class Automation:
    """Where `decisions.max_error` stands."""

    max_error: float
    events: int
    """Whose prediction was automatic."""
    share: float
    """Of predictions, under the present certificate."""
    least_confidence: float | None
    """Of an automatic prediction. None while there is no certificate."""
    quizzes_needed: int
    """At least, for a first certificate."""

    @property
    def in_words(self) -> str:
        if self.least_confidence is not None:
            limit = f"an error of at most {100 * self.max_error:.3g}%"
            return f"{self.share:.0%} are certified for {limit}, from a confidence of {self.least_confidence:.3f}"
        if self.quizzes_needed:
            return f"none is certified; that takes at least {counted(self.quizzes_needed, 'more quiz', 'more quizzes')}"
        return "none, while the model doubts itself"


@dataclass(frozen=True)
class Figures:
    """What the quizzes say. None, or a missing class, means not known yet.

    Risks are shares of mistakes, or mean squared errors in regression.
    """

    served: Interval | None = None
    recent: Interval | None = None
    target: Interval | None = None
    """The served risk on the events that match the target filter."""
    current: Interval | None = None
    cross_entropy: Interval | None = None
    regret: Interval | None = None
    precision: Mapping[str, Interval] = field(default_factory=dict)
    recall: Mapping[str, Interval] = field(default_factory=dict)
    served_absolute: Interval | None = None
    current_absolute: Interval | None = None
    answered_share: float | None = None
    recent_regret: Interval | None = None
    """For each event."""
    auto: Interval | None = None
    """The risk of the automatic predictions."""
    recent_auto: Interval | None = None
    cost: Interval | None = None
    """For each served prediction, by `decisions.costs`."""
    baseline: BaselineFigures | None = None
    quizzes: int = 0
    """The answered ones, on which all this rests."""
    held_out_quizzes: int = 0
    """Those of them that test the current model."""
    machine_accuracy: Interval | None = None
    against: str = "people"
    """Whose answers count as the truth. With `machine`, every figure measures only agreement with it."""


@dataclass(frozen=True)
class Labeller:
    name: str | None
    source: str
    answers: int
    accuracy: Interval | None = None
    """Known only for people, and only where there are several."""
    recent_accuracy: Interval | None = None
    suspect: bool = False
    """Whether their recent answers are clearly worse than those of the others."""


def shown_labellers(labellers: Sequence[Labeller]) -> list[Labeller]:
    """A bounded number: the busiest, and the busiest suspects among the rest."""
    suspects = [each for each in labellers[_MOST_SHOWN:] if each.suspect]
    return [*labellers[:_MOST_SHOWN], *suspects[:_MOST_FURTHER_SUSPECTS]]


@dataclass(frozen=True)
class MachineStatus:
    budget: str
    requests: int
    open_requests: int
    balance: float


class Moment(NamedTuple):
    events: int
    query_rate: float | None
    budget_share: float | None
    served: Interval | None
    recent: Interval | None
    regret: Interval | None

    @classmethod
    def of(cls, learner: LearnerStatus) -> Self:
        figures = learner.figures
        return cls(
            learner.events, learner.query_rate, learner.budget_share, figures.served, figures.recent, figures.regret
        )


@dataclass(frozen=True)
class LearnerStatus:
    events: int
    unpredicted: int
    """Of the events, those whose prediction was null."""
    requests: Mapping[str, int]
    outcomes: Mapping[str, int]
    rejected: Mapping[str, int]
    expired: int
    open_requests: int
    waiting_labels: int
    query_rate: float | None
    gamma: float | None
    balance: float
    classes: int
    label_counts: Mapping[str, int]
    """The ledger's labels, by class."""
    label_delays: Histogram
    """Seconds from a request to its first answer."""
    oldest_open_seconds: float | None
    max_open: int
    task: str
    measure: Measure
    budget: str
    budget_share: float | None
    """The budget in requests per event."""
    depth: int | None
    growths: int
    model_version: int
    member_weights: Mapping[str, float]
    eliminations: Mapping[tuple[str, str], int]
    drifts: int
    disputes: int
    """Runs of answers that contradicted the earlier ones."""
    fields: Mapping[str, int]
    """Counts of the events' fields: `used`, `waiting` for labels to show their worth, and `left_out`."""
    unused_labels: Mapping[str, int]
    """Labels that are kept but that the model does without, by reason."""
    pseudo_regret_bound: float | None
    settled: bool | None
    figures: Figures
    automation: Automation | None = None
    labellers: Sequence[Labeller] = ()
    """The busiest first."""
    doubted_labels: int = 0
    """Those that count for less than half."""
    to_ask_again: int = 0
    """Events that have lost their label, and wait for the budget."""
    machine: MachineStatus | None = None
    label_trouble: str | None = None
    """The reason for which recent labels could not be used."""
    is_full: bool = False
    """Whether so many requests are open that asking pauses."""
    is_resting: bool = False
    """Under `requests.pause_when_settled`."""
    next_request: tuple[int | None, str] = 0, "events"
    """The events or seconds until the budget pays for one. None: never."""
    history: Sequence[Moment] = field(default=(), repr=False)
    reason: str = ""
    advice: str = ""
    """What it is waiting for, as one of a few words and as a sentence."""


@dataclass(frozen=True)
class Status:
    healthy: bool
    ready: bool
    scorer: ScorerStatus | None
    learner: LearnerStatus | None
    """None unless this process is the learner now, so that sums over replicas count everything once."""
    lag: Mapping[str, int] = field(default_factory=dict)
    """Messages not yet committed, by input topic of this process's roles."""
    batch_seconds: Histogram | None = None
    """From reading a batch of events to committing its predictions."""
    reachable: bool = True
    stage: str = "starting"
    """Why there is no `learner`: `starting`, `restoring`, `standing_by` or `scorer_only`."""
