"""The commands that work on the learner's stored state."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import opened

if TYPE_CHECKING:
    from labelsieve.service.jobs.backup import Backup

app = typer.Typer()


@app.command()
def rebuild(config: Config = None) -> None:
    """Make a new model from the examples topic, keeping the budget and the open requests. Stop the learner first."""
    from labelsieve.service.jobs import maintenance

    with opened(config) as both:
        status = maintenance.rebuild(*both)
    classes, requests = counted(status.classes, "class", "classes"), counted(status.open_requests, "open request")
    typer.echo(f"Published model {status.model_version}: {classes}, {requests}.")


@app.command()
def forget(
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="The ids of the events.")],
    config: Config = None,
) -> None:
    """Remove events and their labels from the model, the stored state and the examples topic, for good."""
    from labelsieve.service.jobs import maintenance

    with opened(config) as both:
        maintenance.forget(*both, identifiers)
    typer.echo(f"Forgot {', '.join(identifiers)}.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(metavar="OUT")], config: Config = None) -> None:
    """Write the labels, quizzes, open requests, budget and model to a file. The daemon may keep running."""
    from labelsieve.service.jobs.backup import back_up

    with opened(config) as both:
        saved = back_up(*both, file)
    typer.echo(f"Wrote {file}, with {_contents(saved)}.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(metavar="FILE")], config: Config = None) -> None:
    """Start a new deployment from a backup, on the embedded log or on Kafka. Run it before the daemon."""
    from labelsieve.service.jobs import backup

    with opened(config) as both:
        saved = backup.restore(*both, file)
    typer.echo(f"Restored {_contents(saved)}.")


def _contents(saved: Backup) -> str:
    return f"{counted(len(saved.examples), 'example')} and {counted(len(saved.unread_labels), 'unread label')}"
