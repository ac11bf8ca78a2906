"""The result of a replay, for programs and for people."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.status import BaselineFigures, Figures, LearnerStatus
from labelsieve.ops.units import error_in_label_units, in_label_units
from labelsieve.ops.wording import LEAK, QUIZ, REGRET, RISK, counted, number, span
from labelsieve.service.replay.run import Summary


def as_json(summary: Summary) -> dict[str, Any]:
    learner, figures = summary.learner, summary.learner.figures
    return {
        "events": summary.events,
        "labels": summary.labels,
        "unlabelled": summary.events - summary.labelled_events,
        "rejected": {cause.first.error.reason: cause.rows for cause in summary.left_out},
        "left_out": list(map(str, summary.left_out)),
        "error": summary.error,
        "risk": _bounds(figures.served),
        **summary.other_errors,
        "requests": dict(learner.requests),
        "machine": learner.machine
        and {
            "requests": learner.machine.requests,
            "labels": summary.machine_labels,
            "accuracy": _bounds(figures.machine_accuracy),
        },
        "hint": summary.hint,
        "leaks": list(summary.leaks),
        "measured_against": figures.against,
        "target_risk": _bounds(figures.target),
        "absolute_risk": _bounds(figures.served_absolute),
        "current_absolute_risk": _bounds(figures.current_absolute),
        "recent_risk": _bounds(figures.recent),
        "current_risk": _bounds(figures.current),
        "cross_entropy": _bounds(figures.cross_entropy),
        "regret": _bounds(figures.regret),
        "recent_regret": _bounds(figures.recent_regret),
        "pseudo_regret_bound": learner.pseudo_regret_bound,
        "precision": _nested(figures.precision),
        "recall": _nested(figures.recall),
        "cost": _bounds(figures.cost),
        "auto": learner.automation and asdict(learner.automation) | {"risk": _bounds(figures.auto)},
        "baseline": figures.baseline and {name: _nested(each) for name, each in vars(figures.baseline).items()},
        "quizzes_answered": figures.answered_share,
        "settled": learner.settled,
        "unpredicted": learner.unpredicted,
        "drifts": learner.drifts,
        "disputes": learner.disputes,
        "depth": learner.depth,
        "members": dict(learner.member_weights),
    }


def as_text(summary: Summary) -> str:
    learner = in_label_units(summary.learner)
    figures, requests, machine = learner.figures, sum(learner.requests.values()), learner.machine
    name, percent = learner.measure.error, learner.measure.percent
    error = summary.error and error_in_label_units(learner, summary.error)
    absolute, coverage = (summary.other_errors.get(name) for name in ("absolute_error", "interval_coverage"))
    unlabelled = summary.events - summary.labelled_events
    quizzes = counted(learner.requests["quiz"], "quiz", "quizzes")
    rows = {
        "Events": f"{summary.events:,}",
        "  without a label": unlabelled and f"{unlabelled:,}, left out of the true {name}",
        "  unpredicted": learner.unpredicted and f"{learner.unpredicted:,}" + ", counted as wrong" * percent,
        "Requests": f"{requests:,} ({requests / summary.events:.2%} of events; {quizzes})",
        "Labels": f"{summary.labels:,}",
        "Machine requests": machine and f"{machine.requests:,} ({machine.requests / summary.events:.2%} of events)",
        "  labels": machine and f"{summary.machine_labels:,}",
        "  estimated accuracy": describe(figures.machine_accuracy),
        f"True {name}": None if error is None else number(error, percent),
        f"Estimated {name}": describe(figures.served, percent),
        "  of recent predictions": describe(figures.recent, percent),
        "  on the targets": describe(figures.target, percent),
        "  of the current model": describe(figures.current, percent),
        "True absolute error": absolute and number(absolute),
        "Estimated absolute error": describe(figures.served_absolute, False),
        "Labels in their interval": coverage and f"{coverage:.1%}",
        "Estimated cross-entropy": describe(figures.cross_entropy, False),
        "Regret": describe(figures.regret, False),
        "  per recent event": describe(figures.recent_regret, percent),
        "Pseudo-regret bound": learner.pseudo_regret_bound and number(learner.pseudo_regret_bound),
        **_decision_rows(summary, learner),
        "Quizzes answered": figures.answered_share and f"{figures.answered_share:.0%}",
        "Disputed runs of answers": learner.disputes and f"{learner.disputes:,}",
        "More labels": {True: "no longer help", False: "still change the model", None: None}[learner.settled],
    }
    lines = [f"{name:<26}{value}" for name, value in rows.items() if value]
    lines += _class_table("Class", figures) + _class_table("Class, by the baseline", figures.baseline)
    if figures.served:
        lines += ["", QUIZ, RISK, *[REGRET] * bool(figures.regret)]
    if figures.served and figures.against == "machine":
        lines += ["No person has answered, so they measure agreement with the machine, and not the truth."]
    notes = [*filter(None, [summary.hint]), *map(str, summary.left_out)]
    notes += [f"The field {name!r} gives the label away. {LEAK}" for name in summary.leaks]
    return "\n".join([*notes, "", *lines] if notes else lines)


def _decision_rows(summary: Summary, learner: LearnerStatus) -> dict[str, str | None]:
    percent, truth, rows = learner.measure.percent, summary.other_errors, dict[str, str | None]()
    figures, auto = learner.figures, learner.automation
    if auto:
        rows["Automatic predictions"] = f"{auto.events:,} ({auto.events / summary.events:.1%} of events)"
        rows["  true error"] = f"{truth['auto_error']:.1%}" if "auto_error" in truth else None
        rows["  estimated error"] = describe(figures.auto)
        rows["  at the end"] = auto.in_words
    rows["True cost per event"] = number(truth["true_cost"]) if "true_cost" in truth else None
    rows["Estimated cost per event"] = describe(figures.cost, False)
    if baseline := figures.baseline:
        rows[f"Baseline's {learner.measure.error}"] = describe(baseline.risk, percent) or "not known"
        rows["  less that served"] = describe(baseline.served_difference, percent)
        rows["  less the current model"] = describe(baseline.current_difference, percent)
        rows["Baseline's cost per event"] = describe(baseline.cost, False)
    return rows


def _class_table(title: str, figures: Figures | BaselineFigures | None) -> list[str]:
    if not figures or not (classes := sorted({*figures.precision, *figures.recall})):
        return []
    lines = ["", f"{title:<26}{'Estimated precision':<28}Estimated recall"]
    for name in classes:
        precision, recall = (describe(each.get(name)) or "-" for each in (figures.precision, figures.recall))
        lines.append(f"{name if name.isprintable() else repr(name):<25} {precision:<28}{recall}")
    return lines


def describe(interval: Interval | None, percent: bool = True) -> str | None:
    if interval is None:
        return None
    return f"{number(interval.estimate, percent)} ({'exact' if interval.is_exact else span(interval, percent)})"


def _nested(figure: Interval | Mapping[str, Interval] | None) -> object:
    return {name: _bounds(each) for name, each in figure.items()} if isinstance(figure, Mapping) else _bounds(figure)


def _bounds(interval: Interval | None) -> dict[str, float] | None:
    return interval._asdict() if interval else None
