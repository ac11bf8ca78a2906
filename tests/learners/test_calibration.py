import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from labelsieve.learners.calibration import Calibration, log_probabilities
from tests.learners.classification.helpers import blobs, fitted


def drawn(scores, sharpness, random):
    return (log_probabilities(scores, sharpness) + random.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize(("classes", "sharpness"), [(2, 2.0), (2, 7.0), (10, 10.0)])
def test_it_recovers_the_sharpness_that_made_the_labels(classes, sharpness):
    random = np.random.default_rng(0)
    scores = random.normal(scale=0.3, size=(3000, classes))
    assert Calibration.fit(scores, drawn(scores, sharpness, random)).sharpness == pytest.approx(sharpness, rel=0.15)


def test_among_many_classes_clear_leads_that_are_often_wrong_get_less_confidence():
    random = np.random.default_rng(0)
    scores = random.normal(scale=0.05, size=(3000, 50))
    scores[:, 0] += random.uniform(0, 1, 3000)
    labels = np.where(random.random(3000) < 0.06, 1, drawn(scores, 14.0, random))
    confidences = Calibration.fit(scores, labels)(scores).max(axis=1)
    surest = confidences >= np.quantile(confidences, 0.7)
    assert confidences[surest].mean() == pytest.approx((labels[surest] == 0).mean(), abs=0.04)


@pytest.mark.parametrize("classes", [2, 3, 40])
def test_probabilities_sum_to_one_and_keep_the_order_of_the_scores(classes):
    scores = np.random.default_rng(0).normal(scale=0.5, size=(200, classes))
    probabilities = Calibration(6.0, 0.2, 0.9)(scores)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (np.diff(np.take_along_axis(probabilities, scores.argsort(axis=1), axis=1)) >= 0).all()
    assert probabilities.max() <= 0.9 + 1e-9


@pytest.mark.parametrize("members", [["plain"], ["trained"], ["plain", "trained"]])
def test_no_prediction_is_certain(members):
    x, y = blobs(800, classes=8, spread=12.0)
    confidences = fitted(x[:400], y[:400], members=members).predictor().score(x[400:]).probabilities.max(axis=1)
    assert 0.95 < np.median(confidences) <= confidences.max() < 0.999


@pytest.mark.parametrize("classes", [1, 2, 7])
def test_the_leading_class_gets_its_bent_odds_alone_and_in_a_batch(classes):
    scores = np.random.default_rng(0).normal(scale=0.6, size=(40, classes)).astype(np.float32)
    calibration, plain = Calibration(6.0, 0.1, 0.97), softmax(6.0 * scores.astype(float), axis=1).max(axis=1)
    odds = logit(plain.clip(0.5, 1 - 1e-6))
    expected = np.minimum(plain, expit(odds / (1 + 0.1 * odds)).clip(max=0.97))
    together, alone = calibration(scores), np.concatenate([calibration(row[None]) for row in scores])
    assert together.max(axis=1) == pytest.approx(expected, abs=1e-4)
    assert alone == pytest.approx(together, abs=1e-6)
