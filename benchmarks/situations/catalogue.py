"""The situations. Each turns a clean script into a pair: the situation, and a twin that lacks the same information."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from statistics import pstdev
from typing import NamedTuple

from benchmarks.situations.script import BUDGET, Row, Script
from labelsieve.streams.decoding.decoder import Event

Pair = tuple[Script, Script] | None
"""None where the stream cannot have the situation."""

IMPORTED = 1500
FOOTER = (
    " -- This message and any attachments are meant only for the person to whom they are addressed, and may hold"
    " information that is confidential or protected by law. If it has reached you by mistake, please tell the sender at"
    " once, delete it from your system, and do not copy it or pass it on to anybody. We check our outgoing mail for"
    " viruses, but accept no liability for damage that it may cause. Any views expressed are the author's own, and not"
    " necessarily those of the company. Registered office: 12 Example Street. Please think before you print this page."
)


class Situation(NamedTuple):
    make: Callable[[Script], Pair]
    allowance: float
    """The error that it may cost beyond its twin's."""
    spends: bool
    """False where it is right to leave budget unspent."""


SITUATIONS: dict[str, Situation] = {}


def situation(points: float = 1, spends: bool = True) -> Callable[[Callable[[Script], Pair]], Callable[[Script], Pair]]:
    def register(make: Callable[[Script], Pair]) -> Callable[[Script], Pair]:
        SITUATIONS[make.__name__.replace("_", "-")] = Situation(make, points / 100, spends)
        return make

    return register


# Labels that nobody requested


def _imported(clean: Script, *parts: list[Row]) -> Script:
    """The import is judged at once, before requests can make up for it."""
    return replace(clean, rows=clean.judging(0).rows[:1500], taught={0: parts})


def _by_class(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.label)


def _of_a_rare_class(clean: Script) -> list[Row]:
    return [row for row in clean.spare if row.label == clean.classes[:10][-1]][:600]


@situation()
def import_sorted_by_class(clean: Script) -> Pair:
    return _imported(clean, _by_class(clean.spare[:IMPORTED])), _imported(clean, clean.spare[:IMPORTED])


@situation()
def import_sorted_in_parts(clean: Script) -> Pair:
    rows = _by_class(clean.spare[:IMPORTED])
    parts = [rows[start : start + 50] for start in range(0, len(rows), 50)]
    return _imported(clean, *parts), _imported(clean, clean.spare[:IMPORTED])


@situation()
def import_by_class_in_mid_stream(clean: Script) -> Pair:
    """Events go on between the parts."""
    rows, start, late = clean.spare[:IMPORTED], clean.at(0.2), clean.judging(0.5, 0.75)
    parts = [list(part) for _, part in groupby(_by_class(rows), key=lambda row: row.label)]
    taught = {start + 50 * turn: parts[turn::10] for turn in range(10)}
    return replace(late, taught=taught), replace(late, taught={start: [rows]})


@situation()
def import_sorted_by_a_field(clean: Script) -> Pair:
    rows, name = clean.spare[:IMPORTED], next(iter(clean.rows[0].event))
    return _imported(clean, sorted(rows, key=lambda row: row.event[name])), _imported(clean, rows)


