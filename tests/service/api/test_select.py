import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from labelsieve.service.api.select import select_rows
from labelsieve.service.commands.main import app
from labelsieve.service.settings import load_settings
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.write import write_rows

POINTS = np.random.default_rng(0).uniform(-1, 1, (400, 4)).round(4)
POOL = [dict(zip("xyzw", row, strict=True)) for row in POINTS.tolist()]
LABELS = [{"id": row, "label": "left" if POINTS[row, 0] < 0 else "right"} for row in range(60)]


@pytest.fixture
def select(tmp_path, monkeypatch):
    monkeypatch.setattr("labelsieve.ops.logs.configure_logging", lambda *_: None)
    monkeypatch.setenv("LABELSIEVE_MODEL__MEMBERS", '["plain"]')
    monkeypatch.chdir(tmp_path)

    def run(pool, labels, *options):
        write_rows(tmp_path / "pool.jsonl", pool)
        if labels:
            write_rows(tmp_path / "labels.csv", labels)
            options = ("--labels", "labels.csv", *options)
        result = CliRunner().invoke(app, ["select", "pool.jsonl", *options], catch_exceptions=False)
        return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]

    return run


@pytest.mark.parametrize("options", [[], ["--strategy", "galaxy"], ["--strategy", "margin"], ["--goal", "balanced"]])
def test_it_writes_unlabelled_rows_near_the_boundary(select, options):
    rows = select(POOL, LABELS, "--n", "20", *options)
    numbers = [int(row["id"]) for row in rows]
    assert len(set(numbers) - set(range(60))) == 20
    assert rows == [{"id": str(number)} | POOL[number] | {"label": None} for number in numbers]
    assert np.median(np.abs(POINTS[numbers, 0])) < 0.2


def test_the_seed_decides_the_picks(select):
    picks = [select(POOL, None, "--n", "5", "--strategy", "random", "--seed", seed) for seed in "112"]
    assert picks[0] == picks[1] != picks[2]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_targets_draw_the_picks(select, tmp_path, task):
    write_rows(tmp_path / "targets.csv", [row | {"y": 0.9, "z": 0.9} for row in POOL[:30]])
    labels = [{"id": row, "label": int(POINTS[row, 0] * 2)} for row in range(10)]
    rows = select(POOL, labels, "--n", "8", "--targets", "targets.csv", "--strategy", "vtl", "--task", task)
    assert np.mean([(row["y"], row["z"]) for row in rows]) > 0.5


def test_a_csv_file_can_be_filled_in_and_given_back_and_holds_no_formula(select, tmp_path):
    pool = [{"id": f"-e{number}", "note": "=1+1"} | row for number, row in enumerate(POOL[:12])]
    select(pool, None, "--n", "8", "--output", "first.csv")
    with (tmp_path / "first.csv").open(encoding="utf-8-sig", newline="") as file:
        first = list(csv.DictReader(file))
    assert {row["note"] for row in first} == {"'=1+1"}
    second = select(pool, [{"id": row["id"], "label": float(row["x"]) > 0} for row in first], "--n", "8")
    ids = [row["id"].removeprefix("'") for row in first + second]
    assert sorted(ids) == sorted(row["id"] for row in pool)


def test_the_pool_s_own_labels_are_never_a_feature(select):
    labels = [{"id": row["id"], "Verdict": row["label"]} for row in LABELS]
    pools = POOL, [row | {"Verdict": "left" if row["x"] < 0 else "right"} for row in POOL]
    without, with_column = ([row["id"] for row in select(pool, labels, "--label", "verdict")] for pool in pools)
    assert without == with_column


def test_another_column_named_label_is_not_passed_off_as_the_answer(select):
    (row,) = select([row | {"label": "guess"} for row in POOL], None, "--n", "1", "--label", "verdict")
    assert (row["label"], row["verdict"]) == ("guess", None)


@pytest.mark.parametrize(
    "shape",
    [lambda row, label: row | {"label": label}, lambda row, label: {"id": str(row), "event": row, "label": label}],
)
def test_labels_may_bring_their_own_events(select, shape, tmp_path):
    write_rows(tmp_path / "own.jsonl", [shape(POOL[each["id"]], each["label"]) for each in LABELS])
    options = "--n", "20", "--strategy", "margin"
    assert select(POOL, None, "--labels", "own.jsonl", *options) == select(POOL, LABELS, *options)


def test_the_best_rows_of_a_long_sorted_pool_are_found_and_copies_come_once():
    x = np.sort(np.random.default_rng(1).uniform(-1, 9, 9000))
    pool = [{"x": value, "y": number % 7} for number, value in enumerate(x.tolist())] * 2
    labels = [{"x": side * 0.3, "y": y, "label": side} for side in (-1, 1) for y in range(7)]
    labels += [{"x": far, "y": y, "label": 1} for far in (2, 5, 9) for y in (0, 3, 6)]
    settings = load_settings(model={"strategy": "margin", "members": ["plain"]}, events={"kinds": {"x": "number"}})
    selection = select_rows(pool, labels, 30, settings)
    assert (selection.pool_size, selection.labels) == (18_000, 23)
    assert len({row["x"] for row in selection.rows}) == 30
    assert max(abs(row["x"]) for row in selection.rows) < 0.3


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([{"id": "e9", "label": "a"}], [], "label 1 cannot be used: the pool has no row with the id 'e9'"),
        ([{"other": 1, "label": "a"}], [], "it has no id, and it has none of the pool's fields"),
        ([{"id": 1, "verdict": "a"}], [], "there is no column 'label'"),
        (LABELS, ["--task", "regression"], "label 1 cannot be used"),
        (LABELS, ["--n", "2001"], "from 1 to 2,000 rows"),
        (LABELS, ["--strategy", "paper-gd"], "cannot rank a pool"),
        (LABELS, ["--output", "labels.csv"], "would overwrite"),
        ([{"id": row, "label": "a"} for row in range(80)], [], "every row of pool.jsonl has a label"),
    ],
)
def test_bad_input_is_named(select, labels, options, cause):
    with pytest.raises(UserError, match=cause):
        select(POOL[:80], labels, *options)
