import numpy as np
import pytest
import torch

from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.rules.margin_over_width import influence, rank_by_ratio
from tests.learners.classification.helpers import blobs


def points_of(x):
    return on_sphere(torch.tensor(x).double() / 2)


@pytest.fixture
def posterior():
    x, y = blobs(15)
    return Posterior.fit(ReluNtk(), 0.05, points_of(x), torch.eye(2)[y] - 0.5)


def test_margin_is_the_gap_between_the_two_best():
    assert top_two_margin(torch.tensor([[1.0, 4.0, 3.0], [2.0, 2.0, 0.0]])).tolist() == [1.0, 0.0]
    assert top_two_margin(torch.tensor([[1.0, 4.0]])).tolist() == [3.0]


def test_ranking_equals_conditioning_on_each_pick_in_turn(posterior):
    points = points_of(blobs(25, seed=1)[0])
    margins = top_two_margin(posterior.mean(points))
    rows, ratios = rank_by_ratio(posterior, points, margins, 8)
    assert len(rows) == 8
    for pick, row in enumerate(rows):
        expected = margins / posterior.expecting(points[rows[:pick]]).variance(points).sqrt()
        expected[rows[:pick]] = torch.inf
        assert row == expected.argmin()
        assert ratios[pick] == pytest.approx(float(expected.min()), rel=1e-5)


def test_a_point_among_many_has_more_influence_than_an_outlier(posterior):
    crowd = np.random.default_rng(0).normal([0, 2, 0, 0], 0.3, size=(100, 4))
    typical, outlier = influence(posterior, points_of([[0.0, 2, 0, 0], [0, -6, 6, 0]]), points_of(crowd))
    assert typical > 1 > outlier
