"""What makes the most of a rare class's first labels: the metric, the spacing of requests and the served scores."""

import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist

from labelsieve.learners.directed.search import fit_isolation, neighbour_metric
from labelsieve.learners.directed.spacing import spaced
from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.options import ModelOptions


def balanced_sampler(sample, x, classes):
    width = sample.shape[1]
    columns = Columns(np.array(["number"] * width), np.arange(width), np.zeros(width), np.ones(width))
    sampler = make_sampler(ModelOptions(members=["plain"], goal="balanced"), 0)
    sampler.aim(np.zeros((0, width), np.float32))
    sampler.restart(columns, sample, Labelled(np.arange(len(x)), x, classes))
    return sampler


def shifted(random, classes, width, shift):
    return (random.standard_normal((len(classes), width)) + shift * np.outer(classes, np.eye(width)[0])).astype("f")


def unit_rows(random, count):
    return torch.nn.functional.normalize(torch.tensor(random.standard_normal((count, 8))), dim=1)


def test_the_metric_is_a_power_of_the_scatter_between_neighbours():
    rows = np.random.default_rng(0).standard_normal((200, 10)) * np.linspace(0.3, 1, 10)
    differences = np.vstack([rows[cdist(row[None], rows)[0].argsort()[1:6]] - row for row in rows])
    scatter = differences.T @ differences
    expected = fractional_matrix_power(np.eye(10) + scatter / scatter.trace() / 0.06, -3)
    matrix = neighbour_metric(torch.tensor(rows).float())
    np.testing.assert_allclose(matrix @ matrix.T, expected, atol=1e-4)


def test_the_only_number_beside_categories_is_not_shrunk_away():
    random = np.random.default_rng(0)
    rows = np.column_stack([np.eye(3)[random.integers(3, size=300)], random.standard_normal(300)])
    gains = torch.linalg.svdvals(neighbour_metric(torch.tensor(rows).float()))
    assert 1 / 12 < gains.min() < gains.max() <= 1.001


def test_a_rare_group_between_long_common_ones_is_isolated():
    random = np.random.default_rng(0)

    def groups(places):
        across = np.column_stack([places + random.normal(0, 0.02, len(places)), random.normal(0, 0.02, len(places))])
        return torch.tensor(np.column_stack([across, random.normal(0, 0.4, (len(places), 6))])).float()

    isolation = fit_isolation((), groups(random.choice([-0.25, 0.25], 600)))
    common, rare = (isolation(isolation.embed(groups(np.full(200, place)))) for place in (0.25, 0.0))
    assert (rare > common.quantile(0.9)).float().mean() > 0.6


def test_spacing_matches_a_search_that_measures_everything_anew():
    random = np.random.default_rng(0)
    points, asked, sample = (unit_rows(random, count) for count in (60, 10, 100))
    ranks = random.uniform(0.01, 0.2, 60)
    rows, ratios = spaced(points, torch.tensor(ranks), asked, sample, 8)
    usual = cdist(sample, asked).min(axis=1) / 2**0.5
    for pick, row in enumerate(rows):
        distances = cdist(points, np.vstack([asked, points[rows[:pick]]])).min(axis=1) / 2**0.5
        expected = ranks / np.exp(0.8 * np.minimum((distances - usual.mean()) / (usual.std() + 0.005), 1))
        expected[rows[:pick]] = np.inf
        assert (row, ratios[pick]) == (expected.argmin(), pytest.approx(expected.min()))


def test_a_stray_event_does_not_win_by_distance_alone():
    random = np.random.default_rng(0)
    crowd = torch.nn.functional.normalize(0.05 * unit_rows(random, 130) + torch.eye(8)[0], dim=1)
    ranks = torch.tensor([0.5, *[0.02] * 20])
    assert 0 not in spaced(torch.cat([-crowd[:1], crowd[:20]]), ranks, crowd[20:30], crowd[30:], 5).rows


def test_requests_go_past_the_neighbours_of_a_rare_label():
    random = np.random.default_rng(0)
    classes = np.repeat([0, 1], [40, 1])
    x = shifted(random, classes, 6, 4.0)
    sampler = balanced_sampler(shifted(random, random.random(1000) < 0.01, 6, 4.0), x, classes)
    neighbours = x[-1] + random.normal(0, 0.4, (30, 6)).astype("f")
    others = shifted(random, np.arange(300) < 30, 6, 4.0)
    rows = sampler.rank(np.vstack([neighbours, others]), x[:0], 10).rows
    assert (rows < 30).sum() <= 1
    assert ((rows >= 30) & (rows < 60)).sum() >= 4


def recalls(seed, width, shift, share, rare_labels):
    random = np.random.default_rng(seed)
    classes, truth = np.repeat([0, 1], [60, rare_labels]), np.repeat([0, 1], 500)
    sample = shifted(random, random.random(1000) < share, width, shift)
    sampler = balanced_sampler(sample, shifted(random, classes, width, shift), classes)
    return (sampler.predictor().score(shifted(random, truth, width, shift)).predictions == truth).reshape(2, -1).mean(1)


def test_one_label_is_enough_to_recall_much_of_its_class():
    common, rare = np.mean([recalls(seed, 24, 3.5, 0.01, 1) for seed in range(4)], axis=0)
    assert common > 0.87
    assert rare > 0.5


def test_a_class_that_the_sample_lacks_costs_few_false_alarms():
    common, rare = recalls(0, 6, 6.0, 0.0, 20)
    assert min(common, rare) > 0.93
