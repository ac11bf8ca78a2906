import numpy as np
import pytest

from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from tests.learners.classification.helpers import blobs, fitted, teach

UNSEEN = blobs(20_000, seed=2)[0]


@pytest.fixture
def sampler():
    return fitted(*blobs(600), unlabelled=blobs(1500, seed=1)[0], members=("plain", "smooth"))


def test_it_predicts_and_screens_as_the_blend_does_and_leaves_it_few_events(sampler):
    blend, quick, passed_on = sampler.predictor(), sampler.predictor(distilled=True), []
    exact, served = blend.score(UNSEEN), quick.score(UNSEEN)
    assert np.mean(exact.probabilities.argmax(axis=1) != served.probabilities.argmax(axis=1)) < 0.001
    assert np.abs(exact.probabilities - served.probabilities).mean() < 0.01
    best, chosen = (scores.ratio_bound.argsort()[:200] for scores in (exact, served))
    assert len(set(best[:50]) - set(chosen)) <= 1
    assert exact.ratio_bound[chosen].mean() < 1.05 * exact.ratio_bound[best].mean()
    quick.student.scores(UNSEEN, lambda x: passed_on.append(len(x)) or blend(x))
    assert 0 < sum(passed_on) < 0.4 * len(UNSEEN)


def test_a_few_labels_of_a_new_class_are_not_smoothed_away(sampler):
    rare = np.array([[3.5, 0.3, 0, 0]], np.float32)
    teach(sampler, rare.repeat(3, axis=0), [2] * 3, first_serial=600)
    assert sampler.predictor().score(rare).probabilities.argmax() == 2
    assert sampler.predictor(distilled=True).score(rare).probabilities.argmax() == 2


def test_events_unlike_the_sample_go_to_the_blend(sampler):
    strange = UNSEEN[:100] + np.array([8, 0, 30, -30], np.float32)
    served, exact = (each.score(strange) for each in (sampler.predictor(distilled=True), sampler.predictor()))
    assert served.probabilities == pytest.approx(exact.probabilities, abs=1e-5)


def test_there_is_none_where_it_would_save_nothing_or_the_sample_is_small():
    x, y = blobs(600)
    assert (
        fitted(x[:50], y[:50], unlabelled=UNSEEN[:1500], members=("plain",)).predictor(distilled=True).student is None
    )
    assert fitted(x, y, members=("plain",)).predictor(distilled=True).student is None


def test_it_is_stored_with_the_model_and_checked(sampler):
    quick = sampler.predictor(distilled=True)
    arrays = quick.arrays()
    loaded = load_predictor(arrays, ModelOptions())
    assert np.array_equal(loaded.score(UNSEEN).probabilities, quick.score(UNSEEN).probabilities)
    with pytest.raises(ValueError, match="not finite"):
        load_predictor(arrays | {"student/limits": np.array([np.nan, 1.0])}, ModelOptions())
