"""The commands that work on the learner's stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.service.commands.options import Config

if TYPE_CHECKING:
    from labelsieve.service.settings import Settings
    from labelsieve.streams.transport import Transport

app = typer.Typer()


@app.command()
def rebuild(config: Config = None) -> None:
    """Make a new model from the examples topic, keeping the budget and the open requests. Stop the learner first."""
    from labelsieve.service.jobs import maintenance

    with _opened(config) as opened:
        status = maintenance.rebuild(*opened)
    typer.echo(
        f"Published model {status.model_version}: {status.classes} classes, {status.open_requests} open requests."
    )


@app.command()
def forget(
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="The ids of the events.")],
    config: Config = None,
) -> None:
    """Remove events and their labels from the model, the stored state and the examples topic, for good."""
    from labelsieve.service.jobs import maintenance

    with _opened(config) as opened:
        maintenance.forget(*opened, identifiers)
    typer.echo(f"The learner holds nothing of {', '.join(identifiers)}.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(metavar="OUT")], config: Config = None) -> None:
    """Write the labels, quizzes, open requests, budget and model to a file. The daemon may keep running."""
    from labelsieve.service.jobs.backup import back_up

    with _opened(config) as opened:
        saved = back_up(*opened, file)
    typer.echo(f"Wrote {file}, with {len(saved.examples):,} examples and {len(saved.unread_labels):,} unread labels.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(metavar="FILE")], config: Config = None) -> None:
    """Start a new deployment from a backup, on the embedded log or on Kafka. Run it before the daemon."""
    from labelsieve.service.jobs import backup

    with _opened(config) as opened:
        saved = backup.restore(*opened, file)
    typer.echo(f"Restored {len(saved.examples):,} examples and {len(saved.unread_labels):,} unread labels.")


@contextmanager
def _opened(config: Path | None) -> Iterator[tuple["Settings", "Transport"]]:
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.settings import load_settings
    from labelsieve.service.topics import open_transport

    settings = load_settings(config)
    configure_logging(settings.log.level, settings.log.format)
    with open_transport(settings) as transport:
        yield settings, transport
