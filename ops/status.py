"""Immutable pictures of a running scorer and learner, for metrics and reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from labelsieve.learners.interval import Interval


@dataclass(frozen=True)
class ScorerStatus:
    events: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)
    model_version: int | None = None


@dataclass(frozen=True)
class Figures:
    """What the quizzes say. None, or a missing class, means not known yet."""

    served: Interval | None = None
    recent: Interval | None = None
    current: Interval | None = None
    cross_entropy: Interval | None = None
    regret: Interval | None = None
    precision: Mapping[str, Interval] = field(default_factory=dict)
    recall: Mapping[str, Interval] = field(default_factory=dict)
    answered_share: float | None = None


@dataclass(frozen=True)
class LearnerStatus:
    events: int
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
    model_version: int
    member_weights: Mapping[str, float]
    eliminations: Mapping[tuple[str, str], int]
    drifts: int
    pseudo_regret_bound: float | None
    settled: bool | None
    figures: Figures


@dataclass(frozen=True)
class Status:
    healthy: bool
    ready: bool
    scorer: ScorerStatus | None
    learner: LearnerStatus | None
    """None unless this process is the learner now, so that sums over replicas count everything once."""
