"""The result of a replay, for programs and for people."""

from typing import Any

from labelsieve.learners.risk.interval import Interval
from labelsieve.service.replay.run import Summary


def as_json(summary: Summary) -> dict[str, Any]:
    learner, figures = summary.learner, summary.learner.figures
    return {
        "events": summary.events,
        "labels": summary.labels,
        "error": summary.error,
        "risk": _bounds(figures.served),
        **summary.other_errors,
        "requests": dict(learner.requests),
        "target_risk": _bounds(figures.target),
        "absolute_risk": _bounds(figures.served_absolute),
        "current_absolute_risk": _bounds(figures.current_absolute),
        "recent_risk": _bounds(figures.recent),
        "current_risk": _bounds(figures.current),
        "cross_entropy": _bounds(figures.cross_entropy),
        "regret": _bounds(figures.regret),
        "pseudo_regret_bound": learner.pseudo_regret_bound,
        "precision": {name: _bounds(interval) for name, interval in figures.precision.items()},
        "recall": {name: _bounds(interval) for name, interval in figures.recall.items()},
        "quizzes_answered": figures.answered_share,
        "settled": learner.settled,
        "unpredicted": learner.unpredicted,
        "drifts": learner.drifts,
        "disputes": learner.disputes,
        "depth": learner.depth,
        "members": dict(learner.member_weights),
    }


def as_text(summary: Summary) -> str:
    learner, figures = summary.learner, summary.learner.figures
    requests = sum(learner.requests.values())
    measure, (form, total_form) = (
        learner.measure.error.lower(),
        (".1%", ",.0f") if learner.measure.percent else [".4g"] * 2,
    )
    absolute, coverage = (summary.other_errors.get(name) for name in ("absolute_error", "interval_coverage"))
    rows = {
        "Events": f"{summary.events:,}",
        "  with a null prediction": learner.unpredicted and f"{learner.unpredicted:,}",
        "Requests": f"{requests:,} ({requests / summary.events:.2%} of events; {learner.requests['quiz']:,} quizzes)",
        "Labels": f"{summary.labels:,}",
        f"True {measure}": None if summary.error is None else f"{summary.error:{form}}",
        f"Estimated {measure}": describe(figures.served, form),
        "  of recent predictions": describe(figures.recent, form),
        "  of the target slice": describe(figures.target, form),
        "  of the final model": describe(figures.current, form),
        "True absolute error": absolute and f"{absolute:{form}}",
        "Estimated absolute error": describe(figures.served_absolute, form),
        "Labels in their interval": coverage and f"{coverage:.1%}",
        "Final cross-entropy": describe(figures.cross_entropy, ".3f"),
        "Regret": describe(figures.regret, total_form),
        "Pseudo-regret bound": learner.pseudo_regret_bound and f"{learner.pseudo_regret_bound:,.0f}",
        "Quizzes answered": figures.answered_share and f"{figures.answered_share:.0%}",
        "Disputed runs of answers": learner.disputes and f"{learner.disputes:,}",
        "More labels": {True: "no longer help", False: "still change the model", None: None}[learner.settled],
    }
    lines = [f"{name:<26}{value}" for name, value in rows.items() if value]
    if classes := sorted({*figures.precision, *figures.recall}):
        lines += ["", f"{'Class':<26}{'Precision':<28}Recall"]
        for name in classes:
            precision, recall = (describe(each.get(name)) or "-" for each in (figures.precision, figures.recall))
            lines.append(f"{name if name.isprintable() else repr(name):<25} {precision:<28}{recall}")
    if figures.served:
        lines += ["", "Estimates come from the requested labels alone, with 95% intervals in brackets."]
    return "\n".join(lines)


def describe(interval: Interval | None, form: str = ".1%") -> str | None:
    return f"{interval.estimate:{form}} ({interval.low:{form}} to {interval.high:{form}})" if interval else None


def _bounds(interval: Interval | None) -> dict[str, float] | None:
    return interval._asdict() if interval else None
