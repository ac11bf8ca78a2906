"""The status page, and the bounded history behind its charts. It shows figures and names, never events."""

import threading
from collections.abc import Sequence

from labelsieve.ops.charts import Line
from labelsieve.ops.headlines import Moment, query_rate_chart, regret_chart, risk_chart
from labelsieve.ops.rendering import render
from labelsieve.ops.status import Measure, Status, shown_labellers

_MOST_MOMENTS = 400


class History:
    """Moments spread evenly over the events since this process became the learner."""

    def __init__(self) -> None:
        self._moments: list[Moment] = []
        self._lock = threading.Lock()

    def including(self, status: Status) -> list[Moment]:
        """Take note of this status, and return all moments."""
        with self._lock:
            moments = self._moments
            if status.learner is None or not status.learner.events:
                moments.clear()
                return []
            now = Moment.of(status.learner)
            while moments and moments[-1].events >= now.events:
                moments.pop()
            if len(moments) > 1:
                least_gap = 2 * (now.events - moments[0].events) / _MOST_MOMENTS
                if moments[-1].events - moments[-2].events < least_gap:
                    moments.pop()
            moments.append(now)
            if len(moments) > _MOST_MOMENTS:
                crowded = min(
                    range(1, len(moments) - 1), key=lambda at: moments[at + 1].events - moments[at - 1].events
                )
                del moments[crowded]
            return list(moments)


def status_page(status: Status, moments: Sequence[Moment]) -> str:
    measure = status.learner.measure if status.learner else Measure()
    # At first all events are recent, and the two lines would be one.
    points = [(each.events, each.recent.estimate) for each in moments if each.recent and each.recent != each.served]
    recent = Line("Recent events", points, "second")
    charts = query_rate_chart(moments), risk_chart(moments, measure, recent), regret_chart(moments, measure)
    return render(
        "status.html",
        script="refresh.js",
        status=status,
        labellers=shown_labellers(status.learner.labellers) if status.learner else [],
        charts=charts,
        percent=measure.percent,
        error_name=measure.error,
    )
