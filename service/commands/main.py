"""The `labelsieve` command."""

import gc
import io
import os
import sys
from importlib import import_module

import typer

from labelsieve.streams.errors import UserError

# Typer's own tracebacks print local variables, which hold events and passwords. Its rich help is slow.
app = typer.Typer(
    help="Streaming active learning: ask only for the labels worth paying for.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_MODULES = "demo run check feed_tail replay inspect select label bridge export changes maintenance"
for module in _MODULES.split():
    app.add_typer(import_module(f"labelsieve.service.commands.{module}").app)


def main() -> None:
    # The matrices are small, so threads cost more than they give. These are read when torch and numpy load.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Each full collection walks the half a million objects that importing torch leaves.
    gc.set_threshold(50_000, 10, 10)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="labelsieve")
    except UserError as error:
        sys.exit(f"labelsieve: {error}")
    finally:
        gc.freeze()
