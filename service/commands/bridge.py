"""`labelsieve bridge`: connecting the requests and labels topics to a labelling tool or a language model."""

import os
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import configured, named, stop_on_signals
from labelsieve.streams.errors import UserError

_PATIENCE = 120
"""The seconds of an outage that `llm --once` waits out."""

app = typer.Typer()
bridges = typer.Typer(help="Connect requests and labels to a labelling tool or a language model.", no_args_is_help=True)
app.add_typer(bridges, name="bridge")


@bridges.command()
def label_studio(
    url: Annotated[str, typer.Option(envvar="LABEL_STUDIO_URL", help="Such as http://127.0.0.1:8080.")],
    project: Annotated[
        int | None, typer.Option(min=1, metavar="NUMBER", help="A project of your own.", show_default="one is made")
    ] = None,
    interval: Annotated[float, typer.Option(min=0.1, max=3600, metavar="SECONDS", help="Between polls.")] = 5,
    once: Annotated[bool, typer.Option("--once", help="Bring both sides up to date, then end.")] = False,
    config: Config = None,
) -> None:
    """Turn requests into tasks, and annotations into labels. The token is read from LABEL_STUDIO_API_KEY."""

    stop = stop_on_signals()

    import structlog

    from labelsieve.service.labelling.bridging import open_for_bridge
    from labelsieve.service.labelling.label_studio.bridge import open_project, run_bridge, state_topic
    from labelsieve.service.labelling.label_studio.client import LabelStudio

    settings = configured(config)
    token = os.environ.get("LABEL_STUDIO_API_KEY", "").strip()
    if not token:
        raise UserError("set LABEL_STUDIO_API_KEY to a personal access token, from Account & Settings in Label Studio")
    with closing(LabelStudio(url, token)) as studio, open_for_bridge(settings, state_topic(settings)) as transport:
        found = open_project(settings, transport, studio, project)
        structlog.get_logger().info("bridging", project=f"{studio.url}/projects/{found.id}")
        run_bridge(settings, transport, studio, found, None if once else interval, stop)


@bridges.command()
def llm(
    url: Annotated[str, typer.Option(envvar="OPENAI_BASE_URL", help="Such as http://127.0.0.1:8080/v1.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="As the endpoint calls it.")],
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name on its answers.", show_default="the model's")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, max=200, help="People's labels to show with each event.")] = 10,
    concurrency: Annotated[int, typer.Option(min=1, max=64, help="Calls in flight at once.")] = 4,
    timeout: Annotated[float, typer.Option(min=0.1, max=3600, metavar="SECONDS", help="For one call.")] = 60,
    once: Annotated[bool, typer.Option("--once", help="Answer the requests that there are, then end.")] = False,
    config: Config = None,
) -> None:
    """Answer the machine's requests through an OpenAI-compatible chat endpoint. A key is read from OPENAI_API_KEY."""
    stop = stop_on_signals()

    from labelsieve.service.labelling.bridging import keep_bridging, open_for_bridge
    from labelsieve.service.labelling.llm.bridge import LlmBridge, LlmOptions, state_topic
    from labelsieve.service.labelling.llm.client import ChatEndpoint

    settings = configured(config)
    if settings.task != "classification":
        raise UserError("bridge llm answers with classes, and the task is regression")
    if not settings.machine.budget:
        raise UserError("set machine.budget, such as LABELSIEVE_MACHINE__BUDGET=30%, here and for the daemon")
    options = LlmOptions(
        named(model if labeller is None else labeller), concurrency, examples, _PATIENCE if once else None
    )
    endpoint = ChatEndpoint(url, model, os.environ.get("OPENAI_API_KEY", "").strip(), timeout, concurrency)
    with closing(endpoint), open_for_bridge(settings, state_topic(settings)) as transport:
        opened = partial(LlmBridge, settings, transport, endpoint, options, stop)
        keep_bridging(settings, transport, state_topic(settings), opened, None if once else 0.5, stop)
