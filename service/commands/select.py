"""`labelsieve select`: the next rows to label from a fixed pool."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.service.commands.options import Config, Goal, Seed, Targets, TaskName
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.streams.decoding.decoder import Event

app = typer.Typer()


@app.command()
def select(
    pool: Annotated[Path, typer.Argument(metavar="POOL", help="CSV, TSV, JSON Lines or Parquet, gzipped or not.")],
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The labels so far: ids with labels, or whole rows. May be repeated."),
    ] = None,
    count: Annotated[int, typer.Option("--n", "-n", min=1, help="How many rows to choose.")] = 100,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column that holds labels.")] = "label",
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
    from labelsieve.streams.files.read import read_chunks, read_rows
    from labelsieve.streams.files.write import refuse_to_overwrite, write_rows

    tables = {"model": {"strategy": strategy, "goal": goal}, "targets": {"file": targets}}
    settings = configured(config, quiet=True, seed=seed, task=task, **tables)
    refuse_to_overwrite(output, pool, *labels or [], *filter(None, [settings.targets.file]))
    # Files that cannot be read are refused before torch is loaded.
    answers = [row for path in labels or [] for rows in read_rows(path, label) for row in rows]
    column = _label_column(pool, label)

    from labelsieve.service.api.select import select_rows

    selection = select_rows(lambda: read_chunks(pool, column), answers, count, settings)
    if not selection.rows:
        raise UserError(f"every row of {pool} has a label, or equals a row that has one")
    write_rows(output, (_to_fill_in(row, column, label) for row in selection.rows))
    typer.echo(
        f"Chose {len(selection.rows):,} of {selection.pool_size:,} rows, from {selection.labels:,} labels.", err=True
    )


def _label_column(pool: Path, label: str) -> str | None:
    """The pool's own column of labels, if it has one. It must not become a feature."""
    from labelsieve.streams.files.columns import find_column
    from labelsieve.streams.files.read import read_rows

    return find_column({name for row in next(read_rows(pool), []) for name in row}, label)


def _to_fill_in(row: Event, column: str | None, label: str) -> Event:
    """The row with a column for its label: the pool's own under its own name, or else an empty one."""
    known = row.pop("label") if column else None
    return row | {column or label: row.get(label, known)}
