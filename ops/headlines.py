"""The three charts that the status page and the report share: query rate, error and regret over the stream."""

from collections.abc import Sequence

from labelsieve.ops.charts import Chart, Line, chart
from labelsieve.ops.status import Measure, Moment


def query_rate_chart(moments: Sequence[Moment]) -> Chart:
    lines = [
        Line("Requests per event", [(each.events, each.query_rate) for each in moments]),
        Line("Budget", [(each.events, each.budget_share) for each in moments], "reference"),
    ]
    return chart(
        "Query rate", "Requests per event. The advance lifts it above the budget at first.", "Events", lines, True
    )


def risk_chart(moments: Sequence[Moment], measure: Measure, beside: Line) -> Chart:
    lines = [Line("Estimated, all events so far", [(each.events, each.served) for each in moments]), beside]
    note = "Of the served predictions, with its 95% interval. The metrics call it risk."
    return chart(f"Estimated {measure.error}", note, "Events", lines, percent=measure.percent)


def regret_chart(moments: Sequence[Moment], measure: Measure) -> Chart:
    lines = [Line("Estimated, with its 95% interval", [(each.events, each.regret) for each in moments])]
    return chart(
        "Regret", f"What learning has cost: the {measure.total} served beyond the current model's.", "Events", lines
    )
