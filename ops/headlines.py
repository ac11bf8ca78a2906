"""The three charts that the status page and the report share: query rate, risk and regret over the stream."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.charts import Chart, Line, chart
from labelsieve.ops.status import LearnerStatus, Measure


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


def query_rate_chart(moments: Sequence[Moment]) -> Chart:
    lines = [
        Line("Requests per event", [(each.events, each.query_rate) for each in moments]),
        Line("Budget", [(each.events, each.budget_share) for each in moments], "reference"),
    ]
    return chart("Query rate", "The start-up advance lifts it above the budget at first.", "Events", lines, True)


def risk_chart(moments: Sequence[Moment], measure: Measure, beside: Line) -> Chart:
    lines = [Line("Estimate, all events so far", [(each.events, each.served) for each in moments]), beside]
    note = f"{measure.error} of served predictions, with its 95% interval."
    return chart("Risk", note, "Events", lines, percent=measure.percent)


def regret_chart(moments: Sequence[Moment], measure: Measure) -> Chart:
    lines = [Line("Estimate and 95% interval", [(each.events, each.regret) for each in moments])]
    return chart("Regret", f"{measure.total} served beyond the current model's.", "Events", lines)
