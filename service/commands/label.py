"""`labelsieve label`: answering requests in a terminal."""

import typer

from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import opened

app = typer.Typer()


@app.command()
def label(config: Config = None) -> None:
    """Answer the open requests, oldest first, with skip and undo."""
    from labelsieve.service.labelling.terminal import label_in_terminal

    with opened(config, quiet=True) as (settings, transport):
        label_in_terminal(settings, transport)
