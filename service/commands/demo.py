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
            help="How long the stream lasts, and the page stays up after it. It then ends.",
            show_default=f"{_SECONDS_FOR_A_PERSON} on a terminal, else 0",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="Of the status page.", show_default="a free one")] = 0,
    label: Annotated[
        bool, typer.Option("--label", help="Go straight to labelling for yourself, in the browser.")
    ] = False,
    feed: Annotated[
        bool, typer.Option("--feed", help="Instead, send made-up events and labels to your daemon until stopped.")
    ] = False,
) -> None:
    """Watch the daemon learn a real data set from a simulated labeller, and then label for yourself."""
    if feed:
        stop = stop_on_signals()
        from labelsieve.service.jobs.demo_feed import feed_until_stopped

        with opened(None) as (settings, transport):
            return feed_until_stopped(settings, transport, stop)
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.jobs.demo import run_demo
    from labelsieve.service.jobs.demo_yourself import label_yourself

    configure_logging("warning")
    has_a_visitor = seconds is None and sys.stdout.isatty()
    if not label:
        run_demo(port, _SECONDS_FOR_A_PERSON if has_a_visitor else seconds or 0, lingers=not has_a_visitor)
        print("\nNow it is your turn." if has_a_visitor else "To label for yourself, run labelsieve demo --label.")
    if label or has_a_visitor:
        label_yourself(port, stop_on_signals())
    return None
