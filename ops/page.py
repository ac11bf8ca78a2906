"""The status page. It shows figures and names, never events."""

from labelsieve.ops.advice import advice_for
from labelsieve.ops.charts import Line
from labelsieve.ops.headlines import query_rate_chart, regret_chart, risk_chart
from labelsieve.ops.rendering import render
from labelsieve.ops.status import Measure, Status, shown_labellers
from labelsieve.ops.units import in_label_units


def status_page(status: Status, links_to_labelling: bool = False) -> str:
    learner = status.learner and in_label_units(status.learner)
    measure, moments = (learner.measure, learner.history) if learner else (Measure(), ())
    # At first all events are recent, and the two lines would be one.
    points = [(each.events, each.recent.estimate) for each in moments if each.recent and each.recent != each.served]
    recent = Line("Estimated, recent events", points, "second")
    return render(
        "status.html",
        script="refresh.js",
        status=status,
        learner=learner,
        advice=advice_for(status),
        links_to_labelling=links_to_labelling,
        labellers=shown_labellers(learner.labellers) if learner else [],
        charts=[query_rate_chart(moments), risk_chart(moments, measure, recent), regret_chart(moments, measure)],
        percent=measure.percent,
        error_name=measure.error,
    )
