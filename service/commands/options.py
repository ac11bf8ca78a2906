"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file of settings. LABELSIEVE_* variables override it.")
]
Goal = Annotated[
    Literal["accuracy", "balanced"] | None,
    typer.Option(help="balanced seeks rare classes and weighs all classes alike.", show_default="accuracy"),
]
Targets = Annotated[Path | None, typer.Option(metavar="FILE", help="Unlabelled events like those that matter most.")]
TaskName = Annotated[
    Literal["classification", "regression"] | None,
    typer.Option(help="Whether labels are classes or numbers.", show_default="classification"),
]
Seed = Annotated[int | None, typer.Option(min=0, help="Seeds every random choice.", show_default="0")]
Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="Of the text files that are read, such as cp1252 or utf-16.")
]
FORMATS = "CSV, TSV, JSON, Parquet, ARFF or a workbook, gzipped or not."
