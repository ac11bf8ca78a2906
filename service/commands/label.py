"""`labelsieve label`: answering requests in a terminal."""

import getpass
from typing import Annotated

import typer

from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import named, opened

app = typer.Typer()


@app.command()
def label(
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who is answering.", show_default="your login name")
    ] = None,
    config: Config = None,
) -> None:
    """Answer the open requests, oldest first, with skip and undo."""
    from labelsieve.service.labelling.terminal import label_in_terminal

    name = named(_login_name() if labeller is None else labeller)
    with opened(config, quiet=True) as (settings, transport):
        label_in_terminal(settings, transport, name)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container's user may have none.
        return ""
