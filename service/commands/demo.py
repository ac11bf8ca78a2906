"""`labelsieve demo`: the daemon at work on a bundled data set."""

import typer

app = typer.Typer()


@app.command()
def demo() -> None:
    """Watch the daemon learn a real data set from a simulated labeller."""
    from labelsieve.service.demo import run_demo

    run_demo()
