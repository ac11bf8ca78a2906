import torch

from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.paper.network import mirrored_network, train_further, train_nn
from labelsieve.learners.paper.rule import FROZEN_KERNEL
from labelsieve.learners.paper.served_network import doubled


def unit_rows(count, size=4):
    return torch.nn.functional.normalize(torch.randn(count, size, generator=torch.Generator().manual_seed(1)))


def test_the_mirrored_network_starts_at_zero_with_the_frozen_kernel():
    network, x = mirrored_network(4, width=4096, seed=0), unit_rows(6)
    features = network.tangent_features(doubled(x))
    assert network(doubled(x)).abs().max() < 1e-4
    torch.testing.assert_close(network.tangent_kernel(features, features), FROZEN_KERNEL(x, x), atol=0.15, rtol=0)


def test_train_nn_takes_the_steps_that_autograd_would():
    width, x, rewards = 16, doubled(unit_rows(12)), (torch.arange(12) % 2.0)[:, None]
    initial = mirrored_network(4, width, seed=0)
    weights = [weight.clone().requires_grad_() for weight in initial.weights]

    def f(rows):
        return width**0.5 * (rows @ weights[0].T).relu() @ weights[1].T

    trace = sum(g.square().sum() for row in x for g in torch.autograd.grad(f(row[None]).sum(), weights)) / width
    for _ in range(20):
        moved = sum((weight - start).square().sum() for weight, start in zip(weights, initial.weights, strict=True))
        gradients = torch.autograd.grad((f(x) - rewards).square().sum() / 2 + width * moved / 2, weights)
        weights = [w - gradient / (width * (1 + trace)) for w, gradient in zip(weights, gradients, strict=True)]
    for trained, expected in zip(train_nn(initial, x, rewards, steps=20).weights, weights, strict=True):
        torch.testing.assert_close(trained, expected.detach())


def test_a_wide_trained_network_is_ridge_regression_with_the_ridge_that_the_widths_assume():
    initial, x = mirrored_network(4, width=2048, seed=0), doubled(unit_rows(15))
    rewards, features = (x[:, :1] > 0).float(), initial.tangent_features(x)
    trained = train_nn(initial, x, rewards, steps=300)(x)
    gaps = {
        ridge: (Posterior.fit(initial.tangent_kernel, ridge, features, rewards).mean(features) - trained).abs().max()
        for ridge in (1.0, 2.0)
    }
    assert gaps[1.0] < 0.02 < gaps[2.0]


def test_momentum_reaches_the_ridge_solution_in_instalments_where_as_many_plain_steps_fall_short():
    initial, x = mirrored_network(4, width=1024, seed=0), doubled(unit_rows(150))
    gaps, features = (x[:, :1] * x[:, 1:2] > 0).float() - 0.5, initial.tangent_features(x)
    solution, network = Posterior.fit(initial.tangent_kernel, 1.0, features, gaps).mean(features), initial
    for _ in range(2):
        network = train_further(initial, network, x, gaps, ridge=1.0, steps=40)
    assert (network(x) - solution).abs().max() < 0.05 < (train_nn(initial, x, gaps, 80)(x) - solution).abs().max()
