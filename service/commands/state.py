"""`labelsieve rebuild` and `labelsieve forget`."""

from typing import Annotated

import typer

from labelsieve.service.commands.options import Config

app = typer.Typer()


@app.command()
def rebuild(config: Config = None) -> None:
    """Make a new model from the examples topic, keeping the budget and the open requests. Stop the learner first."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service import maintenance
    from labelsieve.service.settings import load_settings
    from labelsieve.service.topics import open_transport

    settings = load_settings(config)
    configure_logging(settings.log.level, settings.log.format)
    with open_transport(settings) as transport:
        status = maintenance.rebuild(settings, transport)
    typer.echo(
        f"Published model {status.model_version}: {status.classes} classes, {status.open_requests} open requests."
    )


@app.command()
def forget(
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="The ids of the events.")],
    config: Config = None,
) -> None:
    """Remove events and their labels from the model, the stored state and the examples topic."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service import maintenance
    from labelsieve.service.settings import load_settings
    from labelsieve.service.topics import open_transport

    settings = load_settings(config)
    configure_logging(settings.log.level, settings.log.format)
    with open_transport(settings) as transport:
        maintenance.forget(settings, transport, identifiers)
    typer.echo(f"The learner holds nothing of {', '.join(identifiers)}.")
