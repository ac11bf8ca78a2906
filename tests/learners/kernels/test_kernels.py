import math

import pytest
import torch

from labelsieve.learners.kernels.ntk import Fading, ReluNtk, chords, on_sphere, quick_ntk, quick_ntk_slope, relu_ntk
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.networks.seeded import random_network


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def gradient_rows(network, x):
    weights = tuple(weight.double().requires_grad_() for weight in network.weights)
    rows = []
    for row in x:
        hidden = row
        for weight in weights[:-1]:
            hidden = (weight @ hidden).relu()
        output = (weights[-1] @ hidden).sum() / math.sqrt(len(weights[-1]))
        rows.append(torch.cat([part.flatten() for part in torch.autograd.grad(output, weights)]))
    return torch.stack(rows)


@pytest.mark.parametrize("sizes", [(5, 7, 1), (5, 7, 6, 3)])
def test_layerwise_kernel_equals_inner_products_of_gradients(sizes):
    network = random_network(sizes, torch.Generator().manual_seed(1))
    network = Network(tuple(weight.double() for weight in network.weights))
    x = normal(6, 5)
    features, gradients = network.tangent_features(x), gradient_rows(network, x)
    torch.testing.assert_close(network.tangent_kernel(features, features), gradients @ gradients.T)
    torch.testing.assert_close(network.tangent_kernel.diagonal(features), gradients.square().sum(dim=1))


def test_closed_form_is_the_limit_of_wide_networks():
    width, x = 1500, on_sphere(normal(5, 3))
    first, second, last = random_network((4, width, width, 1), torch.Generator().manual_seed(0)).weights
    # Output weights of variance 2 / width give the three layers the equal say that they have in the closed form.
    network = Network((first, second, last * math.sqrt(2)))
    features = network.tangent_features(x)
    torch.testing.assert_close(
        network.tangent_kernel(features, features).double() / 3, ReluNtk()(x, x), atol=0.1, rtol=0
    )


def test_polynomial_follows_the_closed_form_and_its_slope():
    cosine = torch.linspace(-1, 0.999, 500, dtype=torch.float64)
    chord, exact = (1 - cosine).sqrt().float(), relu_ntk(cosine, 2)
    gap = (quick_ntk(chord) - exact).abs()
    assert gap[cosine > 0].max() < 1e-3
    assert gap.max() < 0.05
    slope = (relu_ntk(cosine + 1e-6, 2) - exact) / 1e-6
    torch.testing.assert_close(quick_ntk_slope(chord).double()[cosine > 0], slope[cosine > 0], rtol=0.05, atol=0)


def test_chords_are_distances_over_root_two():
    points = on_sphere(normal(4, 3))
    torch.testing.assert_close(chords(points, points), torch.cdist(points, points) / math.sqrt(2), atol=1e-7, rtol=0)


def test_fading_keeps_the_lasting_share_of_distant_times():
    point = on_sphere(normal(1, 3))
    now, long_ago = (torch.cat([point, torch.tensor([[time]])], dim=1) for time in (1000.0, 0.0))
    kernel = Fading(ReluNtk(), lasting=0.7, time_scale=10.0)
    assert kernel(now, now).item() == pytest.approx(1.0, abs=1e-6)
    assert kernel(now, long_ago).item() == pytest.approx(0.7, abs=1e-6)


@pytest.fixture
def observed():
    return on_sphere(normal(30, 4)), normal(30, 3, seed=1), on_sphere(normal(8, 4, seed=2))


def test_growing_the_factor_equals_the_direct_formulas(observed):
    points, targets, x = observed
    kernel, ridge = ReluNtk(), 0.1
    posterior = Posterior.fit(kernel, ridge, points[:0], targets[:0])
    for rows in torch.arange(30).split([1, 12, 0, 17]):
        posterior = posterior.extended(points[rows], targets[rows])
    gram, cross = kernel(points, points), kernel(x, points)
    inverse = torch.linalg.inv(gram + ridge * torch.eye(30))
    covariance = kernel(x, x) - cross @ inverse @ cross.T
    torch.testing.assert_close(posterior.mean(x), cross @ inverse @ targets, atol=1e-6, rtol=0)
    torch.testing.assert_close(posterior.covariance(x, x), covariance, atol=1e-6, rtol=0)
    torch.testing.assert_close(posterior.variance(x), covariance.diagonal(), atol=1e-6, rtol=0)
    assert posterior.log_det() == pytest.approx(float(torch.logdet(torch.eye(30) + gram / ridge)), abs=1e-5)


def test_pending_points_narrow_widths_and_leave_the_mean(observed):
    points, targets, x = observed
    posterior = Posterior.fit(ReluNtk(), 0.1, points, targets)
    expecting = posterior.expecting(x[:3])
    torch.testing.assert_close(expecting.mean(x), posterior.mean(x))
    assert (expecting.variance(x) < posterior.variance(x)).all()
    assert (expecting.variance(x[:3]) < 0.1).all()


def test_left_out_equals_refitting_without_each_point(observed):
    points, targets, _ = observed
    refitted = [
        Posterior.fit(ReluNtk(), 0.1, points[others], targets[others]).mean(points[~others])
        for others in (torch.arange(30) != row for row in range(25, 30))
    ]
    torch.testing.assert_close(Posterior.fit(ReluNtk(), 0.1, points, targets).left_out(5), torch.cat(refitted))


def test_a_doubtful_point_counts_as_a_fraction_of_a_label():
    """Three copies of a point are one point with a third of the noise."""
    generator = torch.Generator().manual_seed(0)
    points, y = on_sphere(torch.randn(12, 3, generator=generator)), torch.randn(12, 2, generator=generator)
    rows, noise = [*range(12), *range(6), *range(6)], torch.tensor([0.0] * 6 + [0.2] * 6).double()
    repeated = Posterior.fit(ReluNtk(), 0.3, points[rows], y[rows])
    weighted = Posterior.fit(ReluNtk(), 0.1, points[:8], y[:8], noise[:8]).extended(points[8:], y[8:], noise[8:])
    torch.testing.assert_close(weighted.mean(points), repeated.mean(points), atol=1e-3, rtol=0)
