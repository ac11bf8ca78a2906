import itertools

import numpy as np
import pytest
from scipy.stats import binomtest, chi2

from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk.stopping import Checkpoint, has_settled, moving_risk


def test_the_estimate_is_exactly_unbiased_over_all_draws():
    expected = np.array([[0.1, 0.5, 0.02], [0.3, 0.3, 0.9]])
    losses = np.array([[1, 0, 1], [0, 1, 1]])
    chances = np.array([risk.quiz_proposal(row) / risk.quiz_proposal(row).sum() for row in expected])
    mean = 0.0
    for draw in itertools.product(range(3), repeat=2):
        drawn = [0, 1], list(draw)
        residual = risk.total_loss(risk.zero_one(1 / chances[drawn], expected[drawn], losses[drawn]))
        mean += chances[drawn].prod() * (expected.sum() + residual.estimate)
    assert mean == pytest.approx(losses.sum())


@pytest.mark.parametrize(("mistakes", "count"), [(0, 20), (1, 20), (7, 50), (30, 100)])
def test_uniform_quizzes_give_the_plain_mean_and_wilsons_interval(mistakes, count):
    outcomes = (np.arange(count) < mistakes).astype(int)
    interval = risk.total_loss(risk.zero_one(np.full(count, 1 / count), np.full(count, 0.2), outcomes)).scaled(1, 0.2)
    wilson = binomtest(mistakes, count).proportion_ci(method="wilson")
    assert interval == pytest.approx((mistakes / count, wilson.low, wilson.high), abs=2e-3)
    nothing = np.empty(0)
    share = risk.proportion(np.ones(mistakes), np.ones(count - mistakes), nothing, nothing)
    assert share == pytest.approx((mistakes / count, wilson.low, wilson.high), abs=1e-6)


def test_the_proposal_has_less_variance_than_uniform_draws_and_leaves_no_event_out():
    expected = np.concatenate([np.zeros(10), np.random.default_rng(0).beta(0.3, 3, 990)])
    chances = risk.quiz_proposal(expected) / risk.quiz_proposal(expected).sum()
    spread = expected * (1 - expected)
    least = np.sqrt(spread).sum() ** 2
    assert least <= (spread / chances).sum() < 1.1 * least < 0.8 * (spread * 1000).sum()
    assert chances.min() > 0.33 / 1000


@pytest.mark.parametrize(("scale", "overconfidence", "count"), [(1, 1, 20), (1, 2, 60), (0.03, 1, 60), (1, 0.5, 60)])
def test_intervals_hold_the_truth_even_when_the_model_misjudges_itself(scale, overconfidence, count):
    random, held = np.random.default_rng(0), 0
    for _ in range(300):
        chance_wrong = scale * 0.5 * random.beta(0.4, 1.2, (count, 100))
        losses = (random.random(chance_wrong.shape) < chance_wrong).astype(int)
        expected = chance_wrong / overconfidence
        masses = risk.quiz_proposal(expected)
        drawn = np.arange(count), (random.standard_exponential(masses.shape) / masses).argmin(axis=1)
        quizzes = risk.zero_one(masses.sum(axis=1) / masses[drawn], expected[drawn], losses[drawn])
        _, low, high = risk.total_loss(quizzes).scaled(1, expected.sum())
        held += low <= losses.sum() <= high
    assert held >= 0.93 * 300


def test_unanswered_quizzes_widen_the_interval_to_their_extremes():
    outcomes = np.array([0] * 40 + [risk.UNANSWERED] * 10)
    expected = np.array([0.05] * 40 + [0.4] * 10)
    estimate, low, high = risk.total_loss(risk.zero_one(np.ones(50), expected, outcomes)).scaled(1, expected.sum())
    assert estimate == pytest.approx(4)
    assert low <= 0
    assert high > 10


def test_rounds_are_weighted_by_inverse_variance():
    rounds = np.array([0, 0, 1, 1, 1, 1])
    weights = risk.integrate_rounds(np.array([3.0, 3, 7, 7, 7, 7]), np.array([0.1, 0.1, 0.4, 0.4, 0.4, 0.4]), rounds)
    precisions = np.array([2 / 0.1, 4 / 0.4])
    np.testing.assert_allclose(np.bincount(rounds, weights), precisions / precisions.sum())


def test_feedback_favours_loss_and_diversity_but_is_never_certain():
    kept = risk.hold_out_probability
    assert 1 > kept(False, 0.1) > kept(False, 0.9) > kept(True, 0.9) >= kept(True, 50.0) > 0.2


def test_stopping_needs_both_a_steady_risk_and_steady_predictions():
    steady = [Checkpoint(0.1, 1e-3, 0.005)] * 4
    assert has_settled(steady)
    assert not has_settled(steady[:3])
    assert not has_settled([each._replace(changed=0.1) for each in steady])
    assert not has_settled([each._replace(risk=0.4 - 0.1 * step) for step, each in enumerate(steady)])
    assert moving_risk([Checkpoint(0.1, 1.0, 0), Checkpoint(0.4, 0.5, 0)]) == pytest.approx(0.3)


def test_the_loss_ratio_of_normal_errors_has_the_chi_squared_interval():
    squares = np.tile([0.5, 1.5], 15) * 4
    interval = risk.loss_ratio(np.ones(31), np.append(squares, np.nan), np.full(31, 2.0), relative_variance=2)
    assert interval == pytest.approx((2, *(2 * 30 / chi2.ppf([0.975, 0.025], 30))))


@pytest.mark.parametrize("wrong", [0, 1])
def test_an_interval_beyond_the_possible_does_not_collapse(wrong):
    # More quizzes were held out than their lottery makes likely, so the weights add up to over 1.
    quizzes = risk.zero_one(np.full(10, 0.2), np.full(10, 1.0 - wrong), np.full(10, wrong))
    estimate, low, high = risk.total_loss(quizzes).scaled(1, 1 - wrong).clipped(0, 1)
    assert estimate == wrong
    assert 0 <= low < low + 0.25 < high <= 1
