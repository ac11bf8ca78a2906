import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binomtest, chi2

from labelsieve.learners.risk import counts, paired
from labelsieve.learners.risk.heavy_tails import tailed_ratio
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.quiz_estimators import after_few, loss_ratio, quiz_proposal
from labelsieve.service.quizzes.rescored import sample_weights
from labelsieve.service.tasks.pairs import class_pairs, number_pairs


def test_uniform_quizzes_count_as_wilson_does():
    outcomes = (np.arange(50) < 10).astype(int)
    found = counts.count_of(np.full(50, 20.0), outcomes, np.full(50, 0.2), 200, 1000)
    assert found == pytest.approx((200, *(1000 * np.array(binomtest(10, 50).proportion_ci(method="wilson")))))


@pytest.mark.parametrize(("scale", "overconfidence"), [(1, 1), (1, 2), (0.05, 1), (0.05, 3), (1, 0.5)])
def test_a_count_holds_the_truth_however_the_model_misjudges(scale, overconfidence):
    random, held = np.random.default_rng(0), 0
    for _ in range(300):
        chances = scale * 0.5 * random.beta(0.4, 1.2, (60, 100))
        truth, beliefs = (random.random(chances.shape) < chances).astype(int), chances / overconfidence
        masses = quiz_proposal(beliefs)
        at = np.arange(60), (random.standard_exponential(masses.shape) / masses).argmin(axis=1)
        _, low, high = counts.count_of(masses.sum(axis=1) / masses[at], truth[at], beliefs[at], beliefs.sum(), 6000)
        held += low <= truth.sum() <= high
    assert held >= 0.93 * 300


def test_one_mistake_proves_as_little_as_poisson_says():
    assert after_few(Interval(0.02, 0.004, 0.1), 1).low == pytest.approx(0.02 * chi2.ppf(0.025, 2) / 2)
    assert after_few(Interval(0.02, 0.004, 0.1), 4).low == 0.004


def test_a_share_of_two_counts_has_the_width_of_the_delta_method():
    _, low, high = counts.share_of_both(Interval(300, 297, 303), Interval(100, 98, 102))
    assert (high - low) / 2 == pytest.approx(np.hypot(100 * 3, 300 * 2) / 400**2, rel=1e-3)


def test_one_more_draw_raises_the_lowest_chances_to_one_level():
    random = np.random.default_rng(0)
    weights, spreads, earlier = random.uniform(1, 9, 40), random.uniform(0.5, 2, 40), random.uniform(0, 0.03, 40)
    level = brentq(lambda level: weights @ (level * spreads - earlier).clip(min=0) - 1, 0, 1)
    assert paired.levelling_chances(weights, spreads, earlier) == pytest.approx(level)


def test_the_belief_about_two_numbers_is_the_mean_and_deviation_of_their_difference():
    labels = np.random.default_rng(0).normal(3, 2, 100_000).tolist()
    pairs = number_pairs([4.5] * len(labels), [3.0] * len(labels), np.full(len(labels), 4.0), labels)
    assert (pairs.mean[0], pairs.spread[0]) == pytest.approx((pairs.known.mean(), pairs.known.std()), rel=0.02)


def test_a_paired_difference_holds_when_the_model_overrates_itself():
    random, held = np.random.default_rng(0), 0
    for _ in range(300):
        belief = random.uniform(0.5, 1, 1000)
        labels = (random.random(1000) < belief - 0.2).astype(int)
        pairs = class_pairs(np.zeros(1000, int), 1 - belief, np.ones(1000, int), belief, labels)
        groups = [
            paired.Tested(pairs.take(random.integers(1000, size=n)), np.full(n, 1000 / n), np.ones(n)) for n in (5, 20)
        ]
        _, low, high = paired.surprise(groups, 1000).scaled(1, pairs.mean.sum())
        held += low <= pairs.known.sum() <= high
    assert held >= 0.93 * 300


def test_sampled_events_stand_for_all_although_their_chances_fall():
    random, loss = np.random.default_rng(0), np.linspace(1, 0, 20_000) ** 4
    positions = np.flatnonzero(random.random(20_000) < 400 / np.arange(1, 20_001))
    weights = sample_weights(positions, 20_000)
    assert (weights.sum(), weights @ loss[positions]) == pytest.approx((20_000, loss.sum()), rel=0.02)


@pytest.mark.parametrize("freedom", [2.5, 3, 1000])
def test_the_mean_of_heavy_tailed_losses_is_held_although_no_quiz_meets_the_tail(freedom):
    random, held, plain, highs = np.random.default_rng(0), 0, 0, []
    for _ in range(200):
        losses, ones = random.standard_t(freedom, 10_000) ** 2, np.ones(40)
        _, low, high = tailed_ratio(ones, losses[:40], ones, 2, losses[:250], 10_000)
        held += low <= losses.mean() <= high
        plain += loss_ratio(ones, losses[:40], ones, 2).high >= losses.mean()
        highs.append(high / losses.mean())
    assert held >= 0.93 * 200
    assert plain < 0.9 * 200 if freedom < 3 else np.median(highs) < (6 if freedom == 3 else 2)


@pytest.mark.parametrize("rounding", [0, 1e-12])
def test_quizzes_without_a_loss_allow_for_the_one_that_another_label_shows(rounding):
    found = tailed_ratio(np.ones(7), np.full(7, rounding), np.ones(7), 2, np.array([rounding, 50]), 1000)
    assert found == pytest.approx((0, 0, 50 * 1.96**2 / (7 + 1.96**2)), abs=0.01)
