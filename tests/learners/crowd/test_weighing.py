from itertools import product

import numpy as np
import pytest
import torch

from labelsieve.learners.crowd import judge as judge_module
from labelsieve.learners.crowd import reliability
from labelsieve.learners.crowd.judge import Judge
from labelsieve.learners.crowd.reliability import GRID, History
from labelsieve.learners.crowd.weighing import Votes, weigh
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.transforms.steps import run
from labelsieve.learners.transforms.views import natural_view
from tests.learners.classification.helpers import number_columns


def crowd(accuracies, events, each, seed, classes=4):
    """Inputs, true classes, and votes from `each` labellers for every event."""
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=events)
    x = (2 * np.eye(classes)[truth] + random.normal(size=(events, classes))).astype(np.float32)
    rows = np.arange(events).repeat(each)
    labellers = np.concatenate([random.choice(len(accuracies), each, replace=False) for _ in range(events)])
    wrong = random.random(len(rows)) > np.array(accuracies)[labellers]
    return x, truth, Votes(rows, labellers, (truth[rows] + wrong * random.integers(1, classes, len(rows))) % classes)


def judge(x):
    return Judge(number_columns(x.shape[1]), x)


def test_the_judge_gives_what_a_fit_without_each_event_would():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30, 3)).astype(np.float32), random.normal(size=(30, 2))
    points = on_sphere(run(natural_view(number_columns(3), torch.tensor(x)), torch.tensor(x)))
    for row in (0, 17):
        others = np.arange(30) != row
        without = Posterior.fit(ReluNtk(), judge_module._RIDGE, points[others], torch.tensor(y[others]))
        np.testing.assert_allclose(judge(x)(y)[row], without.mean(points[row : row + 1])[0], atol=2e-3)


def test_reliabilities_are_those_of_a_sum_over_every_course_that_they_could_take():
    ratios = np.random.default_rng(0).exponential(size=30)
    blocks = (1 + GRID * (ratios[:, None] - 1)).reshape(3, 10, -1).prod(axis=1)
    change, prior = reliability._CHANGE, reliability._PRIOR
    moves = (1 - change) * np.eye(len(GRID)) + change * prior
    joint = np.einsum("a,a,ab,b,bc,c->abc", prior, blocks[0], moves, blocks[1], moves, blocks[2])
    joint /= joint.sum()
    found = History(np.zeros(30, np.int64)).reliability(ratios)
    expected = [joint.sum(axis=others) @ GRID for others in ((1, 2), (0, 2), (0, 1))]
    np.testing.assert_allclose(found.of_votes, np.repeat(expected, 10))
    np.testing.assert_allclose(found.now[0], joint.sum(axis=(0, 1)))


@pytest.mark.parametrize("each", [1, 3])
def test_accuracies_are_found_with_intervals_that_hold(each):
    accuracies, held = np.array([0.98, 0.9, 0.8, 0.6, 0.25]), []
    for seed in range(12):
        x, _, votes = crowd(accuracies, 400, each, seed)
        estimate, low, high = weigh(votes, judge(x)).accuracy.T
        assert estimate[4] < 0.45 < estimate[:3].min()
        held += list((low <= accuracies + 1e-9) & (accuracies <= high + 0.02))
    assert np.mean(held) >= 0.9


def test_one_expert_outweighs_two_who_guess_and_the_certainties_are_calibrated():
    x, truth, votes = crowd([0.95, 0.9, 0.25, 0.25, 0.25], 600, 3, seed=0)
    right, chances = votes.answers == truth[votes.events], weigh(votes, judge(x)).right
    best = chances.reshape(-1, 3).argmax(axis=1) + 3 * np.arange(600)
    by_majority = [np.bincount(each).argmax() for each in votes.answers.reshape(-1, 3)]
    assert right[best].mean() > 0.88 > 0.7 > np.mean(by_majority == truth)
    assert chances[best].mean() == pytest.approx(right[best].mean(), abs=0.04)


def test_a_labeller_who_turns_bad_is_doubted_from_then_on_and_not_before():
    x, _, votes = crowd([0.95] * 3, 900, 1, seed=1)
    late = (votes.labellers == 0) & (votes.events >= 750)
    found = weigh(votes._replace(answers=np.where(late, 0, votes.answers)), judge(x))
    assert found.recent_accuracy[0, 2] < 0.6 < found.recent_accuracy[1:, 1].min()
    assert np.median(found.sound[late]) < 0.3 < 0.8 < np.median(found.sound[(votes.labellers == 0) & ~late])


@pytest.mark.parametrize(("each", "scale"), list(product([1, 2], [1e-6, 1e9])))
def test_random_numbers_are_told_from_careful_ones(each, scale):
    random = np.random.default_rng(0)
    x, _, votes = crowd([1] * 4, 400, each, seed=0)
    numbers = x[votes.events, :1] + 0.1 * random.normal(size=(len(votes.events), 1))
    numbers = np.where((votes.labellers == 3)[:, None], random.permutation(numbers), numbers)
    found = weigh(votes._replace(answers=scale * numbers), judge(x))
    assert found.accuracy[3, 2] < 0.4 < 0.85 < found.accuracy[:3, 0].min()


@pytest.mark.parametrize("answers", [np.zeros(4, np.int64), np.zeros((4, 2)), np.array([[0.0], [0], [0], [1e100]])])
def test_degenerate_votes_give_finite_findings(answers):
    votes = Votes(np.array([0, 0, 1, 2]), np.array([0, 1, 0, 1]), answers)
    assert all(np.isfinite(part).all() for part in weigh(votes, judge(np.zeros((3, 2), np.float32))))
