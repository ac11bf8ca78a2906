import numpy as np
import pytest

from labelsieve.learners.risk.quiz_estimators import quiz_proposal
from labelsieve.service.quizzes import strata as strata_module
from labelsieve.service.quizzes.strata import Strata, StrataBooks
from labelsieve.service.serving.scorer_reports import Draw, Lot, Scored
from labelsieve.service.storage.tables import Store
from tests.service.world import World, two_blobs


def test_each_event_is_drawn_with_its_recorded_probability():
    world = World(quiz_share=0.5)
    world.run(two_blobs(300, noise=0.3))
    events, random = two_blobs(30, seed=1), np.random.default_rng(0)
    masses = quiz_proposal(1 - world.probabilities(events).max(axis=1).astype(float))
    drawn = np.zeros(30)
    for trial in range(2000):
        strata = Strata(StrataBooks(), Store())
        for report in world.scorer.score([f"{trial}-{row}" for row in range(30)], events)[1]:
            strata.extend(report.lot, report.draw, random)
        row = int(strata.leader.scored.id.split("-")[1])
        drawn[row] += 1
        assert strata.close("quiz") == pytest.approx(masses[row] / masses.sum())
    expected = 2000 * masses / masses.sum()
    assert ((drawn - expected) ** 2 / expected).sum() < 58.3  # Chi-squared, 29 degrees of freedom, 99.9%.


def test_merging_old_strata_bounds_their_number_and_keeps_weights_unbiased(monkeypatch):
    monkeypatch.setattr(strata_module, "_MOST_STRATA", 6)
    monkeypatch.setattr(strata_module, "_NEVER_MERGED", 2)
    random, sizes = np.random.default_rng(0), [5, 50, 10, 10, 80, 20, 5, 40, 30, 10, 10, 10]
    weights = np.zeros(len(sizes))
    for _ in range(1500):
        strata = Strata(StrataBooks(), Store())
        for number, size in enumerate(sizes):
            strata.extend(Lot(size, 0, 0, size), Draw(Scored(str(number), b"{}", "a", 0, 0), 1), random)
            strata.close(str(number))
            strata.thin(random)
        assert len(strata.closed) == 6
        for stratum in strata.closed:
            weights[int(stratum.quiz_id)] += stratum.weight / 1500
    np.testing.assert_allclose(weights, sizes, rtol=0.35)


def test_quizzes_take_their_share_and_record_their_probability():
    world = World(quiz_share=0.2)
    world.run(two_blobs(3000, noise=0.3))
    quizzes = [request for request in world.requests if request["kind"] == "quiz"]
    assert len(quizzes) / len(world.requests) == pytest.approx(0.2, abs=0.02)
    assert all(0 < quiz["probability"] <= 1 for quiz in quizzes)
    assert 0.25 < world.outcomes["held_out"] / len(quizzes) < 0.9


def test_figures_are_absent_until_a_quiz_is_answered():
    world = World(quiz_share=0.2)
    world.send_events(two_blobs(500))
    figures = world.figures()
    assert (figures.served, figures.current, figures.regret, figures.precision) == (None, None, None, {})


def test_the_served_risk_is_unbiased_even_with_a_tight_cap_and_restarts():
    misses, held = [], 0
    for seed in range(25):
        world = World(quiz_share=0.5, seed=seed, requests={"max_open": 12})
        events = two_blobs(1000, seed, noise=0.5)
        world.run(events[:500], batch=100)
        world.restart()
        world.run(events[500:], batch=100)
        for _ in range(6):
            world.answer()
        estimate, low, high = world.figures().served
        misses.append(estimate - world.error())
        held += low <= world.error() <= high
    assert held >= 22
    assert abs(np.mean(misses)) < 3 * np.std(misses) / np.sqrt(len(misses))


@pytest.fixture(scope="module")
def well_quizzed():
    world = World(budget="20%", quiz_share=0.7)
    world.run(two_blobs(5000, noise=0.4), batch=250)
    return world


