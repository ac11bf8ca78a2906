"""Labels far past the kernels' capacity, which is made small here."""

import numpy as np
import pytest
import torch

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.forking import fork
from labelsieve.learners.interface import Labelled
from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from tests.learners.classification.helpers import blobs, number_columns

OPTIONS = ModelOptions(capacity=100)
TASKS = pytest.mark.parametrize("classes", [True, False], ids=["classes", "numbers"])


def stripes(count, seed=0, classes=True, first=0):
    """Too fine a pattern for a hundred labels."""
    x = np.random.default_rng(seed).uniform(-1.7, 1.7, (count, 3)).astype(np.float32)
    wave = np.sin(7 * x[:, 0]) + 0.5 * np.sign(x[:, 1])
    return Labelled(
        first + np.arange(count), x, (wave > 0).astype(np.int64) if classes else wave[:, None].astype(float)
    )


def fitted(labels):
    sampler = make_sampler(OPTIONS, 0, classes=labels.y.ndim == 1)
    sampler.restart(number_columns(3), labels.x[:500], labels)
    return sampler


def outputs(sampler, x):
    return sampler.predictor().score(x)[0]


def error(sampler, labels):
    found = outputs(sampler, labels.x)
    return np.mean(found.argmax(axis=1) != labels.y) if labels.y.ndim == 1 else np.mean((found - labels.y) ** 2)


def part(labels, rows):
    return Labelled(labels.serials[rows], labels.x[rows], labels.y[rows])


@pytest.fixture(scope="module")
def taught():
    """For each task a sampler, which tests must fork."""
    return {classes: fitted(stripes(2000, classes=classes)) for classes in (True, False)}


@TASKS
def test_every_label_is_held_and_the_error_goes_on_falling(taught, classes):
    test = stripes(2000, seed=1, classes=classes)
    assert sorted(taught[classes].held()) == list(range(2000))
    assert error(taught[classes], test) < min(0.03, error(fitted(stripes(200, classes=classes)), test) / 3)
    assert taught[classes].status().weights["boosted"] > 0.3


@TASKS
def test_the_served_and_the_saved_model_go_on_as_the_original(taught, classes):
    original, labels, later = fork(taught[classes]), stripes(2000, classes=classes), stripes(130, 2, classes, 2000)
    served = load_predictor(original.predictor().arrays(), OPTIONS, classes)
    assert served.score(later.x)[0] == pytest.approx(outputs(original, later.x), abs=1e-6)
    restored = make_sampler(OPTIONS, 0, classes=classes)
    restored.restore(original.arrays(), number_columns(3), labels.x[:500], part(labels, original.held()))
    for each in (original, restored):
        each.learn(later)
    assert outputs(restored, labels.x) == pytest.approx(outputs(original, labels.x), abs=1e-3)


@TASKS
def test_a_fork_learns_and_the_original_stays_as_it_was(taught, classes):
    original, labels = taught[classes], stripes(300, 2, classes, 2000)
    before, twin = {name: array.copy() for name, array in original.arrays().items()}, fork(original)
    twin.learn(labels)
    twin.amend(labels.serials[:3], part(labels, slice(1)))
    assert (len(twin.held()), len(original.held())) == (2298, 2000)
    np.testing.assert_equal(original.arrays(), before)


@TASKS
def test_corrections_in_one_region_change_its_predictions_and_no_others(taught, classes):
    sampler, labels, test = fork(taught[classes]), stripes(2000, classes=classes), stripes(4000, 1, classes)
    wrong, inside, outside = part(labels, labels.x[:, 2] > 1.45), test.x[:, 2] > 1.5, test.x[:, 2] < 1.3
    level = np.ones_like if classes else np.zeros_like
    wanted = part(test._replace(y=level(test.y)), inside)
    assert sampler.amend(wrong.serials, wrong._replace(y=level(wrong.y))) is not None
    assert sorted(sampler.held()) == list(range(2000))
    assert error(sampler, wanted) < error(taught[classes], wanted) / (3 if classes else 2)
    assert error(sampler, part(test, outside)) < 0.05


def test_a_class_whose_last_label_is_corrected_is_gone():
    labels = stripes(900)
    mistyped = labels._replace(y=np.where(labels.serials == 450, 1, 2 * labels.y))
    sampler = fitted(mistyped)
    kept = sampler.amend(np.array([450]), part(labels._replace(y=2 * labels.y), [450]))
    assert kept.tolist() == [0, 2]
    assert outputs(sampler, labels.x).shape == (900, 2)
    sampler.learn(stripes(30, 3, first=900))
    assert error(sampler, stripes(1000, seed=1)) < 0.06


@TASKS
def test_taking_back_a_large_share_takes_a_fit_from_scratch(taught, classes):
    sampler, labels = fork(taught[classes]), stripes(2000, classes=classes)
    assert sampler.amend(labels.serials[:400], part(labels, slice(0))) is None
    assert len(sampler.held()) == 2000


