"""`labelsieve demo`: the daemon at work on a bundled data set."""

import sys
from typing import Annotated

import typer

from labelsieve.service.commands.setup import opened, stop_on_signals

_SECONDS_FOR_A_PERSON = 30

app = typer.Typer()


@app.command()
def demo(
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=3600,
            help="How long the stream lasts, and the page stays up after it.",
            show_default=f"{_SECONDS_FOR_A_PERSON} on a terminal, else 0",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="Of the status page.", show_default="a free one")] = 0,
    feed: Annotated[
        bool, typer.Option("--feed", help="Instead, send made-up events and labels to your daemon until stopped.")
    ] = False,
) -> None:
    """Watch the daemon learn a real data set from a simulated labeller."""
    if feed:
        stop = stop_on_signals()
        from labelsieve.service.jobs.demo_feed import feed_until_stopped

        with opened(None) as (settings, transport):
            return feed_until_stopped(settings, transport, stop)
    from labelsieve.service.jobs.demo import run_demo

    return run_demo(port, _SECONDS_FOR_A_PERSON * sys.stdout.isatty() if seconds is None else seconds)
