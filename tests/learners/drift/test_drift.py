import numpy as np
import pytest
import torch
from structlog.testing import capture_logs

from labelsieve.learners.drift.watch import LONGEST_SLIP, DriftWatch, beyond_a_slip
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from tests.learners.classification.helpers import blobs, drive, error, fitted, teach

MEMBERS = ["plain", "smooth", "recent"]


def swapped(y):
    return np.where(y < 2, 1 - y, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_lasting_swap_is_followed_by_forgetting_without_quizzes(classes):
    x, y = blobs(3000, classes=classes, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    drive(sampler, x[120:1500], swapped(y[120:1500]), 120)
    assert sampler.status().drifts == 1
    assert error(sampler, x[2000:], swapped(y[2000:])) < 0.08
    assert not any(y[serial] < 2 for serial in sampler.held() if serial < 110)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("answers", [8, 30])
def test_swapped_keys_for_a_while_never_turn_the_model_round(classes, answers):
    x, y = blobs(1500, classes=classes, spread=3.0)
    sampler = fitted(x[:150], y[:150], members=MEMBERS)
    before, worst = error(sampler, x[500:], y[500:]), 0
    given = np.r_[y[:150], swapped(y[150 : 150 + answers]), y[150 + answers :]]
    for start in range(150, 230, 2):
        teach(sampler, x[start : start + 2], given[start : start + 2], start)
        worst = max(worst, error(sampler, x[500:], y[500:]))
    status = sampler.status()
    assert worst < before + 0.05
    assert status.drifts == 0
    if answers == 30:
        assert status.disputes == 1
        assert status.disputed_labels >= (given != y).sum() - 2


def test_confidence_falls_during_a_dispute_and_returns_after_it():
    x, y = blobs(600, spread=3.0)
    sampler, confidences = fitted(x[:150], y[:150], members=MEMBERS), []
    for rows, answers in (slice(150, 170), 1 - y), (slice(170, 200), y):
        teach(sampler, x[rows], answers[rows], rows.start)
        confidences.append(sampler.predictor().score(x[300:]).probabilities.max(axis=1).mean())
    assert 1 - confidences[0] > 3 * (1 - confidences[1])


def test_a_restart_finds_an_earlier_swap_again():
    x, y = blobs(900, classes=3, spread=3.0)
    sampler = fitted(x[:300], np.r_[y[:200], swapped(y[200:300])], members=MEMBERS)
    assert error(sampler, x[300:], swapped(y[300:])) < 0.05


def test_a_new_concept_replaces_the_old_labels_and_widths_grow_back():
    x, _ = blobs(1500, spread=0)
    old, new = (x[:, 0] > 0).astype(int), (x[:, 1] > 0).astype(int)
    sampler = fitted(x[:300], old[:300], members=MEMBERS[:2])
    widths = sampler.widths(x[:300]).mean()
    teach(sampler, x[300:420], new[300:420], 300)
    assert sampler.status().drifts == 1
    assert sampler.held().min() > 270
    assert sampler.widths(x[:300]).mean() > 1.25 * widths
    assert error(sampler, x[500:], new[500:]) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_wrong_answers_are_not_taken_for_drift(seed):
    x, y = blobs(3000, seed=seed)
    answers = np.where(np.random.default_rng(seed).random(len(y)) < 0.1, 1 - y, y)
    sampler = fitted(x[:30], answers[:30], unlabelled=x[:100], members=MEMBERS)
    drive(sampler, x[100:], answers[100:], 30, batch=40, picks=4)
    assert sampler.status().drifts == 0


@pytest.mark.parametrize("run", ["careless", "one class"])
def test_a_long_run_of_answers_that_teach_nothing_makes_it_forget_nothing(run):
    x, y = blobs(1000, spread=3.0)
    sampler = fitted(x[:200], y[:200], members=MEMBERS)
    teach(sampler, x[200:260], np.random.default_rng(1).integers(2 if run == "careless" else 1, size=60), 200)
    teach(sampler, x[260:290], y[260:290], 260)
    assert set(range(180)) <= set(sampler.held().tolist())
    assert error(sampler, x[400:], y[400:]) < 0.05


def test_failing_quizzes_raise_a_suspicion_and_steady_ones_do_not():
    sampler = fitted(*blobs(60), members=MEMBERS)
    with capture_logs() as logs:
        sampler.note_quizzes(np.arange(100) % 10 == 0)
        assert not logs
        sampler.note_quizzes(np.ones(10, np.bool_))
    assert [(line["event"], line["sign"]) for line in logs] == [("drift suspected", "quizzes")]
    assert sampler.status().drifts == 0


def test_a_spot_check_is_due_only_after_a_run_of_labels_on_the_boundary():
    watch = DriftWatch()
    watch.add(np.arange(20), np.zeros((20, 2)), np.arange(20) % 2)
    assert {watch.classes_to_check(learned, None) for learned in (200, 201)} == {(0,), (1,)}
    watch.add(np.array([20]), np.array([[0.5, -0.5]]), np.array([0]))
    assert watch.classes_to_check(202, None) == ()


@pytest.mark.parametrize("classes", [2, 10, 26])
def test_careless_answers_seldom_show_a_pattern_and_shifted_ones_always_do(classes):
    def has_a_pattern(answer, seed):
        random, watch = np.random.default_rng(seed), DriftWatch()
        predicted = random.integers(classes, size=20 + 5 * classes)
        watch.add(np.arange(len(predicted)), np.eye(classes)[predicted], answer(predicted, random))
        return watch.has_a_pattern(watch.contradiction(5.0, ()))

    assert sum(has_a_pattern(lambda y, random: random.integers(classes, size=len(y)), seed) for seed in range(300)) <= 2
    assert all(has_a_pattern(lambda y, _: (y + 1) % classes, seed) for seed in range(10))


def test_no_slip_counts_as_evidence_however_strong():
    assert beyond_a_slip(np.r_[np.zeros(20), np.full(LONGEST_SLIP, 9.0), np.zeros(20)]) == 0
    assert beyond_a_slip(np.ones(LONGEST_SLIP + 7)) == 7


def test_scores_in_turn_are_those_of_a_fit_to_the_earlier_labels():
    x, y = blobs(25, classes=3)
    points, targets = on_sphere(torch.tensor(x).double()), torch.eye(3).double()[y]
    gram = ReluNtk()(points, points).numpy()
    expected = [gram[n, :n] @ np.linalg.solve(gram[:n, :n] + 0.1 * np.eye(n), targets[:n].numpy()) for n in range(25)]
    np.testing.assert_allclose(Posterior.fit(ReluNtk(), 0.1, points, targets).in_turn(), expected, atol=1e-6)


def test_the_scorer_passes_on_a_sure_event_when_a_check_is_due():
    x, y = blobs(1120, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    teach(sampler, x[120:123], 1 - y[120:123], 120)
    probabilities, bounds, _ = sampler.predictor().score(x[120:])
    assert probabilities[bounds.argmin()].max() > 0.8


def test_while_answers_are_slow_spot_checks_take_a_small_share_of_the_requests():
    x, y = blobs(800, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    teach(sampler, x[120:123], 1 - y[120:123], 120)
    pending, checks = x[:0], 0
    for start in range(200, 800, 20):
        rows, ratios = sampler.rank(x[start : start + 20], pending, 1)
        pending, checks = np.concatenate([pending, x[start + rows]]), checks + (ratios == 0).sum()
    assert 1 <= checks <= 6
