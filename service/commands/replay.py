"""`labelsieve replay`: try the daemon on a labelled file."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.service.commands.options import Config, Goal, Seed, Targets, TaskName
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.service.replay.run import Summary
    from labelsieve.service.settings import Settings

DEFAULT_BUDGET = "3%"

app = typer.Typer()


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines or Parquet, gzipped or not.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column that holds the true label.")],
    budget: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The share of rows to label.", show_default=DEFAULT_BUDGET)
    ] = None,
    quiz_share: Annotated[
        float | None, typer.Option(min=0, max=1, help="The part of the budget for quizzes.", show_default="0.2")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="Events decided together; answers come after the batch.")] = 50,
    delay: Annotated[int, typer.Option(min=0, help="Further events before an answer comes.")] = 0,
    seed: Seed = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="ntk, random, frozen, galaxy, margin, itl, vtl, ctl or paper-*.", show_default="ntk"
        ),
    ] = None,
    goal: Goal = None,
    targets: Targets = None,
    task: TaskName = None,
    max_error: Annotated[
        float | None, typer.Option(metavar="0.03", help="Mark the predictions that are safe to act on at this error.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Another model's predictions, to measure beside ours.")
    ] = None,
    machine_label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A machine's answers, revealed as it is asked. No feature.")
    ] = None,
    machine_budget: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The share of rows to ask the machine about, such as 30%.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a report that compares budgets and random selection.")
    ] = None,
    report_budgets: Annotated[
        str, typer.Option(metavar="SHARES", help="The budgets that the report compares, such as 1%,3%,10%.")
    ] = "",
    decisions: Annotated[
        Path | None, typer.Option(metavar="OUT.jsonl", help="Write each row's prediction and request.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print only a JSON summary.")] = False,
    config: Config = None,
) -> None:
    """Run a labelled file in row order, revealing a label only when it is requested."""
    from labelsieve.service.settings import MachineOptions, Rate
    from labelsieve.streams.files.write import refuse_to_overwrite

    overrides = {"budget": budget, "quiz_share": quiz_share, "seed": seed, "task": task}
    tables = {"model": {"strategy": strategy, "goal": goal}, "targets": {"file": targets}}
    aims = {
        "decisions": {"max_error": max_error},
        "baseline": {"field": baseline},
        "machine": {"budget": machine_budget},
    }
    settings = _with_baseline_column(configured(config, quiet=True, **overrides, **tables, **aims), file, label)
    if machine_label:
        machine_label = _machine_column(settings, file, label, machine_label)
    elif machine_budget:
        raise UserError("--machine-budget needs --machine-label, the column with the machine's answers")
    else:
        settings = settings.model_copy(update={"machine": MachineOptions()})
    if budget is None and Rate.parse(settings.budget).per_second:
        settings = settings.model_copy(update={"budget": DEFAULT_BUDGET})
    for output in filter(None, (decisions, report)):
        refuse_to_overwrite(output, *filter(None, (file, targets, config)))
    if report:
        from labelsieve.service.replay.report import write_report

        budgets = report_budgets.split(",") if report_budgets else ()
        typer.echo(write_report(report, file, label, settings, batch, delay, budgets, machine_label), err=json)
    summary = _run(file, label, settings, batch, delay, decisions, machine_label)

    import msgspec

    from labelsieve.service.replay.summary import as_json, as_text

    print(msgspec.json.format(msgspec.json.encode(as_json(summary)), indent=0).decode() if json else as_text(summary))


def _with_baseline_column(settings: Settings, file: Path, label: str) -> Settings:
    from labelsieve.service.decision_options import BaselineOptions

    if (field := settings.baseline.field) is None:
        return settings
    return settings.model_copy(update={"baseline": BaselineOptions(field=_column(file, label, field, nested=True))})


def _machine_column(settings: Settings, file: Path, label: str, name: str) -> str:
    if settings.machine.budget is None:
        raise UserError("--machine-label needs --machine-budget, such as 30%")
    if (found := _column(file, label, name, nested=False)) == settings.baseline.field:
        raise UserError("--machine-label and --baseline name one column, which is hidden until the machine is asked")
    return found


def _column(file: Path, label: str, name: str, nested: bool) -> str:
    """Its name may be spelled as freely as the label's."""
    from labelsieve.service.targets import lookup
    from labelsieve.streams.decoding.event_batch import keys_of
    from labelsieve.streams.files.columns import LABEL, find_column, missing_column
    from labelsieve.streams.files.read import read_chunks

    names: set[str] = set()
    for rows in read_chunks(file, label):
        names |= keys_of(rows) - {LABEL}
        if found := find_column(names, name):
            return found
        if nested and "." in name and any(lookup(row, name) is not None for row in rows):
            return name
    raise missing_column(sorted(names), name)


def _run(
    file: Path, label: str, settings: Settings, batch: int, delay: int, decisions: Path | None, machine: str | None
) -> Summary:
    from itertools import chain

    from labelsieve.streams.files.read import read_chunks

    # A file that cannot be read is refused before torch is loaded.
    chunks = read_chunks(file, label)
    first = next(chunks, None)
    if first is None:
        raise UserError(f"{file} has no rows")

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from labelsieve.service.replay.decisions import decision_log
    from labelsieve.service.replay.run import Replay
    from labelsieve.service.tasks.base import Predictions
    from labelsieve.streams.decoding.decoder import Decoder, Event

    run = Replay(settings, batch, delay, machine)
    requested = {"request": run.requested} | ({"machine_request": run.machine_requested} if machine else {})
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with ExitStack() as stack:
        log = decisions and stack.enter_context(decision_log(decisions, Decoder(settings.events), requested))
        progress = (
            stack.enter_context(Progress(*columns, console=console, transient=True)) if console.is_terminal else None
        )
        task = progress.add_task("starting") if progress else None

        def on_batch(rows: Sequence[Event], served: Predictions) -> None:
            if log:
                log.add(rows, served)
            if progress and task is not None:
                counts = f"{run.events:,} events, {run.labels:,} labels"
                progress.update(task, description=f"{counts}, error {run.truth.error or 0:.3g}")

        summary = run.run(chain([first], chunks), on_batch)
    if not summary.labelled_events:
        raise UserError(f"no row of {file} has a value in the column {label!r}")
    return summary