@situation(points=0)
def fair_warm_start(clean: Script) -> Pair:
    """Its twin has a third as many labels."""
    return _imported(clean, clean.spare[:IMPORTED]), _imported(clean, clean.spare[: IMPORTED // 3])


@situation()
def one_class_imported(clean: Script) -> Pair:
    return replace(clean, taught={clean.at(1 / 3): [_of_a_rare_class(clean)]}), clean


@situation()
def one_class_trickles_in(clean: Script) -> Pair:
    rows, starts = _of_a_rare_class(clean), range(0, len(clean.rows), 50)
    parts = {start: rows[turn :: len(starts)] for turn, start in enumerate(starts)}
    return replace(clean, taught={start: [part] for start, part in parts.items() if part}), clean


@situation()
def one_class_beside_a_warm_start(clean: Script) -> Pair:
    fair, rare = clean.spare[-300:], _of_a_rare_class(replace(clean, spare=clean.spare[:-300]))
    return replace(clean, taught={0: [fair, rare]}), replace(clean, taught={0: [fair]})


@situation()
def outcomes_show_a_lasting_swap(clean: Script) -> Pair:
    """One event in ten gets its label unasked, after it was predicted."""

    def with_outcomes(script: Script) -> Script:
        starts = range(50, len(script.rows), 50)
        return replace(script, taught={start: [script.rows[start - 5 : start]] for start in starts})

    swapped, _ = _swapped_for_good(clean)
    return with_outcomes(swapped), _swapped_for_good(clean)[1]


# Labellers


def _swap(script: Script) -> Callable[[str], str]:
    first, second, *_ = script.classes
    return lambda label: {first: second, second: first}.get(label, label)


def _slip(clean: Script, answers: int, answer: Callable[[Row], str]) -> tuple[Script, Script]:
    """The twin's labeller skips those answers. Both are judged from the first of them."""
    clean = clean.judging(0.55)
    start = clean.at(0.55)
    return clean.with_answers(answer, start, answers), clean.with_answers(lambda _: None, start, answers)


def _swapped_for_good(clean: Script) -> tuple[Script, Script]:
    """The twin starts afresh 60 labels after the swap. Both are judged from 20 labels after that."""
    swap, start = _swap(clean), clean.at(0.45)
    fresh = start + round(60 / BUDGET)
    late = clean.judging((fresh + 20 / BUDGET) / len(clean.rows))
    swapped = late.changed(lambda row: row._replace(label=swap(row.label), answer=swap(row.label)), start)
    return swapped, swapped.with_rows(swapped.rows[fresh:]).with_settings(advance=1)


@situation()
def keys_swapped_for_7_answers(clean: Script) -> Pair:
    swap = _swap(clean)
    return _slip(clean, 7, lambda row: swap(row.label))


@situation(points=3)
def keys_swapped_for_30_answers(clean: Script) -> Pair:
    swap = _swap(clean)
    return _slip(clean, 30, lambda row: swap(row.label))


@situation(points=0)
def classes_swap_for_good(clean: Script) -> Pair:
    return _swapped_for_good(clean)


@situation(points=3)
def key_stuck_for_30_answers(clean: Script) -> Pair:
    stuck = clean.classes[1]
    return _slip(clean, 30, lambda _: stuck)


@situation(points=3)
def careless_for_60_answers(clean: Script) -> Pair:
    draw, classes = clean.random(), clean.classes
    return _slip(clean, 60, lambda _: draw.choice(classes))


@situation(points=3)
def one_careless_labeller_in_five(clean: Script) -> Pair:
    def team(careless: Callable[[], str | None]) -> Script:
        turns = clean.random()
        return replace(clean, noisy=True).with_answers(lambda row: careless() if turns.random() < 0.2 else row.label)

    draw, classes = replace(clean, seed=clean.seed + 1000).random(), clean.classes
    return team(lambda: draw.choice(classes)), team(lambda: None)


@situation()
def answers_corrected_later(clean: Script) -> Pair:
    return replace(clean, slips=0.05), clean


@situation()
def labellers_start_late(clean: Script) -> Pair:
    late = clean.judging(0.5)
    return replace(late, first_answer_at=clean.at(0.3)), replace(late, delay=clean.at(0.3)).judging(0.5)


# Events


def _with_ids(script: Script, identifier: Callable[[int], object]) -> Script:
    return script.with_rows(
        row._replace(event=row.event | {"id": identifier(at)}) for at, row in enumerate(script.rows)
    )


def _interleaved(clean: Script, other: Callable[[Row], Row]) -> Script:
    """Twice the events, at half the budget."""
    rows = chain.from_iterable((row, other(row)._replace(judged=False)) for row in clean.rows)
    return replace(clean.with_rows(rows), batch=2 * clean.batch, delay=2 * clean.delay).with_settings(budget="2.5%")


def _texts(script: Script, change: Callable[[str], str]) -> Script:
    return script.with_events(lambda event: {name: change(value or "") for name, value in event.items()})


@situation()
def ids_name_entities(clean: Script) -> Pair:
    return _with_ids(clean, lambda at: f"customer-{at % 25}"), clean


@situation()
def every_event_sent_twice(clean: Script) -> Pair:
    return _interleaved(_with_ids(clean, str), lambda row: row), clean


@situation(points=3)
def texts_share_a_footer(clean: Script) -> Pair:
    return None if clean.numbers or len(clean.rows[0].event) > 1 else (_texts(clean, lambda text: text + FOOTER), clean)


@situation(points=3)
def texts_fill_in_templates(clean: Script) -> Pair:
    if clean.numbers or len(clean.rows[0].event) > 1:
        return None
    draw, words = clean.random(), FOOTER.split()
    forms = [(" ".join(draw.sample(words, 30)), " ".join(draw.sample(words, 40))) for _ in range(4)]
    return _texts(clean, lambda text: f" {text} ".join(draw.choice(forms))), clean


@situation()
def half_are_copies_and_answers_lag(clean: Script) -> Pair:
    """The copied event is one that the model finds hard: its nearest neighbours are no help."""
    lagging, draw = replace(clean, delay=1000).judging(0.5), clean.random()
    spreads = {name: pstdev(row.event[name] or 0 for row in clean.rows) for name in clean.numbers}
    first, second = (next(row for row in clean.rows if row.label == name) for name in clean.classes[:2])
    between = first.event | {name: (first.event[name] + second.event[name]) / 2 for name in spreads}

    def copy(_: Row) -> Row:
        return first._replace(
            event=between | {name: draw.gauss(between[name], 0.01 * spreads[name]) for name in spreads}
        )

    return _interleaved(lagging, copy), lagging


@situation(spends=False)
def few_distinct_events(clean: Script) -> Pair:
    """Forty events recur, and one answer in five is wrong. In the twin a further field makes each event differ."""
    draw, classes = clean.random(), clean.classes
    recurring = clean.with_rows(draw.choice(clean.rows[:40])._replace(judged=row.judged) for row in clean.rows)
    noisy = replace(recurring, noisy=True).with_answers(
        lambda row: draw.choice(classes) if draw.random() < 0.2 else row.label
    )
    return noisy, noisy.with_events(lambda event: event | {"jitter": draw.random()})


@situation(points=2)
def one_class_in_a_long_run(clean: Script) -> Pair:
    """It is judged on what follows. In the twin the labeller skips the run."""
    start, late = clean.at(0.5), clean.judging(0.5)
    run = [row._replace(judged=False) for row in clean.spare if row.label == clean.classes[0]][:2000]
    twin_run = [row._replace(answer=None) for row in run]
    return tuple(late.with_rows([*late.rows[:start], *each, *late.rows[start:]]) for each in (run, twin_run))


@situation(points=2)
def class_vanishes_and_returns(clean: Script) -> Pair:
    late, gone, absent = clean.judging(0.7), clean.classes[1], range(clean.at(0.3), clean.at(0.7))
    rows = [row for at, row in enumerate(late.rows) if row.label != gone or at not in absent]
    skipped = len(rows) - (len(late.rows) - absent.stop)
    return late.with_rows(rows), late.with_rows(rows).changed(
        lambda row: row._replace(answer=None), absent.start, skipped
    )


@situation(points=2)
def new_class_appears(clean: Script) -> Pair:
    """The twin starts when the class does."""
    late, new, start = clean.judging(0.6), clean.classes[1], clean.at(0.4)
    rows = [row for at, row in enumerate(late.rows) if row.label != new or at >= start]
    return late.with_rows(rows), late.with_rows(late.rows[start:]).with_settings(advance=1)


@situation()
def weekly_cycles(clean: Script) -> Pair:
    """Over eight weeks, one class is three times as common at weekends. The twin has the same events in no cycle."""
    draw, busy, week, rows = clean.random(), clean.classes[1], len(clean.rows) // 8, []
    for start in range(0, len(clean.rows), week):
        part = clean.rows[start : start + week]
        rows += sorted(part, key=lambda row: draw.random() ** (1 / 3 if row.label == busy else 1))
    first, step = datetime(2024, 1, 1, tzinfo=UTC), timedelta(weeks=1) / week
    timed = (row._replace(event=row.event | {"at": (first + at * step).isoformat()}) for at, row in enumerate(rows))
    return clean.with_rows(timed), clean


def _changes_shape(clean: Script, change: Callable[[Event], Event]) -> tuple[Script, Script]:
    """The twin starts afresh at the change. Both are judged from 40 labels after it."""
    start = clean.at(0.4)
    changed = clean.judging((start + 40 / BUDGET) / len(clean.rows)).with_events(change, start)
    return changed, changed.with_rows(changed.rows[start:]).with_settings(advance=1)


@situation(points=2)
def units_change(clean: Script) -> Pair:
    names = clean.numbers[::3]
    return _changes_shape(clean, lambda e: e | {name: 1000 * e[name] for name in names}) if names else None


@situation(points=2)
def fields_are_renamed(clean: Script) -> Pair:
    return _changes_shape(clean, lambda event: {f"new_{name}": value for name, value in event.items()})


@situation(points=2)
def fields_go_missing(clean: Script) -> Pair:
    gone = list(clean.rows[0].event)[1::2]
    return _changes_shape(clean, lambda e: {name: e[name] for name in e if name not in gone}) if gone else None


@situation()
def sentinel_values(clean: Script) -> Pair:
    """One number in fifty is -999999, and null in the twin."""

    def spoiled(value: float | None) -> Script:
        draw, names = clean.random(), clean.numbers
        return clean.with_events(lambda event: event | {name: value for name in names if draw.random() < 0.02})

    return (spoiled(-999_999.0), spoiled(None)) if clean.numbers else None


# The way it is run


@situation()
def large_batches(clean: Script) -> Pair:
    """Its twin has small batches whose answers come as late."""
    return replace(clean, batch=1000), replace(clean, delay=950)


@situation()
def restarts(clean: Script) -> Pair:
    return replace(clean, restart_every=1000), clean


@situation(points=2)
def burst_then_silence(clean: Script) -> Pair:
    """Under a rate, with a second for each row, a burst of 2,000 comes at once. Its twin has the budget as a share."""
    return replace(clean, batch=400).with_settings(budget="3/minute"), replace(clean, batch=400)


@situation(points=2, spends=False)
def pause_when_settled_and_a_lasting_swap(clean: Script) -> Pair:
    swapped, twin = _swapped_for_good(clean)
    return swapped.with_settings(requests={"pause_when_settled": True}), twin


@situation(points=2, spends=False)
def stop_when_sure_and_a_lasting_swap(clean: Script) -> Pair:
    swapped, twin = _swapped_for_good(clean)
    return swapped.with_settings(requests={"stop_when_sure": True}), twin


@situation(points=3)
def small_capacity_and_swapped_keys(clean: Script) -> Pair:
    swap = _swap(clean)
    return _slip(clean.with_settings(model={"capacity": 100}), 30, lambda row: swap(row.label))


@situation(points=3)
def late_answers_and_swapped_keys(clean: Script) -> Pair:
    swap = _swap(clean)
    return _slip(replace(clean, delay=500), 30, lambda row: swap(row.label))


@situation(points=2)
def balanced_goal_and_a_sorted_import(clean: Script) -> Pair:
    return import_sorted_by_class(clean.with_settings(model={"goal": "balanced"}))


@situation()
def no_quizzes_and_entity_ids(clean: Script) -> Pair:
    return ids_name_entities(clean.with_settings(quiz_share=0))
