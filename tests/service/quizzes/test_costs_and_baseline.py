"""`decisions.costs`, `decisions.probabilities` and `baseline.field`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from labelsieve import Model, Settings, Sieve
from labelsieve.service.commands.main import app
from labelsieve.streams.files.write import write_rows
from tests.service.world import World, two_blobs

QUICK = {"members": ["plain"]}
FLAG_EVERYTHING = 7 / 8


def frauds(count, seed=0):
    """One event in eight, with a soft boundary."""
    events = two_blobs(count, seed)
    chances = 1 / (1 + np.exp(4 - 3 * np.array([each["a"] for each in events])))
    found = np.random.default_rng(seed + 1).random(count) < chances
    return [each | {"label": "Fraud" if fraud else "ok"} for each, fraud in zip(events, found, strict=True)]


def cost_of(world, said="prediction"):
    pairs = [(each[said], world.truth[each["id"]]) for each in world.topics["predictions"] if each[said]]
    return np.mean([(said != label) * (20 if label == "Fraud" else 1) for said, label in pairs])


@pytest.fixture(scope="module")
def costly():
    world = World(quiz_share=0.3, model=QUICK, decisions={"costs": {"fraud": 20}, "probabilities": 5})
    world.run(frauds(3000), batch=100)
    return world


def test_each_prediction_is_the_cheapest_by_its_own_probabilities(costly):
    served = [each for each in costly.topics["predictions"] if len(each.get("probabilities", ())) == 2]
    assert len(served) > 2700
    for each in served:
        chances = each["probabilities"]
        assert list(chances.values()) == sorted(chances.values(), reverse=True)
        assert chances[each["prediction"]] == each["confidence"]
        if abs(20 * chances["Fraud"] - chances["ok"]) > 0.01:
            assert (each["prediction"] == "Fraud") == (20 * chances["Fraud"] > chances["ok"])
    assert "probabilities" not in costly.topics["predictions"][0]


def test_costs_fall_and_are_published_and_labels_are_asked_near_their_boundary(costly):
    plain = World(quiz_share=0.3, model=QUICK)
    plain.run(frauds(3000), batch=100)
    assert cost_of(costly) < min(0.6 * cost_of(plain), 0.8 * FLAG_EVERYTHING)
    assert costly.figures().cost.low < cost_of(costly) < costly.figures().cost.high
    assert plain.figures().cost is None
    asked = [np.median([r["event"]["a"] for r in w.requests[50:] if r["kind"] == "learn"]) for w in (costly, plain)]
    assert asked[0] < asked[1] - 0.5


def test_costs_go_with_an_exported_model_and_with_a_restart(tmp_path, costly):
    sieve, events = Sieve(decisions={"costs": {"fraud": 20}, "probabilities": 1}, model=QUICK), frauds(300)
    sieve.teach(events, [each["label"] for each in events])
    sieve.model().save(tmp_path / "model")
    predictions = Model.load(tmp_path / "model").predict(events)
    assert predictions == sieve.model().predict(events)
    assert any(each.prediction == "Fraud" and list(each.probabilities) == ["ok"] for each in predictions)
    before = costly.scorer.model.fitted.predict(events)
    costly.restart()
    assert costly.scorer.model.fitted.predict(events).ratio_bound == pytest.approx(before.ratio_bound, abs=1e-4)


def with_old_model(events, spell=str):
    """It knows one of the two numbers that matter."""
    return [each | {"old": {"says": spell("up" if each["a"] + each["b"] / 250 > 0 else "down")}} for each in events]


@pytest.fixture(scope="module")
def compared():
    world = World(budget="6%", quiz_share=0.5, model=QUICK, baseline={"field": "old.says"})
    events = with_old_model(two_blobs(4000, noise=0.15), lambda name: f" {name.upper()}")
    world.run(events[:2000], batch=100)
    world.restart()
    world.run(events[2000:], batch=100)
    columns = ([each["label"] for each in events], [each["old"]["says"].strip().lower() for each in events])
    return world, *map(np.array, columns), np.array([each["prediction"] for each in world.topics["predictions"]])


def test_the_baseline_is_measured_on_the_same_quizzes_and_is_no_feature(compared):
    world, labels, old, _ = compared
    figures = world.figures().baseline
    assert figures.risk.low < np.mean(old != labels) < figures.risk.high
    assert figures.precision["up"].low < np.mean(labels[old == "up"] == "up") < figures.precision["up"].high
    assert figures.recall["up"].low < np.mean(old[labels == "up"] == "up") < figures.recall["up"].high
    assert not [field for field in world.scorer.model.fitted.encoding.fields if field.width and field.path[0] == "old"]


def test_the_better_model_shows_with_a_third_of_the_labels_that_uniform_quizzes_need(compared):
    world, labels, old, ours = compared
    figures, differences = world.figures().baseline, (1.0 * (old != labels) - (ours != labels))[100:]
    _, low, high = figures.served_difference
    assert 0 < low < differences.mean() < high
    assert ((high - low) / 2 / 1.96) ** 2 < differences.var() / world.learner.status().requests["quiz"] / 3
    now = np.array(world.scorer.model.fitted.predict(two_blobs(4000, noise=0.15)).values)
    assert 0 < figures.current_difference.low < np.mean(old != labels) - np.mean(now != labels)
    assert np.mean(old != labels) - np.mean(now != labels) < figures.current_difference.high


def test_whatever_the_baselines_field_holds_stays_bounded_and_out_of_the_figures():
    odd = [None, "", {"a": 1}, [1], True, 0.5, "x" * 999]
    world = World(quiz_share=0.5, model=QUICK, baseline={"field": "old"}, labels={"max_classes": 4})
    events = [each | {"old": odd[row % 7] if row % 2 else f"secret {row}"} for row, each in enumerate(two_blobs(600))]
    world.run(events, batch=100)
    figures = world.figures().baseline
    assert figures.risk.estimate > 0.9
    assert {*figures.precision, *figures.recall} <= {"up", "down"}
    assert len(world.learner._strata.books.baseline_tallies) <= 9


def test_a_baseline_in_regression():
    world = World(task="regression", quiz_share=0.5, model={"regressors": []}, baseline={"field": "old"})
    events = [each | {"label": each["a"] + each["c"], "old": str(each["a"])} for each in two_blobs(1500)]
    world.run([each | {"old": "n/a"} if row % 9 == 0 else each for row, each in enumerate(events)], batch=100)
    figures = world.figures().baseline
    assert figures.risk.low < 1 < figures.risk.high < 4
    for difference in (figures.served_difference, figures.current_difference):
        assert 0.7 < difference.low < difference.high < 1.2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"decisions": {"max_error": 3}}, "such as 0.03 for 3%"),
        ({"decisions": {"max_error": 0}}, "from 0.001 to 0.5"),
        ({"decisions": {"max_error": 0.03}, "quiz_share": 0}, "rest on quizzes"),
        ({"baseline": {"field": "old"}, "quiz_share": 0}, "rest on quizzes"),
        ({"decisions": {"max_error": 0.03}, "task": "regression"}, "is about classes"),
        ({"decisions": {"probabilities": 2}, "task": "regression"}, "is about classes"),
        ({"decisions": {"probabilities": -1}}, "greater than or equal to 0"),
        ({"decisions": {"costs": {"fraud": 0}}}, "greater than or equal"),
        ({"decisions": {"costs": {" ": 2}}}, "blank"),
        ({"decisions": {"costs": {"fraud": 2, "FRAUD": 3}}}, "one class twice"),
        ({"decisions": {"costs": {"frod": 2}}, "labels": {"classes": ["fraud", "ok"]}}, "'frod' is not in labels"),
        ({"decisions": {"costs": {"fraud": 2}}, "model": {"goal": "balanced"}}, "choose one"),
        ({"decisions": {"costs": {"fraud": 2}}, "model": {"strategy": "paper-gd"}}, "its own boundary"),
        ({"baseline": {"field": "label"}}, "another model's prediction"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        Settings(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"targets": {"where": {"shop": "x"}}, "model": QUICK},
        {"model": QUICK | {"strategy": "margin"}},
        {"model": QUICK | {"strategy": "random"}},
        {"model": QUICK | {"goal": "balanced"}, "decisions": {"max_error": 0.3, "probabilities": 2}},
        {"model": {"strategy": "paper-frozen"}, "decisions": {"max_error": 0.3, "probabilities": 2}},
    ],
    ids=["targets", "margin", "random", "balanced", "paper"],
)
def test_all_of_it_works_together_with_other_goals(settings):
    decisions = {"max_error": 0.3, "costs": {"up": 2}, "probabilities": 2}
    world = World(
        **{"budget": "20%", "quiz_share": 0.7, "decisions": decisions} | settings, baseline={"field": "old.says"}
    )
    world.run(with_old_model(two_blobs(2000, noise=0.2)), batch=100)
    served = [each for each in world.topics["predictions"] if each["auto"]]
    assert served
    assert np.mean([each["prediction"] != world.truth[each["id"]] for each in served]) < 0.3
    figures = world.figures()
    assert figures.served.low < world.error() < figures.served.high
    assert figures.baseline.served_difference is not None


def test_replay_shows_it_all_in_its_summary_its_decisions_and_its_report(tmp_path):
    events = [each | {"old": None, "Old Model": each["old"]["says"]} for each in with_old_model(two_blobs(800))]
    write_rows(file := tmp_path / "rows.csv", events)
    (config := tmp_path / "labelsieve.toml").write_text(
        'model.members = ["plain"]\n[decisions]\ncosts = { up = 3 }\nprobabilities = 1\n'
    )

    def replay(*more):
        options = ["--label", "label", "--budget", "15%", "--quiz-share", "0.7", "--config", config, *more]
        return CliRunner().invoke(app, ["replay", *map(str, [file, *options])])

    aims, outputs = ("--max-error", "0.3", "--baseline", "old_model"), (tmp_path / "out.jsonl", tmp_path / "out.html")
    done = replay(*aims, "--json", "--decisions", outputs[0], "--report", outputs[1], "--report-budgets", "15%")
    summary, lines = json.loads(done.stdout), [json.loads(line) for line in outputs[0].read_text().splitlines()]
    wrong = [line["prediction"] != event["label"] for line, event in zip(lines, events, strict=True) if line["auto"]]
    assert (summary["auto"]["events"], summary["auto_error"]) == (len(wrong), np.mean(wrong))
    assert len(lines[-1]["probabilities"]) == 1
    assert summary["cost"]["low"] <= summary["true_cost"] <= summary["cost"]["high"]
    assert summary["baseline"]["risk"]["low"] > 0
    for words in (
        "Estimated error of automatic",
        "Estimated cost per event",
        "Baseline less served",
        "baseline's classes",
    ):
        assert words in outputs[1].read_text()
    assert "cost is" in done.stderr
    assert "are certified for an error of at most 30%" in replay(*aims).stdout
    refused = replay("--baseline", "older")
    assert "there is no column 'older'" in str(refused.exception or "") + refused.output
