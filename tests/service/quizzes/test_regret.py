"""Regret, and the intervals that have been known to fail."""

import numpy as np
import pytest

from labelsieve.service.quizzes import strata as strata_module
from labelsieve.service.replay.summary import describe
from tests.service.world import World, two_blobs

QUICK = {"members": ["plain"]}


def regrets(world, events):
    """For each event: the served prediction's loss less the current model's."""
    labels = np.array([each["label"] for each in events], object)
    served = np.array([each["prediction"] for each in world.topics["predictions"]], object)
    now = np.array(world.scorer.model.fitted.predict(events).values, object)
    if world.settings.task == "classification":
        return 1.0 * (served != labels) - (now != labels)
    return np.nan_to_num((served.astype(float) - labels.astype(float)) ** 2 - (now - labels).astype(float) ** 2)


def numbers(count, seed, noise):
    errors = noise(np.random.default_rng(seed), count).tolist()
    events = zip(two_blobs(count, seed), errors, strict=True)
    return [each | {"label": each["a"] + np.sin(2 * each["c"]).item() + error} for each, error in events]


def test_regret_is_close_and_its_interval_narrow():
    misses, widths, held = [], [], 0
    for seed in range(8):
        world = World(budget="4%", quiz_share=0.3, seed=seed, model=QUICK)
        events = [each | {"label": "up" if each["a"] * each["c"] > 0 else "down"} for each in two_blobs(3000, seed)]
        world.run(events, batch=100)
        (estimate, low, high), truth = world.figures().regret, regrets(world, events).sum()
        misses.append(abs(estimate / truth - 1))
        widths.append(high - low)
        held += low <= truth <= high
    assert held >= 7
    assert np.median(misses) < 0.25
    assert np.mean(widths) < 0.16 * 3000


@pytest.fixture(scope="module")
def long_run():
    world, events = World(quiz_share=0.5, model=QUICK), two_blobs(4000, noise=0.4)
    world.run(events[:2000], batch=100)
    world.restart()
    world.run(events[2000:], batch=100)
    return world, events


def test_the_recent_regret_shows_that_learning_has_stopped_costing(long_run):
    world, events = long_run
    figures, truth = world.figures(), regrets(world, events)
    assert figures.recent_regret.low <= truth[3000:].mean() <= figures.recent_regret.high < truth.mean() + 0.02
    assert figures.recent_regret.estimate < figures.regret.estimate / 4000 / 2


def test_a_recent_regret_without_width_is_exact_even_if_its_quarter_starts_inside_a_batch():
    world, events = World(budget="100%", quiz_share=0.05, model=QUICK), two_blobs(300, noise=1.0)
    world.run(events, batch=100)
    found, truth = world.figures().recent_regret, regrets(world, events)
    means = [truth[start:].mean() for start in range(200, 226)]
    assert found.low == found.high != 0
    assert found.estimate in map(pytest.approx, means)
    assert describe(found).endswith("% (exact)")


def test_quizzes_that_meet_no_numeric_error_do_not_prove_that_there_is_none():
    world = World(task="regression", quiz_share=0.2, baseline={"field": "old"}, model={"regressors": []})
    events = [each | {"label": 0.0, "old": 0.0} for each in two_blobs(400)]
    world.run(events[:200])
    assert world.figures().baseline.risk is None
    world.send_events(events[200:])
    rare = next(each["id"] for each in reversed(world.requests) if "probability" not in each)
    world.answer(lambda name: 50.0 * (name == rare))
    _, low, high = world.figures().baseline.risk
    assert low < 50**2 / 400 < high < 50**2


def test_a_fifth_of_the_quizzes_at_most_go_to_past_disagreements_and_are_never_learned(long_run):
    world, _ = long_run
    revisits = [entry for entry in world.learner._ledger.by_age() if entry.revisit]
    assert 0.1 < len(revisits) / world.learner.status().requests["quiz"] <= 0.2
    assert {(entry.kind, entry.training_label) for entry in revisits} == {("quiz", None)}
    asked = {request["id"]: request for request in world.requests}
    assert all(0 < asked[entry.id]["probability"] <= 1 for entry in revisits)
    assert np.mean([entry.wrong for entry in revisits]) > 0.5
    assert world.learner.status().drifts == 0


def test_a_forgotten_revisit_leaves_the_state():
    world = World(quiz_share=0.5, model=QUICK)
    world.run(two_blobs(600, noise=0.4, prefix="secret-"), batch=100)
    name = max((entry.id for entry in world.learner._ledger.by_age() if entry.revisit), key=len)
    world.send_labels({"id": name, "forget": True})
    world.save()
    assert f"revisit/{name}" not in world.saved.entries
    assert world.figures().regret is not None


def test_regression_has_the_same_regret():
    world = World(task="regression", quiz_share=0.4, model={"regressors": []})
    events = numbers(2000, 0, lambda draw, count: 0.2 * draw.normal(size=count))
    world.run(events, batch=100)
    figures, truth = world.figures(), regrets(world, events)
    assert 0 < figures.regret.low < truth.sum() < figures.regret.high < 2.5 * truth.sum()
    assert figures.recent_regret.low < truth[1500:].mean() < figures.recent_regret.high


