"""`labelsieve inspect`: how the fields of a file or a topic are read, and why."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.ops.wording import LEAK, counted
from labelsieve.service.commands.options import FORMATS, Config, Encoding
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.service.jobs.inspect import Inspection

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[Path | None, typer.Argument(help=f"{FORMATS} Without it, a topic is read.")] = None,
    topic: Annotated[str | None, typer.Option(help="Any topic, by its full name. Default: the events topic.")] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The file's label, such as after.status.")] = None,
    encoding: Encoding = "utf-8",
    limit: Annotated[int, typer.Option(min=1, help="How many events to read, from the first on.")] = 50_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    config: Config = None,
) -> None:
    """Show how the fields of a file or a topic are read, and why."""
    import msgspec

    from labelsieve.service.jobs.inspect import daemons_examples, file_events, inspect_events, topic_events

    settings = configured(config, quiet=True)
    if file is not None and topic is not None:
        raise UserError("give a file or --topic, not both")
    if file is None and label is not None:
        raise UserError("--label names a column of a file; give the file")
    name = settings.topic("events") if topic in (None, "events") else str(topic)
    stored = daemons_examples(settings) if not file and name == settings.topic("events") else []
    with closing(file_events(settings, file, label, encoding) if file else topic_events(settings, name)) as events:
        found = inspect_events(islice(events, limit), settings, label is not None, stored)
    if not found.events and not found.rejected:
        raise UserError(f"{file or name} holds no events")
    if as_json:
        typer.echo(msgspec.json.encode(found))
    else:
        _print_table(found)


def _print_table(found: Inspection) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from labelsieve.service.labelling.display import printable

    table = Table(Column("Field", overflow="fold"), "Read as", Column("Columns", justify="right"), "Why", box=None)
    weighed = any(field.weight is not None for field in found.fields)
    if weighed:
        table.add_column("Leaned on", justify="right")
    weights = {field.field: f"{field.weight:.0%}" for field in found.fields if field.weight is not None}
    for field in found.fields:
        weight = [weights.pop(field.field, "")] * weighed
        table.add_row(printable(field.field), field.kind, str(field.columns), field.why, *weight)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    columns = sum(field.columns for field in found.fields)
    console.print(f"\n{counted(found.events, 'event')}, {found.with_id:,} with an id, as {counted(columns, 'column')}.")
    for title, counts in (("Classes", found.classes), ("Rejected", found.rejected)):
        if counts:
            console.print(f"{title}: " + ", ".join(f"{printable(name)} ({count:,})" for name, count in counts.items()))
    for reason, detail in found.first_rejected.items():
        console.print(f"  {reason}: {printable(detail)}")
    for name in found.leaks:
        console.print(f"The field {printable(name)} gives the label away. {LEAK}")
    if not columns and found.events:
        console.print("No field is a feature yet. events.kinds overrides an inferred kind.")