def test_the_current_models_figures_match_its_loss_on_the_events_that_it_has_not_learned(well_quizzed):
    learned = {entry.id for entry in well_quizzed.learner._ledger.by_age() if entry.training_label}
    fresh = [each for each in two_blobs(5000, noise=0.4) if each["id"] not in learned]
    probabilities = well_quizzed.probabilities(fresh)
    truth = np.array([each["label"] == "up" for each in fresh], dtype=int)
    error = (probabilities.argmax(axis=1) != truth).mean()
    log_loss = -np.log(probabilities[np.arange(len(fresh)), truth].clip(min=1e-3)).mean()
    figures = well_quizzed.figures()
    assert figures.current.low < error < figures.current.high < figures.current.low + 0.12
    assert figures.cross_entropy.low < log_loss < figures.cross_entropy.high
    assert (
        figures.regret.low
        < 5000 * (well_quizzed.error() - error)
        < figures.regret.high
        < figures.regret.low + 0.12 * 5000
    )


def test_precision_and_recall_match_the_served_predictions(well_quizzed):
    made = [each for each in well_quizzed.topics["predictions"] if each["prediction"] is not None]
    said = np.array([each["prediction"] == "up" for each in made])
    was = np.array([well_quizzed.truth[each["id"]] == "up" for each in made])
    figures = well_quizzed.figures()
    for interval, truth in ((figures.precision["up"], was[said].mean()), (figures.recall["up"], said[was].mean())):
        assert interval.low < truth < interval.high < interval.low + 0.16
    assert figures.answered_share == 1


def test_when_hard_items_go_unanswered_the_interval_shows_it():
    world = World(budget="20%", quiz_share=0.7, requests={"expire_seconds": 3})

    def only_the_easy_ones(identifier):
        served = world.topics["predictions"][int(identifier[1:])]["prediction"]
        return world.truth[identifier] if served in (None, world.truth[identifier]) else None

    world.run(two_blobs(2000, noise=0.6), batch=100, label_of=only_the_easy_ones)
    figures = world.figures()
    assert figures.served.low < world.error() < figures.served.high
    assert figures.answered_share < 0.9


def test_correcting_answers_corrects_the_figures():
    world = World(quiz_share=0.5)
    world.run(two_blobs(1000, noise=0.3), batch=100)
    before = world.figures()
    flipped = {"up": "down", "down": "up"}
    world.send_labels(*({"id": each["id"], "label": flipped[world.truth[each["id"]]]} for each in world.requests))
    assert world.figures().served.estimate > 0.5
    world.send_labels(*({"id": each["id"], "label": world.truth[each["id"]]} for each in world.requests))
    # The refitted model's hindsight differs a little from that of the one that learned label by label.
    assert tuple(world.figures().served) == pytest.approx(tuple(before.served), abs=0.01)


def test_learning_pauses_once_settled_and_resumes_when_risk_rises():
    world = World(quiz_share=0.3, requests={"pause_when_settled": True})
    world.run(two_blobs(4000), batch=100)
    assert world.learner.status().settled
    before = world.learner.status().requests
    world.run(two_blobs(1000, 1, prefix="calm"), batch=100)
    paused = world.learner.status().requests
    assert paused["learn"] == before["learn"]
    assert paused["quiz"] > before["quiz"] + 20
    swapped = [each | {"label": "up" if each["label"] == "down" else "down"} for each in two_blobs(600, 2, 0, "swap")]
    world.run(swapped, batch=100)
    assert world.learner.status().requests["learn"] > paused["learn"]


def test_a_thin_target_slice_gets_its_own_risk():
    events = two_blobs(4000, noise=0.1)
    coin = np.random.default_rng(0).choice(["up", "down"], 4000).tolist()
    events = [each | {"shop": "vip", "label": coin[row]} if row % 20 == 0 else each for row, each in enumerate(events)]
    world = World(quiz_share=0.5, targets={"where": {"shop": "vip"}})
    world.run(events, batch=200)
    wrong = [each["prediction"] != world.truth[each["id"]] for each in world.topics["predictions"]]
    figures = world.figures()
    assert figures.served.low < world.error() < figures.served.high < figures.target.low
    assert figures.target.low < np.mean(wrong[::20]) < figures.target.high < figures.target.low + 0.3
