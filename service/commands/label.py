"""`labelsieve label`: answering requests in a terminal."""

import typer

from labelsieve.service.commands.options import Config

app = typer.Typer()


@app.command()
def label(config: Config = None) -> None:
    """Answer the open requests, oldest first, with skip and undo."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.labelling.terminal import label_in_terminal
    from labelsieve.service.settings import load_settings
    from labelsieve.service.topics import open_transport

    settings = load_settings(config)
    configure_logging("warning")
    with open_transport(settings) as transport:
        label_in_terminal(settings, transport)
