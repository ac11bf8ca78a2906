"""How much the learner wants from scorers."""

import math
from typing import NamedTuple, Self

from labelsieve.service.settings import Settings

SAMPLE_SIZE = 2000
"""Of the uniform sample of events that the learner keeps."""
_EVENTS_THAT_REPAY_DISTILLING = 16_000


class ScorerQuota(NamedTuple):
    """Shares of a scorer's events."""

    requests: float
    quizzes: float
    sample: float = 1.0
    screened: bool = True
    """False when the query rule must see every event."""

    @classmethod
    def wanted(cls, settings: Settings, budget_share: float, machine_share: float, events: int, screened: bool) -> Self:
        """The shares are requests for each event. The second is that of a machine beside people."""
        sample = _power_of_two(sample_share(events, budget_share))
        machine_share = _capped(machine_share) if machine_share and settings.machine_rate.per_second else machine_share
        if not settings.rate.per_second:
            return cls(min(budget_share + machine_share, 1), budget_share * settings.quiz_share, sample, screened)
        quizzes = min(_power_of_two(budget_share) * settings.quiz_share, 0.02)
        return cls(min(_capped(budget_share) + machine_share, 1), quizzes, sample, screened)

    @property
    def repays_distilling(self) -> bool:
        """Whether a model will score enough events before a label replaces it."""
        return self.requests * _EVENTS_THAT_REPAY_DISTILLING <= 1

    @property
    def trickle_candidates(self) -> float:
        """The share of events to pass on where batches are too small to choose within."""
        return min(max(8 * self.requests, 0.01), 1.0)

    def far_from(self, other: ScorerQuota) -> bool:
        """Whether the difference is worth publishing a model for."""
        return any(a > 2 * b or b > 2 * a for a, b in zip(self, other, strict=True))


def sample_share(events: int, requests_per_event: float) -> float:
    """The next event's chance of being sampled. It stops falling, so that old events give way in the end."""
    return min(max(SAMPLE_SIZE / max(events, 1), min(requests_per_event, 0.01)), 1.0)


def _capped(share: float) -> float:
    """After a quiet spell a rate is large per event; caps keep the next burst from flooding the learner."""
    return min(_power_of_two(share), 0.25)


def _power_of_two(share: float) -> float:
    return 2.0 ** math.ceil(math.log2(share)) if share > 0 else 0.0