def test_correcting_the_labels_that_showed_a_drift_takes_a_fit_from_scratch(taught):
    sampler, swapped = fork(taught[True]), stripes(600, 2, first=2000)
    sampler.learn(swapped._replace(y=1 - swapped.y))
    assert sampler.status().drifts == 1
    assert sampler.amend(swapped.serials[10:20], part(swapped, slice(10, 20))) is None
    assert sampler.amend(swapped.serials[-5:], part(swapped, slice(-5, None))) is not None


def test_after_a_drift_in_numbers_the_old_labels_still_teach_the_shape(taught):
    sampler, later, test = fork(taught[False]), stripes(400, 2, False, 2000), stripes(2000, 1, False)
    for start in range(0, 400, 20):
        sampler.learn(part(later._replace(y=later.y + 1), slice(start, start + 20)))
    assert sampler.status().drifts >= 1
    assert error(sampler, test._replace(y=test.y + 1)) < 0.05


@TASKS
def test_the_newest_labels_can_be_retracted_even_if_the_kernels_hold_no_others(taught, classes):
    sampler, labels = fork(taught[classes]), stripes(2000, classes=classes)
    if sampler.amend(labels.serials[-190:], part(labels, slice(0))) is not None:
        assert error(sampler, stripes(1000, 1, classes)) < 0.05
    assert np.isfinite(outputs(sampler, labels.x)).all()


def test_a_slip_that_is_corrected_at_once_opens_no_dispute_later(taught):
    sampler, later = fork(taught[True]), stripes(200, 2, first=2000)
    for start in range(0, 60, 3):
        right = part(later, slice(start, start + 3))
        sampler.learn(right._replace(y=1 - right.y))
        assert sampler.amend(right.serials, right) is not None
    sampler.learn(part(later, slice(60, None)))
    assert (sampler.status().disputes, len(sampler.held())) == (taught[True].status().disputes, 2200)


def test_after_a_drift_of_two_classes_an_old_label_of_a_third_is_still_corrected():
    x, y = blobs(1000, classes=4, spread=4.0)
    sampler = make_sampler(ModelOptions(members=["plain"]), 0)
    sampler.restart(
        number_columns(4), x, Labelled(np.arange(1000), x, np.where((np.arange(1000) > 600) & (y < 2), 1 - y, y))
    )
    row = np.flatnonzero(y == 2)[:1]
    assert sampler.status().drifts == 1
    assert sampler.amend(row, Labelled(row, x[row], np.array([3]))) is not None
    assert row in sampler.held()


def test_an_import_whose_start_suits_another_member_ends_with_the_best_one():
    labels, sampler = stripes(3000), make_sampler(ModelOptions(capacity=100, members=["plain", "boosted"]), 0)
    # On the first labels the class follows a slanted line, which suits the kernel.
    easy = labels.x[:, 2] < -1.2
    x, y = np.vstack([labels.x[easy], labels.x[~easy]]), np.r_[labels.x[easy, :2].sum(axis=1) > 0, labels.y[~easy]]
    sampler.restart(number_columns(3), x[:0], Labelled(np.arange(3000), x, y.astype(np.int64)))
    assert sampler.status().weights["boosted"] > 0.7


def test_the_network_does_without_the_only_label_of_the_newest_class():
    x = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
    y = np.append(x[:-1, 0] > 0, 2).astype(np.int64)
    sampler = make_sampler(ModelOptions(members=["trained"]), 0)
    sampler.restart(number_columns(3), x, Labelled(np.arange(100), x, y))
    assert sampler.amend(np.array([99]), Labelled(np.arange(0), x[:0], y[:0])).tolist() == [0, 1]
    assert sampler.predictor().score(x).probabilities.shape == (100, 2)


@pytest.mark.parametrize("member", ["plain", "trained", "boosted", "forest"])
def test_labels_that_are_not_trusted_do_little_harm(member):
    x = np.random.default_rng(0).normal(size=(1400, 3)).astype(np.float32)
    truth, is_wrong = (x[:, 0] > 0).astype(np.int64), np.arange(400) % 5 < 2
    labels, errors = Labelled(np.arange(400), x[:400], np.where(is_wrong, 1 - truth[:400], truth[:400])), []
    for trust in np.ones(400), np.where(is_wrong, 0.02, 1):
        sampler = make_sampler(ModelOptions(members=[member]), 0)
        sampler.restart(number_columns(3), x, labels._replace(trust=trust))
        errors.append(
            np.mean(
                sampler.pool._members[member].function()(torch.tensor(x[400:])).argmax(dim=1).numpy() != truth[400:]
            )
        )
    assert errors[1] < min(0.08, errors[0] / 2)


def test_a_small_change_in_trust_is_taken_up_and_a_large_one_takes_a_restart():
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    labels, trust = Labelled(np.arange(200), x, (x[:, 0] > 0).astype(np.int64)), np.where(np.arange(200) % 8, 1, 0.1)
    later, at_once = (make_sampler(ModelOptions(members=["plain"]), 0) for _ in range(2))
    later.restart(number_columns(3), x, labels)
    at_once.restart(number_columns(3), x, labels._replace(trust=trust))
    assert later.retrust(labels.serials, trust)
    torch.testing.assert_close(*(each.pool.scores(torch.tensor(x)) for each in (later, at_once)), atol=1e-3, rtol=0)
    assert not later.retrust(labels.serials, trust / 2)
