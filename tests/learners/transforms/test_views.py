from dataclasses import replace

import numpy as np
import pytest
import torch

from labelsieve.learners.kernels.metric_learning import (
    column_scales,
    evidence_gradient,
    fit_log_scales,
    gradient_metric,
    within_class_metric,
)
from labelsieve.learners.kernels.ntk import on_sphere, relu_ntk
from labelsieve.learners.transforms.steps import chain_arrays, load_chain, nearest, run
from labelsieve.learners.transforms.views import (
    graph_step,
    natural_view,
    principal_view,
    reduction,
    softened_view,
    standard_view,
)
from tests.learners.classification.helpers import blobs, number_columns

VIEWS = [standard_view, softened_view, natural_view, principal_view]


def standardised(raw):
    columns = replace(number_columns(raw.shape[1]), centre=raw.mean(axis=0), scale=raw.std(axis=0))
    return columns, torch.tensor((raw - columns.centre) / columns.scale, dtype=torch.float32)


def two_classes(count, columns):
    x, y = blobs(count, columns=columns)
    return torch.tensor(x) / columns**0.5, torch.tensor(y), torch.eye(2)[y] - 0.5


@pytest.mark.parametrize("view", VIEWS)
def test_views_centre_and_scale_the_sample_and_survive_storage(view):
    columns, sample = standardised(np.random.default_rng(0).lognormal(size=(300, 40)))
    chain = view(columns, sample)
    rows = run(chain, sample)
    assert rows.mean(dim=0).abs().max() < 1e-4
    assert rows.square().sum(dim=1).mean() == pytest.approx(1.0, abs=1e-3)
    assert torch.equal(run(load_chain(chain_arrays(chain), torch.tensor), sample), rows)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("count", [0, 1, 60])
def test_views_of_a_sample_without_variety_are_finite(view, count):
    assert run(view(number_columns(40), torch.zeros(count, 40)), torch.ones(2, 40)).isfinite().all()


def test_natural_view_tames_heavy_tails_only():
    random = np.random.default_rng(0)
    columns, sample = standardised(np.c_[random.uniform(size=1000), random.lognormal(sigma=2, size=1000)])
    rows = run(natural_view(columns, sample), sample)
    assert np.corrcoef(rows[:, 0], sample[:, 0])[0, 1] == pytest.approx(1.0)
    assert sample[:, 1].max() > 10
    assert rows[:, 1].max() < 3 * rows[:, 1].std()


def test_natural_view_does_not_squash_a_number_for_being_often_missing():
    columns, sample = standardised(np.random.default_rng(0).normal(size=(1000, 2)))
    sample[100:, 0] = 0
    seen = run(natural_view(columns, sample), sample)
    assert np.corrcoef(seen[:100, 0], sample[:100, 0])[0, 1] > 0.9999


def test_reduction_keeps_distances_in_data_of_low_rank():
    random = np.random.default_rng(0)
    sample = torch.tensor(random.normal(size=(200, 20)) @ random.normal(size=(20, 300)), dtype=torch.float32)
    reduced = run(reduction(sample), sample)
    assert reduced.shape[1] < 300
    torch.testing.assert_close(torch.pdist(reduced), torch.pdist(sample), rtol=1e-3, atol=0)


def test_graph_coordinates_follow_clusters_and_not_distance():
    along = torch.linspace(-1, 1, 60)
    lines = torch.cat([torch.stack([along, torch.full((60,), height)], dim=1) for height in (0.0, 0.2)])
    located = run(graph_step(lines, labels=0), torch.tensor([[0.0, 0.0], [0.25, 0.0], [0.0, 0.2]]))
    assert torch.dist(located[0], located[1]) < 0.75 * torch.dist(located[0], located[2])


def test_evidence_gradient_agrees_with_autograd():
    x, _, targets = two_classes(40, 4)
    inputs = x.double().requires_grad_()
    points, same = on_sphere(inputs.detach()), torch.eye(40, dtype=torch.bool)
    lifted = torch.nn.functional.normalize(torch.nn.functional.pad(inputs, (0, 1), value=1.0), dim=1)
    # The kernel works in place, so its slope comes from finite differences and autograd does the rest.
    cosine = (points @ points.T).masked_fill(same, 0.0)
    slope = (relu_ntk(cosine + 1e-7, 2) - relu_ntk(cosine, 2)) / 1e-7
    gram = (relu_ntk(cosine, 2) + slope * (lifted @ lifted.T - points @ points.T)).masked_fill(same, 1.1)
    fit = (targets.double() * torch.linalg.solve(gram, targets.double())).sum()
    (targets.numel() / 2 * fit.log() + targets.shape[1] / 2 * gram.logdet()).backward()
    assert torch.dist(evidence_gradient(x, targets, 0.1), inputs.grad) < 0.03 * inputs.grad.norm()


def test_learned_scales_and_metric_favour_the_column_that_decides():
    x, _, targets = two_classes(120, 6)
    fields = torch.arange(6)
    scales = column_scales(fit_log_scales(x, targets, 0.1, fields, torch.zeros(2, 6)), fields)
    assert scales[0] > 1.5 * scales[1:].max()
    stretches = gradient_metric(x, targets, 0.1).diagonal()
    assert stretches[0] > 1.5 * stretches[1:].max()


def test_within_class_metric_shrinks_a_nuisance_direction():
    x, classes, _ = two_classes(200, 3)
    x[:, 2] *= 10
    stretches = within_class_metric(x, classes).diagonal()
    assert stretches[2] < 0.5 * stretches[0]


@pytest.mark.parametrize("anchor_count", [3, 1000, 1500])
def test_nearest_finds_the_neighbours_that_sorting_does(anchor_count):
    x, anchors = torch.randn(2, 1500, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    anchors = anchors[:anchor_count]
    distances = torch.cdist(x, anchors).square()
    expected = (distances.sort().values[:, min(8, anchor_count) - 1, None] - distances).clamp(min=0)
    rows, weights = nearest(x.float(), anchors.float())
    found = torch.zeros_like(distances).scatter_(1, rows, weights.double())
    assert (found - expected / expected.sum(dim=1, keepdim=True)).abs().max() < 0.005
