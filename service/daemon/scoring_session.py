"""A scorer connected to the log: read events, score them, commit, and follow the model topic."""

import threading
import time
from contextlib import ExitStack, closing

from labelsieve.service.daemon.following_models import ModelFollower
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.topics import scorer_group
from labelsieve.streams.transport import Transport, TransportError, lose_position

_SLICE = 5000
"""Events scored together. More would only make the temporaries larger."""
_FIRST_LIMIT, _MAX_LIMIT = 200, 10_000
_BATCH_SECONDS = 0.2
"""Batches are sized to take about this long: a commit costs some milliseconds whatever it holds."""


class ScoringSession:
    """Lasts until a TransportError. The scorer outlives it, with its model and its committed counts."""

    def __init__(self, settings: Settings, transport: Transport, scorer: Scorer, stop: threading.Event) -> None:
        self._scorer = scorer
        self._limit = _FIRST_LIMIT
        self.last_batch_seconds: float | None = None
        """From reading the last batch to committing it. None if it was empty."""
        _check_positions(settings, transport)
        with ExitStack() as opened:
            self._models = opened.enter_context(closing(ModelFollower(settings, transport, scorer, stop)))
            self._member = opened.enter_context(
                closing(transport.join(scorer_group(settings), settings.topic("events")))
            )
            self.close = opened.pop_all().close

    def joined(self) -> bool:
        return self._member.joined()

    def step(self, timeout: float) -> bool:
        """Score and commit one batch. Returns whether it was full, so that more is probably waiting."""
        records = self._member.read(self._limit, timeout)
        read_at = time.monotonic()
        self._models.step(timeout=0)
        committed, started = self._scorer.status(), time.monotonic()
        messages = []
        try:
            for start in range(0, len(records), _SLICE):
                messages += self._scorer.process(records[start : start + _SLICE])
            seconds = time.monotonic() - started
            self._member.commit(messages)
        except TransportError:
            self._scorer.rewind(committed)
            raise
        self.last_batch_seconds = time.monotonic() - read_at if records else None
        full = len(records) == self._limit
        if seconds > _BATCH_SECONDS:
            self._limit = max(self._limit // 2, 10)
        elif full and seconds < _BATCH_SECONDS / 2:
            self._limit = min(self._limit * 2, _MAX_LIMIT)
        return full


def _check_positions(settings: Settings, transport: Transport) -> None:
    """Kafka drops a group's offsets after a week without members, and when their topic is deleted."""
    has_scored = any(transport.ends([settings.topic("candidates")]).values())
    if has_scored and not transport.committed(scorer_group(settings)):
        cause = (
            f"Events have been scored before, but the group {scorer_group(settings)} has no offsets: they expired, "
            f"or {settings.topic('events')} was recreated. Any events that it still holds would be scored again"
        )
        lose_position(cause, settings.kafka.reset_lost_positions)
