import json

import pytest

from labelsieve.streams.errors import UserError


def test_a_file_s_fields_and_classes_are_listed(run, tmp_path):
    rows = [f"{row};{row % 7},5;{'ab'[row % 2]};{['Spam', 'spam', 'ham', ''][row % 4]}\n" for row in range(100)]
    (tmp_path / "rows.csv").write_text("row;size;shop;Class\n" + "".join(rows))
    found = json.loads(run("inspect", "rows.csv", "--label", "class", "--json").stdout)
    assert [(field["field"], field["kind"], field["columns"]) for field in found["fields"]] == [
        ("label", "ignored", 0),
        ("row", "ignored", 0),
        ("shop", "category", 2),
        ("size", "number", 1),
    ]
    assert "counter" in found["fields"][1]["why"]
    assert (found["events"], found["classes"]) == (100, {"Spam": 50, "ham": 25})


def test_a_topic_is_read_with_its_rejections(run, tmp_path):
    (tmp_path / "events.jsonl").write_text('{"id": 1, "user": {"age": 30}}\n{"user": {"age": 40}}\n[]\n{"late": 1}\n')
    run("feed", "events.jsonl")
    found = json.loads(run("inspect", "--json", "--limit", "3").stdout)
    assert (found["events"], found["with_id"], found["rejected"]) == (2, 1, {"not_an_object": 1})
    assert {"field": "user.age", "kind": "number", "columns": 1, "why": "numbers: centre 35, scale 5"} in found[
        "fields"
    ]


def test_names_stay_text_in_the_table(run, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"[/bold]:smile:": 1, "\x1b[2J": 2, "label": "[red]"}))
    printed = run("inspect", "rows.jsonl", "--label", "label").stdout
    assert "[/bold]:smile:" in printed
    assert "[red] (1)" in printed
    assert "\\x1b[2J" in printed
    assert "\x1b" not in printed


def test_a_topic_without_events_is_named(run):
    with pytest.raises(UserError, match="elsewhere"):
        run("inspect", "--topic", "elsewhere")


def test_labels_show_what_is_leaned_on_what_leaks_and_what_still_waits(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELSIEVE_MODEL__STRATEGY", "frozen")
    rows = [
        f"{row * 7919 % 1009:x}z,{row * row * 37 % 101},{['no', 'yes'][row % 3 > 0]},{row % 3 > 0}\n"
        for row in range(90)
    ]
    (tmp_path / "rows.csv").write_text("token,noise,paid,label\n" + "".join(rows))
    found = json.loads(run("inspect", "rows.csv", "--label", "label", "--json").stdout)
    fields = {each["field"]: each for each in found["fields"]}
    assert found["leaks"] == ["paid"]
    assert fields["paid"]["weight"] > 0.8 > 0.2 > fields["noise"]["weight"]
    assert "once labels depend" in fields["token"]["why"]
    assert "paid gives the label away" in run("inspect", "rows.csv", "--label", "label").stdout
