import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest

from labelsieve import Model, UserError
from labelsieve.service.api.model import published_model
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.jobs import export
from labelsieve.service.settings import Settings
from labelsieve.service.storage.chunked import Sealed, seal
from labelsieve.service.topics import open_transport
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.files.write import write_rows
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.programs import labelsieve
from tests.service.world import World, two_blobs
from tests.waiting import eventually

NAMES = {"up": "<script>", "down": "=1+1"}
SECRET = {"schema_registry_url": "http://127.0.0.1:1", "schema_registry_auth": "me:hunter2"}


def run_daemon(settings, log, role="all", **messages):
    for topic, each in messages.items():
        log.append([Message(settings.topic(topic), None, json.dumps(body).encode()) for body in each])
    daemon = Daemon(settings, role)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(daemon.run)
        try:
            eventually(lambda: daemon.caught_up() or running.done())
        finally:
            daemon.stop()
    running.result()


def trained_log(folder, label_of, **settings):
    """Returns the settings, and new events with what a scorer then predicted for them."""
    settings = Settings(budget="20%", quiz_share=0.4, data_dir=folder, events=SECRET, **settings)
    events = [each | {"kind": "@home", "label": label_of(each)} for each in two_blobs(400)]
    with open_transport(settings) as log:
        run_daemon(settings, log, events=events[:300])
        answers = [{"id": each["id"], "label": each["event"]["label"]} for each in bodies(log, "labelsieve.requests")]
        undone = [answers[0] | {"label": None}, {"id": answers[1]["id"], "forget": True}]
        run_daemon(settings, log, labels=answers + undone)
        run_daemon(settings, log, "scorer", events=events[300:])
        return settings, answers[2:], events[300:], bodies(log, "labelsieve.predictions")[-100:]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_log(tmp_path_factory.mktemp("log"), lambda event: NAMES[event["label"]])


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    arguments = ["export", "--examples", "examples.csv", "--model", "blobs.model"]
    done = labelsieve({"data_dir": trained[0].data_dir}, *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_predict_gives_what_the_daemon_gave(trained, exported):
    _, _, events, served = trained
    write_rows(exported / "new.jsonl", events)
    done = labelsieve({}, "predict", "blobs.model", "new.jsonl", cwd=exported)
    assert [json.loads(line) for line in done.stdout.splitlines()] == served
    assert {each["prediction"] for each in served} == set(NAMES.values())


def test_predict_finds_columns_in_another_case_and_names_those_that_are_missing(trained, exported):
    _, _, events, served = trained

    def predict(rename):
        rows = [{rename(key): value for key, value in event.items() if rename(key)} for event in events]
        write_rows(exported / "new.csv", rows)
        return labelsieve({}, "predict", "blobs.model", "new.csv", cwd=exported)

    shouted = predict(str.upper)
    assert [json.loads(line)["id"] for line in shouted.stdout.splitlines()] == [each["id"] for each in served]
    assert (shouted.stdout, shouted.stderr) == (predict(str).stdout, "")
    assert re.search(r'\["b"\].*lacks fields', predict(lambda key: key if key != "b" else None).stderr)
    unrelated = predict(lambda key: f"other {key}")
    assert (unrelated.returncode, unrelated.stdout) == (1, "")
    assert "there is no column" in unrelated.stderr


def test_the_csv_holds_every_standing_label_as_text(trained, exported):
    with (exported / "examples.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["id", "label", "kind", "probability", "votes", "a", "b", "c", "shop", "event.kind"]
    assert {row["id"]: row["label"] for row in rows} == {
        each["id"]: each["label"].replace("=", "'=") for each in trained[1]
    }
    assert {row["event.kind"] for row in rows} == {"'@home"}
    assert {json.loads(row["votes"])[0]["label"] for row in rows} == set(NAMES.values())
    assert "votes" not in next(read_rows(exported / "examples.csv", "label"))[0]
    assert all(0 < float(row["probability"]) <= 1 for row in rows if row["kind"] == "quiz")
    assert {row["kind"] for row in rows} == {"learn", "quiz"}


def test_a_retrospective_quiz_is_exported_without_a_probability():
    world = World(quiz_share=0.5, model={"members": ["plain"]})
    world.run(two_blobs(600, noise=0.4), batch=100)
    quizzes = [each for each in world.requests if each["kind"] == "quiz"]
    exported = {each.id: each.exported()["probability"] for each in world.learner.examples()}
    assert {exported[each["id"]] for each in quizzes if "retrospective" in each} == {None}
    assert all(exported[each["id"]] == each["probability"] for each in quizzes if "retrospective" not in each)


def test_exported_examples_teach_another_daemon(trained, tmp_path):
    settings, answers, _, _ = trained
    with open_transport(settings) as log:
        write_rows(tmp_path / "examples.jsonl", export.examples(settings, log, flat=False))
        assert write_rows(tmp_path / "examples.parquet", export.examples(settings, log, flat=True)) == len(answers)
    assert {row["label"] for row in chain(*read_rows(tmp_path / "examples.parquet"))} == set(NAMES.values())
    other = Settings(data_dir=tmp_path, model={"strategy": "frozen"})
    with open_transport(other) as log:
        with pytest.raises(UserError, match="no model yet"):
            published_model(other, log)
        run_daemon(other, log, labels=chain(*read_rows(tmp_path / "examples.jsonl")))
        taught = list(export.examples(other, log, flat=False))
        predictions = published_model(other, log).predict(each["event"] for each in taught)
    assert [(each["id"], each["label"]) for each in taught] == [(each["id"], each["label"]) for each in answers]
    right = [said.prediction == each["label"] for said, each in zip(predictions, answers, strict=True)]
    assert sum(right) > 0.75 * len(right)


def test_a_regression_model_keeps_its_intervals_and_no_secret(tmp_path):
    settings, _, events, served = trained_log(tmp_path, lambda event: 3 * event["a"], task="regression")
    with open_transport(settings) as log:
        published_model(settings, log).save(tmp_path / "model")
    assert b"hunter2" not in (tmp_path / "model").read_bytes()
    predictions = Model.load(tmp_path / "model").predict(events)
    assert [(x.low, x.prediction, x.high) for x in predictions] == [
        (x["low"], x["prediction"], x["high"]) for x in served
    ]


def test_a_wrong_model_file_names_its_cause(exported, tmp_path):
    heading, content = b"labelsieve model\n", (exported / "blobs.model").read_bytes()
    newer = heading + seal("", heading, Sealed(b"", version=99)).value
    for bad, cause in ((content[:-1], "checksum"), (b"id,a\n", "not a labelsieve model"), (newer, "format 99")):
        (tmp_path / "bad").write_bytes(bad)
        with pytest.raises(UserError, match=cause):
            Model.load(tmp_path / "bad")


def test_export_makes_no_empty_log_in_the_wrong_folder(tmp_path):
    done = labelsieve({}, "export", "--examples", "out.csv", cwd=tmp_path)
    assert (done.returncode, "there is no log" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])