@pytest.mark.parametrize(("bend", "most"), [(1, 2), (0, 3)], ids=["curved", "flat"])
def test_the_bound_on_pseudo_regret_is_not_far_above_it(bend, most):
    for seed in range(3):
        world, events = World(budget="3%", seed=seed, model=QUICK), two_blobs(4000, seed)
        a, b, c = np.array([(each["a"], each["b"] / 100, each["c"]) for each in events]).T
        up = 1 / (1 + np.exp(-3 * (a + b * (c if bend else 1))))
        labels = np.where(np.random.default_rng(seed).random(4000) < up, "up", "down").tolist()
        world.run([each | {"label": label} for each, label in zip(events, labels, strict=True)], batch=100)
        said = np.array([each["prediction"] for each in world.topics["predictions"]], object)
        truth = (np.maximum(up, 1 - up) - up * (said == "up") - (1 - up) * (said == "down")).sum()
        assert truth < world.learner.status(fresh=True).pseudo_regret_bound < most * truth


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_when_every_label_is_known_so_is_the_risk(task):
    world = World(budget="100%", quiz_share=0.2, task=task, model=QUICK | {"regressors": []})
    events = two_blobs(200, noise=0.5) if task == "classification" else numbers(200, 0, lambda _, n: np.zeros(n))
    world.run(events)
    pairs = [(each["prediction"], world.truth[each["id"]]) for each in world.topics["predictions"]]
    truth = world.error() if task == "classification" else np.mean([(a - b) ** 2 for a, b in pairs if a is not None])
    _, low, high = world.figures().served
    assert 0.95 * truth < low <= truth * (1 + 1e-9)
    assert truth * (1 - 1e-9) <= high < 1.05 * truth


def test_after_a_change_that_nothing_detects_the_current_risk_is_still_held():
    held = 0
    for seed in range(4):
        flips, other = np.random.default_rng(seed).random(3000) < 0.25, {"up": "down", "down": "up"}
        events = two_blobs(3000, seed)
        events[2100:] = [
            each | {"label": other[each["label"]]} if flips[row] else each for row, each in enumerate(events[2100:])
        ]
        world = World(quiz_share=0.9, seed=seed, model={"strategy": "frozen"})
        world.run(events, batch=100)
        fresh = two_blobs(2000, 99)
        clean = np.mean(np.array(world.scorer.model.fitted.predict(fresh).values) != [each["label"] for each in fresh])
        _, low, high = world.figures().current
        assert world.learner.status().drifts == 0
        held += low <= 0.25 + 0.5 * clean <= high
    assert held == 4


def test_a_file_that_comes_at_once_gets_quizzes_as_a_rate_earns_them():
    world, events = World(budget="1000/day", quiz_share=0.2, model=QUICK), two_blobs(3000, noise=0.4)
    world.send_events(events)
    for hour in range(12):
        world.restart() if hour == 6 else None
        for _ in range(12):
            world.wait(300)
        world.answer()
    figures, status = world.figures(), world.learner.status()
    assert 90 <= status.requests["quiz"] <= 104
    assert len({request["id"] for request in world.requests}) == len(world.requests)
    error = np.mean(np.array(world.scorer.model.fitted.predict(events).values) != [each["label"] for each in events])
    assert figures.current.low < error < figures.current.high < error + 0.25
    assert tuple(figures.served) == (1, 1, 1)


def test_quizzes_on_daily_files_stay_bounded_and_right(monkeypatch):
    monkeypatch.setattr(strata_module, "_MOST_STRATA", 90)
    monkeypatch.setattr(strata_module, "_NEVER_MERGED", 20)
    world = World(budget="100/day", quiz_share=0.6, model=QUICK)
    for day in range(4):
        world.send_events(two_blobs(600, day, noise=0.6, prefix=f"day{day}-"))
        for step in range(48):
            world.wait(1800)
            world.answer() if step % 8 == 7 else None
    closed = world.learner._strata.closed
    assert sum(len(stratum.quizzes) for stratum in closed) == 90
    assert min(len(stratum.quizzes) for stratum in closed) >= 10
    _, low, high = world.figures().served
    assert low < world.error() < high < low + 0.2


def test_a_class_that_is_seldom_predicted_gets_enough_quizzes_for_its_precision():
    events = [each | {"label": "rare" if each["a"] > 2.1 else "usual"} for each in two_blobs(8000)]
    world = World(budget="3%", quiz_share=0.3, model=QUICK)
    world.run(events, batch=200)
    flagged = [each["id"] for each in world.topics["predictions"] if each["prediction"] == "rare"]
    _, low, high = world.figures().precision["rare"]
    assert low <= np.mean([world.truth[name] == "rare" for name in flagged]) <= high < low + 0.6
    quizzes = [stratum.prediction for stratum in world.learner._strata.closed]
    assert quizzes.count("rare") / len(quizzes) > 0.15 > 5 * len(flagged) / len(events)
