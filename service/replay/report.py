"""The replays behind `replay --report`: the chosen strategy and random picks, at several budgets."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.progress import Progress

from labelsieve.ops.report import BudgetRuns, ClassCounts, Run, Segment, Side, report_page, verdict
from labelsieve.ops.status import Moment
from labelsieve.ops.units import error_in_label_units, in_label_units, moment_in_label_units
from labelsieve.service.replay.labelled_file import LabelledFile
from labelsieve.service.replay.run import Replay
from labelsieve.service.replay.true_error import ClassTruth
from labelsieve.service.settings import Rate, Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.unpacking import UTF8
from labelsieve.streams.files.write import refuse_to_overwrite, replacing

_SEEDS = 3
_STRETCHES = 25


def write_report(
    out: Path,
    file: Path,
    label: str,
    settings: Settings,
    batch: int,
    delay: int,
    budgets: Sequence[str] = (),
    machine: str | None = None,
    encoding: str = UTF8,
) -> str:
    """Returns the verdict. Without `budgets`, the budget is compared with a third of it and with three times it."""
    refuse_to_overwrite(out, file)
    if settings == _random(settings):
        raise UserError("a report compares a strategy with random picks, so it needs another strategy than random")
    seeds = {budget: _SEEDS if budget == settings.budget else 1 for budget in _budgets(settings.budget, budgets)}
    source = LabelledFile(file, label, encoding, settings.events)
    rows = sum(map(len, source.events()))
    console = Console(stderr=True)
    with (
        replacing(out) as draft,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("Replays for the report", total=2 * sum(seeds.values()))

        def side(variant: Settings, budget: str) -> Side:
            runs = []
            for seed in range(settings.seed, settings.seed + seeds[budget]):
                seeded = variant.model_copy(update={"budget": budget, "seed": seed})
                runs.append(_Recorder(Replay(seeded, batch, delay, machine, encoding), rows).run(source))
                progress.advance(task)
            return Side(runs)

        trials = {
            budget: BudgetRuns(budget, side(settings, budget), side(_random(settings), budget)) for budget in seeds
        }
        conditions = (
            f"Label column {label}, strategy {settings.model.strategy}, budget {settings.budget}, "
            f"quiz share {settings.quiz_share:g}, batch {batch:,}, delay {delay:,}"
        )
        page = report_page(file.name, conditions, trials[settings.budget], list(trials.values()))
        draft.write_text(page, encoding="utf-8", errors="replace")
    measure = trials[settings.budget].selected.runs[0].measure
    judged = verdict(trials[settings.budget], measure.percent, measure.error)
    return f"{judged.headline}. {judged.detail}"


def _budgets(chosen: str, others: Sequence[str]) -> list[str]:
    share = _share(chosen)
    others = others or [f"{100 * each:.3g}%" for each in (share / 3, min(3 * share, 1))]
    by_share = {_share(budget): budget.strip() for budget in others} | {share: chosen}
    return [by_share[each] for each in sorted(by_share)]


def _share(budget: str) -> float:
    try:
        rate = Rate.parse(budget)
    except ValueError:
        rate = None
    if rate is None or rate.per_second:
        raise UserError(f"a report's budgets are shares of the rows, such as 3%, and {budget!r} is not one")
    return rate.per_event


def _random(settings: Settings) -> Settings:
    return settings.model_copy(update={"model": settings.model.model_copy(update={"strategy": "random"})})


class _Recorder:
    def __init__(self, replay: Replay, rows: int) -> None:
        self._replay = replay
        self._rows = rows
        self._stretches: list[Segment] = []
        self._losses: list[tuple[float, int]] = []
        self._names: dict[str, str] = {}
        self._last_class: str | None = None
        self._class_changes = 0
        self._pairs: Counter[tuple[str, str | None]] = Counter()
        """Rows by their true and their predicted class."""

    def run(self, file: LabelledFile) -> Run:
        summary = self._replay.run(file.parts(), self._on_batch)
        if not summary.labelled_events:
            raise file.without_labels(summary.left_out)
        if summary.error is None:
            raise UserError(summary.hint or f"no row of {file.path} has both a prediction and a label")
        recall = {self._key(name): interval for name, interval in summary.learner.figures.recall.items()}
        bought = Counter(self._key(self._replay.truth.label(row)) for row in self._replay.requested)
        rows: Counter[str] = Counter()
        predicted: Counter[str | None] = Counter()
        for (true, said), count in self._pairs.items():
            rows[true] += count
            predicted[said] += count
        classes = {
            self._names[key]: ClassCounts(count, predicted[key], self._pairs[key, key], bought[key], recall.get(key))
            for key, count in rows.most_common()
        }
        learner, truths = in_label_units(summary.learner), summary.other_errors
        error = error_in_label_units(learner, truths.get("true_cost", summary.error))
        return Run(summary.labels, error, self._stretches, classes, learner, self._class_changes, truths, summary.hint)

    def _on_batch(self, rows: Sequence[Event], served: Predictions) -> None:
        replay = self._replay
        if losses := [loss for loss in replay.truth.costs if loss is not None]:
            self._losses.append((fmean(losses), len(losses)))
        for row, said in enumerate(served.values, replay.events - len(rows)):
            if (key := self._key(label := replay.truth.label(row))) is not None:
                self._names.setdefault(key, str(label))
                self._pairs[key, self._key(said)] += 1
                self._class_changes += self._last_class not in (None, key)
                self._last_class = key
        while len(self._stretches) < replay.events * _STRETCHES // self._rows:
            error = fmean(*zip(*self._losses, strict=True)) if self._losses else None
            learner = replay.learner.status()
            errors = (each and error_in_label_units(learner, each) for each in (replay.truth.error, error))
            self._stretches.append(Segment(moment_in_label_units(learner, Moment.of(learner)), replay.labels, *errors))
            self._losses = []

    def _key(self, label: object) -> str | None:
        """None for no label, and in regression."""
        truth = self._replay.truth
        return truth.key(label) if label is not None and isinstance(truth, ClassTruth) else None
