import numpy as np
import pytest
import torch

from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.rules.transductive import GAINS, gains_for_targets, pick_for_targets
from labelsieve.learners.standalone.fine_tuning import pick_by_embedding

NOISE = 0.05


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def conditioned(covariance, rows, noise):
    between = covariance[:, rows]
    return covariance - between @ np.linalg.inv(between[rows] + noise * np.eye(len(rows))) @ between.T


def by_definition(rule, covariance, row, targets, noise):
    """From dense matrices, before and after the candidate is observed."""
    before, after = (each[np.ix_(targets, targets)] for each in (covariance, conditioned(covariance, [row], noise)))
    if rule == "itl":
        entropies = [np.linalg.slogdet(each + noise * np.eye(len(targets)))[1] / 2 for each in (before, after)]
        return entropies[0] - entropies[1]
    if rule == "vtl":
        return np.trace(before - after) / len(targets)
    return np.mean(covariance[row, targets] / np.sqrt(covariance[row, row] * before.diagonal()))


def greedy(rule, covariance, observed, candidates, targets, noise, count):
    covariance = conditioned(covariance, list(range(observed)), noise)
    free, aimed = list(range(observed, observed + candidates)), list(range(len(covariance)))[-targets:]
    for _ in range(count):
        gain, row = max((by_definition(rule, covariance, row, aimed, noise), row) for row in free)
        yield row - observed, gain
        free.remove(row)
        covariance = conditioned(covariance, [row], noise)


@pytest.mark.parametrize("rule", GAINS)
def test_a_batch_is_the_greedy_one_by_definition(rule):
    points = on_sphere(normal(0, 40, 3))
    observed, candidates, targets = points.split([8, 26, 6])
    posterior = Posterior.fit(ReluNtk(), NOISE, observed, normal(1, 8, 2))
    rows, gains = zip(*greedy(rule, ReluNtk()(points, points).numpy(), 8, 26, 6, NOISE, count=7), strict=True)
    picks = pick_for_targets(posterior, candidates, targets, rule, 7)
    assert picks.rows.tolist() == list(rows)
    np.testing.assert_allclose(picks.gains, gains, rtol=1e-4)
    assert gains_for_targets(posterior, candidates, targets, rule).max() == pytest.approx(gains[0], rel=1e-4)


@pytest.mark.parametrize("observed", [3, 30])
@pytest.mark.parametrize("rule", GAINS)
def test_embeddings_give_the_picks_of_their_dot_product(rule, observed):
    points = normal(2, observed + 25, 6)
    known, candidates, targets = points.split([observed, 20, 5])
    rows = [row for row, _ in greedy(rule, (points @ points.T).numpy(), observed, 20, 5, 0.25, count=5)]
    assert pick_by_embedding(candidates, targets, 5, rule, noise=0.5, observed=known).rows.tolist() == rows


@pytest.mark.parametrize("rule", GAINS)
def test_a_candidate_orthogonal_to_the_targets_gains_nothing(rule):
    picks = pick_by_embedding(torch.tensor([[0.0, 0, 5], [1, 1, 0]]), torch.eye(3)[:2], 9, rule)
    assert picks.rows.tolist() == [1, 0]
    assert picks.gains[0] > 0.1
    assert picks.gains[1] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("rule", GAINS)
def test_the_copy_of_a_pick_loses_to_a_weaker_but_new_candidate(rule):
    candidates = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0, 1, 0.3]])
    assert pick_by_embedding(candidates, torch.tensor([[1.0, 0.7, 0]]), 2, rule).rows.tolist() == [0, 2]


def test_worth_multiplies_the_gains():
    points = on_sphere(normal(3, 12, 3))
    prior, worth = Posterior.fit(ReluNtk(), NOISE, points[:0], torch.zeros(0, 1)), normal(4, 8).exp()
    weighed = gains_for_targets(prior, points[:8], points[8:], "vtl") * worth
    assert pick_for_targets(prior, points[:8], points[8:], "vtl", 1, worth).gains[0] == pytest.approx(weighed.max())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"targets": torch.zeros(0, 3)}, "no targets"),
        ({"targets": torch.zeros(2, 4)}, r"targets must have the shape \(n, 3\)"),
        ({"candidates": torch.full((2, 3), torch.nan)}, "not finite"),
        ({"rule": "best"}, "one of itl, vtl, ctl"),
        ({"noise": 0}, "noise must be positive"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        pick_by_embedding(**{"candidates": torch.eye(3), "targets": torch.eye(3), "count": 1} | change)
