import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from labelsieve.service.commands.main import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr("labelsieve.ops.logs.configure_logging", lambda *_: None)
    with capture_logs():
        yield lambda *arguments, **options: CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
