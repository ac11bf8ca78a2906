"""Spaces out the learner's recurring writes, so that they stay small beside the events."""

import math
from collections.abc import Hashable

_SHARE_OF_EVENTS = 0.15


class Throttle:
    """The larger the last write, the longer the wait."""

    def __init__(self, seconds: float, bytes_per_second: float = math.inf) -> None:
        self._seconds = seconds
        self._bytes_per_second = bytes_per_second
        self._waiting = (0.0, 0.0)

    def due(self, now: float) -> bool:
        since, until = self._waiting
        return not since <= now < until  # Also when the clock has been set back.

    def wrote(self, now: float, size: int = 0) -> None:
        self._waiting = (now, now + max(self._seconds, size / self._bytes_per_second))


class ModelThrottle:
    """A model that has changed only a little also waits until several times its size in events has come."""

    def __init__(self, seconds: float, bytes_per_second: float) -> None:
        self._throttle = Throttle(seconds, bytes_per_second)
        self._stage: Hashable = None
        self._event_bytes_due = 0.0

    def due(self, now: float, stage: Hashable, event_bytes: float, idle: bool) -> bool:
        return self._throttle.due(now) and (idle or stage != self._stage or event_bytes >= self._event_bytes_due)

    def wrote(self, now: float, size: int, stage: Hashable, event_bytes: float) -> None:
        self._throttle.wrote(now, size)
        self._stage, self._event_bytes_due = stage, event_bytes + size / _SHARE_OF_EVENTS
