"""`labelsieve replay`: try the daemon on a labelled file."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import FORMATS, Config, Encoding, Goal, Seed, Targets, TaskName
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.service.replay.labelled_file import LabelledFile
    from labelsieve.service.replay.run import Summary
    from labelsieve.service.settings import Settings

DEFAULT_BUDGET = "3%"

app = typer.Typer()


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=FORMATS)],
    label: Annotated[
        str, typer.Option(metavar="COLUMN", help="The true label's column, or a path such as after.status.")
    ],
    encoding: Encoding = "utf-8",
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
    from labelsieve.service.replay.labelled_file import LabelledFile
    from labelsieve.service.settings import MachineOptions, Rate
    from labelsieve.streams.files.write import refuse_to_overwrite

    overrides = {"budget": budget, "quiz_share": quiz_share, "seed": seed, "task": task}
    tables = {"model": {"strategy": strategy, "goal": goal}, "targets": {"file": targets}}
    aims = {
        "decisions": {"max_error": max_error},
        "baseline": {"field": baseline},
        "machine": {"budget": machine_budget},
    }
    settings = configured(config, quiet=True, **overrides, **tables, **aims)
    source = LabelledFile(file, label, encoding, settings.events)
    settings = _with_baseline_column(settings, source)
    if machine_label:
        machine_label = _machine_column(settings, source, machine_label)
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
        typer.echo(
            write_report(report, file, label, settings, batch, delay, budgets, machine_label, encoding), err=json
        )
    summary = _run(source, settings, batch, delay, decisions, machine_label)

    import msgspec

    from labelsieve.service.replay.summary import as_json, as_text

    typer.echo(msgspec.json.format(msgspec.json.encode(as_json(summary)), indent=0) if json else as_text(summary))


def _with_baseline_column(settings: Settings, file: LabelledFile) -> Settings:
    from labelsieve.service.decision_options import BaselineOptions

    if (field := settings.baseline.field) is None:
        return settings
    return settings.model_copy(update={"baseline": BaselineOptions(field=file.field(field, nested=True))})


def _machine_column(settings: Settings, file: LabelledFile, name: str) -> str:
    if settings.machine.budget is None:
        raise UserError("--machine-label needs --machine-budget, such as 30%")
    if (found := file.field(name, nested=False)) == settings.baseline.field:
        raise UserError("--machine-label and --baseline name one column, which is hidden until the machine is asked")
    return found


def _run(
    file: LabelledFile, settings: Settings, batch: int, delay: int, decisions: Path | None, machine: str | None
) -> Summary:
    # A file that cannot be read is refused before torch is loaded.
    parts = file.parts()

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from labelsieve.service.replay.decisions import decision_log
    from labelsieve.service.replay.run import Replay
    from labelsieve.service.tasks.base import Predictions
    from labelsieve.streams.decoding.decoder import Event

    run = Replay(settings, batch, delay, machine, file.encoding)
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with ExitStack() as stack:
        log = decisions and stack.enter_context(decision_log(decisions, run, with_machine=bool(machine)))
        progress = (
            stack.enter_context(Progress(*columns, console=console, transient=True)) if console.is_terminal else None
        )
        task = progress.add_task("starting") if progress else None

        def on_batch(rows: Sequence[Event], served: Predictions) -> None:
            if log:
                log.add(served)
            if progress and task is not None:
                counts = f"{counted(run.events, 'event')}, {counted(run.labels, 'label')}"
                progress.update(task, description=f"{counts}, error {run.truth.error or 0:.3g}")

        summary = run.run(parts, on_batch)
    if not summary.labelled_events:
        raise file.without_labels(summary.left_out)
    return summary
