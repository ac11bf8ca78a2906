"""Every command that reads a file agrees with the daemon's scorer on its ids and rejections."""

import json

import pytest
from typer.testing import CliRunner

from labelsieve import Sieve, select_rows
from labelsieve.service.commands.main import app
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings, load_settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.files.write import write_rows
from tests.logs import contents

ROWS = [{"size": (size := row * 37 % 101), "label": "large" if size > 50 else "small"} for row in range(120)]
LIGHT = {"model": {"members": ["plain"]}}


@pytest.fixture(autouse=True)
def _light(monkeypatch, _no_settings_from_the_shell):
    monkeypatch.setenv("LABELSIEVE_MODEL__MEMBERS", '["plain"]')


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def fed(topic="events"):
    with open_transport(settings := load_settings()) as log:
        return contents(log, settings.topic(topic))


def scored():
    """What a scorer makes of the records that were fed: the ids of its predictions, and its rejections by reason."""
    scorer = Scorer(load_settings())
    messages = scorer.process(fed())
    ids = [json.loads(each.value)["id"] for each in messages if each.topic.endswith("predictions")]
    return ids, scorer.status().rejected


def test_a_table_s_id_and_encoding_are_the_same_in_every_command(run, tmp_path):
    ids, encoding = [f"é{number}" for number in range(len(ROWS))], ("--encoding", "cp1252")
    table = "".join(f"{name},{row['size']},{row['label']}\n" for name, row in zip(ids, ROWS, strict=True))
    (tmp_path / "rows.csv").write_text("ID,größe,label\n" + table, "cp1252")
    assert json.loads(run("inspect", "rows.csv", "--json", *encoding).stdout)["with_id"] == len(ROWS)
    run("replay", "rows.csv", "--label", "label", "--decisions", "out.jsonl", "--targets", "rows.csv", *encoding)
    assert [each["id"] for each in lines((tmp_path / "out.jsonl").read_text())] == ids
    run("feed", "rows.csv", *encoding)
    assert scored() == (ids, {})
    sieve = Sieve(**LIGHT)
    sieve.teach([{"größe": row["size"]} for row in ROWS[:9]], [row["label"] for row in ROWS[:9]])
    sieve.model().save("model")
    assert [each["id"] for each in lines(run("predict", "model", "rows.csv", *encoding).stdout)] == ids
    run("select", "rows.csv", "--n", "60", "--output", "first.csv", *encoding)
    first = [row["ID"] for rows in read_rows(tmp_path / "first.csv", encoding="cp1252") for row in rows]
    second = lines(run("select", "rows.csv", "--labels", "first.csv", "--n", "5", *encoding).stdout)
    assert [list(row) for row in second] == [["ID", "größe", "label"]] * 5
    assert {row["ID"] for row in second} <= set(ids) - set(first)


