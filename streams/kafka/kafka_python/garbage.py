"""Collects the reference cycles that kafka-python leaves with each fetch and each poll that times out.

They hold whole responses, and the frames of the callers with their batches. The collector counts objects and not bytes,
so left to itself it would let them grow to gigabytes.
"""

import gc
import time

_LEAST_PAUSE_SECONDS = 1.0
_MOST_TIME_SHARE = 0.02


class _Collector:
    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, started = time.monotonic() + _LEAST_PAUSE_SECONDS, time.thread_time()
        gc.collect()
        self._due = max(self._due, time.monotonic() + (time.thread_time() - started) / _MOST_TIME_SHARE)


collect_when_due = _Collector()
