"""`labelsieve feed` and `labelsieve tail`: writing to and reading from the log, on either transport."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import FORMATS, Config, Encoding
from labelsieve.service.commands.setup import configured, opened

app = typer.Typer()


@app.command()
def feed(
    file: Annotated[Path, typer.Argument(help=f"{FORMATS} - is JSON on standard input.")],
    topic: Annotated[Literal["events", "labels"], typer.Option(help="Where the records go.")] = "events",
    encoding: Encoding = "utf-8",
    config: Config = None,
) -> None:
    """Append a file's records to a topic."""
    from labelsieve.service.jobs.feed import Feed

    tell = partial(typer.echo, err=True)
    with opened(config, quiet=True) as (settings, transport):
        count = Feed(settings, topic, warn=tell).append(transport, file, encoding)
    tell(f"Appended {counted(count, 'record')} to {settings.topic(topic)}.")


@app.command()
def tail(
    topic: Annotated[str, typer.Argument(help="requests, predictions, examples, rejected, events or labels.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more instead of ending.")] = False,
    config: Config = None,
) -> None:
    """Print a topic's committed messages as JSON Lines, from the oldest on."""
    from labelsieve.service.jobs.tail import json_lines, public_topic
    from labelsieve.service.topics import open_transport

    settings = configured(config, quiet=True)
    name = public_topic(settings, topic)
    with open_transport(settings) as transport, closing(json_lines(transport, name, follow)) as batches:
        for lines in batches:
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
