"""`labelsieve select`: the next rows to label from a fixed pool."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import FORMATS, Config, Encoding, Goal, Seed, Targets, TaskName
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.streams.decoding.decoder import Event

app = typer.Typer()


@app.command()
def select(
    pool: Annotated[Path, typer.Argument(metavar="POOL", help=FORMATS)],
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The labels so far: ids with labels, or whole rows. May be repeated."),
    ] = None,
    count: Annotated[int, typer.Option("--n", "-n", min=1, help="How many rows to choose.")] = 100,
    label: Annotated[
        str, typer.Option(metavar="COLUMN", help="The labels' column, or a path such as after.status.")
    ] = "label",
    encoding: Encoding = "utf-8",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="A .csv, .jsonl or .parquet file.", show_default="stdout"),
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="ntk, random, margin, galaxy, itl, vtl or ctl.", show_default="ntk"),
    ] = None,
    goal: Goal = None,
    targets: Targets = None,
    task: TaskName = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    """Write the rows of a file that are most worth labelling next."""
    from functools import partial

    from labelsieve.streams.files.read import read_chunks, read_rows
    from labelsieve.streams.files.write import refuse_to_overwrite, write_rows

    tables = {"model": {"strategy": strategy, "goal": goal}, "targets": {"file": targets}}
    settings = configured(config, quiet=True, seed=seed, task=task, **tables)
    refuse_to_overwrite(output, pool, *labels or [], *filter(None, [settings.targets.file]))
    # Files that cannot be read are refused before torch is loaded.
    files = (read_rows(path, label, encoding=encoding, events=settings.events) for path in labels or [])
    answers = [row for file in files for rows in file for row in rows]
    names = _own_names(pool, label, encoding, settings.events.id_field)

    from labelsieve.service.api.select import select_rows

    chunks = partial(read_chunks, pool, label, encoding=encoding, events=settings.events, label_optional=True)
    selection = select_rows(chunks, answers, count, settings, encoding)
    if not selection.rows:
        raise UserError(f"every row of {pool} has a label, or equals a row that has one")
    write_rows(output, (_to_fill_in(row, names) for row in selection.rows), encoding)
    pool_size, known = counted(selection.pool_size, "row"), counted(selection.labels, "label")
    typer.echo(f"Chose {len(selection.rows):,} of {pool_size}, from {known}.", err=True)


def _own_names(pool: Path, label: str, encoding: str, id_field: str) -> dict[str, str]:
    """What the pool itself calls the columns that reading it renames."""
    from labelsieve.streams.decoding.event_batch import keys_of
    from labelsieve.streams.files.columns import LABEL, find_column
    from labelsieve.streams.files.labels import OTHER_LABEL
    from labelsieve.streams.files.read import read_chunks

    own = sorted(keys_of(next(read_chunks(pool, encoding=encoding), [])))
    names = {LABEL: find_column(own, label) or label, id_field: find_column(own, id_field) or id_field}
    return names if OTHER_LABEL in own else names | {OTHER_LABEL: LABEL}


def _to_fill_in(row: Event, names: dict[str, str]) -> Event:
    """The row under the pool's own names, and last its label, which is empty unless the pool has one."""
    label = row.pop("label", None)
    own = {key if names.get(key, key) in row else names.get(key, key): value for key, value in row.items()}
    return own | {names["label"]: label}
