"""What serves a model loads none of the libraries that train one. Each way in runs as its own process."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import urllib3

from labelsieve.streams.files.write import write_rows
from tools.pin_release import KINDS, PROBES, events_of

FOR_TRAINING = {"torch", "sklearn", "river", "scipy.special", "scipy.linalg", "scipy.sparse"}
PYTHON = [sys.executable, "-X", "importtime"]
LOAD_AND_PREDICT = """
import sys
from labelsieve import Model
for path in sys.argv[1:]:
    model = Model.load(path)
    print(model.predict([dict.fromkeys(model.fields, 1)])[0].model)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parents[2] / "released" / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def imported(report):
    names = {line.rpartition("|")[2].strip() for line in report.splitlines() if line.startswith("import time:")}
    assert "labelsieve.learners.loading" in names
    # The report has no line for a package that `importlib` loads, but it has those for its modules.
    return {name.rsplit(".", depth)[0] for name in names for depth in range(3)}


def run(*arguments):
    return subprocess.run([*PYTHON, *arguments], capture_output=True, text=True, check=True)


def test_a_model_in_a_program(stored):
    done = run("-c", LOAD_AND_PREDICT, *(stored / kind / "model" for kind in KINDS))
    assert len(done.stdout.split()) == len(KINDS)
    assert not imported(done.stderr) & (FOR_TRAINING | {"duckdb", "fastapi", "kafka"})


def test_the_predict_command(stored, tmp_path):
    write_rows(tmp_path / "rows.jsonl", events_of("classes", 10_000, PROBES))
    done = run("-m", "labelsieve", "predict", stored / "classes" / "model", tmp_path / "rows.jsonl")
    assert len(done.stdout.splitlines()) == PROBES
    assert not imported(done.stderr) & (FOR_TRAINING | {"fastapi", "kafka"})


def test_a_scorer_and_its_predictions_over_http(stored, tmp_path):
    settings = {"DATA_DIR": str(stored / "classes"), "HTTP__PORT": "0", "HTTP__TOKEN": "t" * 32, "LOG__FORMAT": "json"}
    environment = os.environ | {f"LABELSIEVE_{name}": value for name, value in settings.items()}
    command, report = [*PYTHON, "-m", "labelsieve", "run", "--role", "scorer"], ""
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as scorer:
        try:
            while "http_port" not in (line := scorer.stderr.readline()):
                assert line, report
                report += line
            reply = urllib3.request(
                "POST",
                f"http://127.0.0.1:{json.loads(line)['http_port']}/v1/predict",
                json=events_of("classes", 10_000, PROBES),
                headers={"Authorization": f"Bearer {settings['HTTP__TOKEN']}"},
                timeout=60,
            )
        finally:
            scorer.kill()
        report += scorer.stderr.read()
    expected = json.loads((stored / "classes" / "expected.json").read_text())["log"]["predictions"]
    assert reply.json() == [pytest.approx(each, abs=2e-3) for each in expected]
    assert not imported(report) & (FOR_TRAINING | {"duckdb"})