def test_rejected_rows_are_left_out_and_named(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELSIEVE_EVENTS__MAX_VECTOR_LENGTH", "2")
    texts = [json.dumps(row) for row in ROWS]
    texts[0] = texts[70] = '{"id": {"$oid": "6b"}, "size": 1, "label": "small"}'
    texts[3], texts[119] = '{"size": 1, "label":', '{"size": [1, 2, 3], "label": "small"}'
    (tmp_path / "rows.jsonl").write_text("\n".join(texts))
    assert "Line 71 is not a JSON object that the daemon takes (bad_id" in run("feed", "rows.jsonl").stderr
    ids, rejected = scored()
    assert rejected == {"bad_id": 2, "invalid_json": 1, "vector_too_long": 1}
    assert json.loads(run("inspect", "rows.jsonl", "--label", "label", "--json").stdout)["rejected"] == rejected
    summary = json.loads(run("replay", "rows.jsonl", "--label", "label", "--json", "--decisions", "out.jsonl").stdout)
    assert (summary["events"], summary["rejected"]) == (116, rejected)
    decisions = lines((tmp_path / "out.jsonl").read_text())
    assert [f"0-{each['id']}" for each in decisions if "rejected" not in each] == ids
    assert decisions[70] == {"id": "70", "prediction": None, "confidence": None, "request": None, "rejected": "bad_id"}
    assert all(each["prediction"] == ROWS[row]["label"] for row, each in enumerate(decisions[100:110], 100))
    assert "Left out 2 rows as bad_id, first in row 1: the id" in run("replay", "rows.jsonl", "--label", "label").stdout
    with pytest.raises(UserError, match="row 1 cannot be used: the id is an object"):
        run("select", "rows.jsonl")


def test_an_object_as_id_needs_its_member_named(run, tmp_path, monkeypatch):
    write_rows(tmp_path / "rows.jsonl", [{"id": {"$oid": f"o{number}"}} | row for number, row in enumerate(ROWS[:9])])
    with pytest.raises(UserError, match=r"Left out 9 rows as bad_id.*events\.id_field"):
        run("replay", "rows.jsonl", "--label", "label")
    monkeypatch.setenv("LABELSIEVE_EVENTS__ID_FIELD", "id.$oid")
    run("replay", "rows.jsonl", "--label", "label", "--decisions", "out.jsonl")
    assert [each["id"] for each in lines((tmp_path / "out.jsonl").read_text())] == [f"o{n}" for n in range(9)]


@pytest.mark.parametrize(("task", "usable"), [("classification", ["a"]), ("regression", "1.5")])
def test_a_label_that_the_daemon_rejects_leaves_its_row_unanswered(run, tmp_path, monkeypatch, task, usable):
    monkeypatch.setenv("LABELSIEVE_TASK", task)
    labels = [usable, {"a": 1}, None, usable]
    write_rows(tmp_path / "rows.jsonl", [{"size": size, "label": label} for size, label in enumerate(labels)])
    summary = json.loads(run("replay", "rows.jsonl", "--label", "label", "--json").stdout)
    assert (summary["events"], summary["labels"], summary["unlabelled"]) == (4, 2, 2)
    assert summary["left_out"][0].startswith("Left out 1 label as bad_label, first in row 2")
    inspected = json.loads(run("inspect", "rows.jsonl", "--label", "label", "--json").stdout)
    assert summary["rejected"] == inspected["rejected"] == {"bad_label": 1}


def test_a_column_named_label_teaches_when_another_is_the_label(run, tmp_path):
    write_rows(tmp_path / "rows.csv", [{"label": row["label"], "big": row["size"] > 50} for row in ROWS])
    run("replay", "rows.csv", "--label", "big", "--decisions", "out.jsonl")
    predictions = [each["prediction"] for each in lines((tmp_path / "out.jsonl").read_text())]
    assert predictions[100:] == [str(row["size"] > 50).lower() for row in ROWS[100:]]
    assert lines(run("select", "rows.csv", "--label", "big", "--n", "1").stdout)[0].keys() == {"id", "label", "big"}


def test_the_json_of_replay_is_utf8_whatever_the_terminal(run, tmp_path):
    write_rows(tmp_path / "rows.csv", [row | {"label": row["label"] + "é"} for row in ROWS])
    arguments = ["replay", "rows.csv", "--label", "label", "--json", "--budget", "50%"]
    printed = CliRunner(charset="cp1252").invoke(app, arguments, catch_exceptions=False).stdout_bytes
    assert json.loads(printed.decode())["recall"].keys() == {"largeé", "smallé"}


def test_replay_tells_repeated_ids_apart_and_asks_about_no_resend():
    rows = [{"id": number % 3, "secret": number} | row for number, row in enumerate(ROWS[:40])]
    replay = Replay(Settings(budget="100%", quiz_share=0, events={"redact": ["secret"]}, **LIGHT), batch=20)
    replay.run([[dict(row) for row in rows * 2]])
    assert sorted(replay.requested) == list(range(40))
    examples = replay.learner.examples()
    assert {json.loads(bytes(each.event))["size"]: each.label for each in examples} == {
        row["size"]: row["label"] for row in rows
    }


def test_select_tells_repeated_ids_apart_and_keeps_to_the_limits():
    pool = [{"id": number % 3, "size": row["size"]} for number, row in enumerate(ROWS[:30])]
    labels = [row | {"label": row["size"] > 50} for row in pool[10:]]
    selection = select_rows(pool, labels + labels, 30, Settings(**LIGHT))
    assert selection.labels == 20
    assert sorted(row["size"] for row in selection.rows) == sorted(row["size"] for row in pool[:10])
    with pytest.raises(UserError, match="several rows with the id '1'"):
        select_rows(pool, [{"id": 1, "label": True}], 1, Settings())
    with pytest.raises(UserError, match="max_fields"):
        select_rows(pool, [], 1, Settings(events={"max_fields": 1}))


@pytest.mark.parametrize(("name", "encoding"), [("a.jsonl", "utf-8-sig"), ("a.json", "utf-8-sig"), ("-", "utf-16")])
def test_feed_takes_an_array(run, tmp_path, name, encoding):
    (tmp_path / name).write_bytes(content := json.dumps(ROWS[:3], indent=1).encode(encoding))
    run("feed", name, *["--encoding", encoding] * (name == "-"), input=content)
    assert [json.loads(record.value) for record in fed()] == ROWS[:3]


def test_feed_sends_the_key_column_as_the_key(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELSIEVE_EVENTS__ID_FIELD", "@key")
    write_rows(tmp_path / "rows.csv", [{"@key": key, "size": 1} for key in ("12.1", "12.10", None)])
    run("feed", "rows.csv")
    assert [record.key for record in fed()] == [b"12.1", b"12.10", None]
