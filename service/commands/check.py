"""`labelsieve check`: what would keep a daemon from working, and how to fix it."""

import typer

from labelsieve.service.commands.options import Config

app = typer.Typer()


@app.command()
def check(config: Config = None) -> None:
    """Test the settings, the connection, the permissions and the topics. It changes nothing."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.jobs.check import findings
    from labelsieve.service.settings import load_settings

    settings = load_settings(config)
    configure_logging("error")
    faults = 0
    for level, text in findings(settings):
        faults += level == "FIX"
        typer.echo(typer.style(f"{level:<6}", fg={"ok": "green", "note": "yellow", "FIX": "red"}[level]) + text)
    typer.echo(f"\n{faults} to fix." if faults else "\nNothing to fix.")
    raise typer.Exit(1 if faults else 0)
