"""Rare classes and targets through the scorer, the budget and the learner."""

import numpy as np
import pytest

from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import load_settings
from labelsieve.service.target_file import MOST_TARGETS, read_targets
from labelsieve.service.targets import TargetOptions, matches
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.write import write_rows


def rows_of(shares, count, seed=0):
    random = np.random.default_rng(seed)
    classes = random.choice(len(shares), count, p=shares)
    x = random.standard_normal((count, 6)) + 4.5 * np.eye(6)[classes]
    return [dict(zip("abcdef", row, strict=True), label=str(k)) for row, k in zip(x.tolist(), classes, strict=True)]


def replayed(rows, delay=0, model=None, **settings):
    model = {"members": ["plain"]} | (model or {})
    run = Replay(load_settings(budget="3%", quiz_share=0, model=model, **settings), batch=100, delay=delay)
    run.run([[dict(row) for row in rows]])
    return run, [rows[number] for number in run.requested]


@pytest.mark.parametrize("strategy", ["ntk", "galaxy"])
def test_two_rare_classes_are_found_and_predicted_with_twenty_requests_open(strategy):
    run, asked = replayed(rows_of([0.98, 0.01, 0.01], 4000), 660, {"goal": "balanced", "strategy": strategy})
    assert 130 <= len(asked) <= 140
    assert min(sum(row["label"] == name for row in asked) for name in "12") >= 10
    held_out = rows_of([1 / 3] * 3, 600, seed=1)
    predictions = run.learner.published_model().fitted.predict(held_out).values
    assert np.mean([said == row["label"] for said, row in zip(predictions, held_out, strict=True)]) > 0.9


def test_the_default_goal_finds_two_rare_classes_without_quizzes():
    _, asked = replayed(rows_of([0.98, 0.01, 0.01], 4000))
    assert {row["label"] for row in asked} == set("012")


def test_targets_from_a_file_draw_the_labels_even_if_they_lie_beyond_the_stream(tmp_path):
    write_rows(tmp_path / "targets.csv", [row | {"c": row["c"] + 5} for row in rows_of([0, 0, 1], 50, seed=1)])
    _, asked = replayed(rows_of([0.4, 0.4, 0.2], 1500), targets={"file": tmp_path / "targets.csv"})
    assert np.mean([row["label"] == "2" for row in asked[20:]]) > 0.6


def test_a_filter_draws_the_labels_to_its_slice():
    rows = [row | {"country": "DE" if number % 5 == 0 else "FR"} for number, row in enumerate(rows_of([0.5] * 2, 1500))]
    _, asked = replayed(rows, targets={"where": {"country": "DE"}})
    assert np.mean([row["country"] == "DE" for row in asked[20:]]) > 0.6


def test_a_filter_that_nothing_matches_leaves_the_usual_rule():
    rows = rows_of([0.5, 0.5], 500)
    assert replayed(rows, targets={"where": {"country": "DE"}})[1] == replayed(rows)[1]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"user.country": "DE"}, True),
        ({"user.country": ["FR", "DE"], "tier": "2"}, True),
        ({"user.country": "DE", "tier": 3}, False),
        ({"tier": 2, "vip": "true", "a.b": 1}, True),
        ({"vip": 1}, False),
        ({"tags": "new"}, True),
        ({"user": "DE"}, False),
        ({"tier.name": "2"}, False),
        ({"missing": "None"}, False),
    ],
)
def test_filters(where, expected):
    event = {"user": {"country": "DE"}, "tier": 2.0, "vip": True, "a.b": 1, "tags": ["new", None]}
    assert matches(TargetOptions(where=where), event) is expected


def test_a_long_file_of_targets_is_sampled_evenly_and_loses_its_labels(tmp_path):
    write_rows(path := tmp_path / "targets.jsonl", ({"n": n, "label": "x"} for n in range(4 * MOST_TARGETS)))
    targets = read_targets(TargetOptions(file=path))
    assert len(targets) == MOST_TARGETS
    assert {name for row in targets for name in row} == {"n"}
    assert np.mean([row["n"] for row in targets]) == pytest.approx(2 * MOST_TARGETS, rel=0.05)


def test_a_file_of_targets_needs_a_row(tmp_path):
    (tmp_path / "targets.csv").write_text("a,b\n")
    with pytest.raises(UserError, match="no rows"):
        read_targets(TargetOptions(file=tmp_path / "targets.csv"))
