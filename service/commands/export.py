"""`labelsieve export` and `labelsieve predict`: taking the labels and the model away, and using the model."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import FORMATS, Config, Encoding
from labelsieve.service.commands.setup import configured
from labelsieve.streams.errors import UserError

app = typer.Typer()


@app.command()
def export(
    examples: Annotated[
        Path | None, typer.Option(metavar="OUT", help="The labelled examples, as .jsonl, .csv or .parquet.")
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="OUT", help="The model, for labelsieve predict.")] = None,
    config: Config = None,
) -> None:
    """Write the labelled examples, the model or both to files."""
    if not (examples or model):
        raise UserError("say what to export: --examples OUT.csv, --model OUT.model or both")
    if examples and model and examples.resolve() == model.resolve():
        raise UserError("--examples and --model name the same file")

    from labelsieve.service.jobs import export
    from labelsieve.service.topics import open_transport
    from labelsieve.streams.files.write import JSON_LINES, write_rows

    settings = configured(config, quiet=True, device="cpu")
    if not settings.kafka.bootstrap_servers and not settings.data_dir.exists():
        raise UserError(f"there is no log in {settings.data_dir}; use the daemon's settings and working directory")
    with open_transport(settings, create_topics=False) as transport:
        if examples:
            rows = export.examples(settings, transport, flat=examples.suffix.lower() not in JSON_LINES)
            typer.echo(f"Wrote {counted(write_rows(examples, rows), 'example')} to {examples}.")
        if model:
            from labelsieve.service.api.model import published_model

            published = published_model(settings, transport)
            published.save(model)
            typer.echo(f"Wrote model {published.version} to {model}.")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from labelsieve export --model.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help=FORMATS)],
    encoding: Encoding = "utf-8",
    output: Annotated[
        Path | None, typer.Option(metavar="OUT", help=".jsonl, .csv or .parquet.", show_default="JSON Lines, printed")
    ] = None,
    device: Annotated[str, typer.Option(envvar="LABELSIEVE_DEVICE", help="cpu, cuda or cuda:1.")] = "cpu",
) -> None:
    """Predict every row of a file with an exported model. It needs no daemon and no settings."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.api.model import Model
    from labelsieve.service.jobs.predict import predict_file
    from labelsieve.streams.files.write import refuse_to_overwrite, write_rows

    configure_logging("warning")
    refuse_to_overwrite(output, model, file)
    predictions = predict_file(Model.load(model, device=device), file, encoding)
    count = write_rows(output, chain.from_iterable(predictions))
    if output:
        typer.echo(f"Wrote {counted(count, 'prediction')} to {output}.")
