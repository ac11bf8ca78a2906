import numpy as np
import pytest
from structlog.testing import capture_logs

from labelsieve.learners.drift import DriftWatch
from tests.learners.pool_helpers import blobs, drive, error, fitted, teach

MEMBERS = ["plain", "smooth"]


def swapped(y):
    return np.where(y < 2, 1 - y, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_swap_is_found_and_undone_without_quizzes(classes):
    x, y = blobs(2000, classes=classes, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    drive(sampler, x[120:720], swapped(y[120:720]), 120)
    assert sampler.status().drifts == 1
    assert error(sampler, x[1000:], swapped(y[1000:])) < 0.08


def test_a_restart_finds_an_earlier_swap_again():
    x, y = blobs(900, classes=3, spread=3.0)
    sampler = fitted(x[:260], np.r_[y[:200], swapped(y[200:260])], members=MEMBERS)
    assert error(sampler, x[300:], swapped(y[300:])) < 0.05


def test_a_new_concept_replaces_the_old_labels_and_widths_grow_back():
    x, _ = blobs(1500, spread=0)
    old, new = (x[:, 0] > 0).astype(int), (x[:, 1] > 0).astype(int)
    sampler = fitted(x[:300], old[:300], members=MEMBERS)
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


def test_failing_quizzes_raise_a_suspicion_and_steady_ones_do_not():
    sampler = fitted(*blobs(60), members=MEMBERS)
    with capture_logs() as logs:
        sampler.note_quizzes(np.arange(100) % 10 == 0)
        assert not logs
        sampler.note_quizzes(np.ones(10, np.bool_))
    assert [(line["event"], line["sign"]) for line in logs] == [("drift suspected", "quizzes")]
    assert sampler.status().weights["since-drift"] > 0
    assert sampler.status().drifts == 0


def test_a_spot_check_is_due_only_after_a_run_of_labels_on_the_boundary():
    watch = DriftWatch()
    watch.add(np.arange(20), np.zeros((20, 2)), np.arange(20) % 2)
    assert {watch.class_to_check(learned, 3.0) for learned in (200, 201)} == {0, 1}
    watch.add(np.array([20]), np.array([[0.5, -0.5]]), np.array([0]))
    assert watch.class_to_check(202, 3.0) == -1


def test_mistakes_in_one_direction_do_not_prove_a_swap():
    watch, sure_of_first = DriftWatch(), np.tile([0.5, -0.5], (10, 1))
    watch.add(np.arange(10), sure_of_first, np.ones(10, np.int64))
    assert not watch.likeliest_swap(3.0).proven
    assert watch.class_to_check(200, 3.0) == 1
    watch.add(np.arange(10, 12), -sure_of_first[:2], np.zeros(2, np.int64))
    assert watch.likeliest_swap(3.0).proven


def test_the_scorer_passes_on_a_sure_event_when_a_check_is_due():
    x, y = blobs(1120, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    teach(sampler, x[120:123], 1 - y[120:123], 120)
    probabilities, bounds, _ = sampler.predictor().score(x[120:])
    assert probabilities[bounds.argmin()].max() > 0.8


def test_an_open_spot_check_is_not_repeated_while_answers_are_slow():
    x, y = blobs(400, spread=3.0)
    sampler = fitted(x[:120], y[:120], members=MEMBERS)
    teach(sampler, x[120:123], 1 - y[120:123], 120)
    pending = x[:0]
    for start in range(200, 400, 20):
        rows, ratios = sampler.rank(x[start : start + 20], pending, 1)
        pending = np.concatenate([pending, x[start + rows[ratios == 0]]])
    assert len(pending) == 1
