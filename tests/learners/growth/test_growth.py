from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.growth.layer_insertion import best_insertion, derivative_blocks, insert_by_derivative
from labelsieve.learners.growth.network import ResidualNetwork, TrainingLoss, flattened
from labelsieve.learners.growth.schedule import GrowingNetwork
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.loading import load_predictor
from labelsieve.learners.networks.residual import activation
from labelsieve.learners.options import GrowthOptions, ModelOptions

WIDTH = 6


def problem(seed, outputs=2, decay=0.1):
    """A partly trained float64 network and its loss."""
    generator = torch.Generator().manual_seed(seed)
    network = ResidualNetwork.sparse(3, outputs, WIDTH, 0.5, generator)
    network = replace(network, weights=tuple(weight.double() for weight in network.weights))
    x = torch.randn(40, 3, generator=generator).double() / 2
    loss = TrainingLoss(x, torch.sin(4 * x[:, :outputs] * x[:, 2:]) * 2, decay)
    return loss.minimised(network, 5), loss


def with_layer(network, position, weight):
    return network.inserted(position, weight, torch.ones(WIDTH, dtype=torch.bool))


def autograd_loss(network, loss):
    penalty = loss.decay * flattened(network.weights).square().sum()
    return ((network(loss.x) - loss.y).square().sum() + penalty) / 2


def test_the_activation_is_admissible():
    values = activation(torch.tensor([-1e-4, 0, 1e-4], dtype=torch.float64))
    assert values[1] == 0
    assert (values[2] - values[0]) / 2e-4 == pytest.approx(0, abs=1e-7)
    assert (values[2] + values[0]) / 1e-8 == pytest.approx(1, abs=1e-6)


def test_the_gradient_matches_autograd():
    network, loss = problem(0)
    network = insert_by_derivative(network, loss)
    flat = flattened(network.weights).requires_grad_()
    expected = autograd_loss(network.with_flat_weights(flat), loss)
    value, gradient = loss.with_gradient(network)
    assert value == pytest.approx(expected.item())
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, flat)[0])


def test_the_tangent_kernel_is_the_inner_product_of_gradients():
    network, loss = problem(1, outputs=1)
    x = loss.x[:5]
    jacobian = torch.autograd.functional.jacobian(
        lambda flat: network.with_flat_weights(flat)(x)[:, 0], flattened(network.weights)
    )
    features = network.tangent_features(x)
    torch.testing.assert_close(network.tangent_kernel(features, features), jacobian @ jacobian.T)


@pytest.mark.parametrize("position", [0, 1])
def test_an_insertion_of_size_zero_changes_no_output_and_no_gradient(position):
    network, loss = problem(2)
    grown = best_insertion(network, loss)._replace(position=position).into(network, 0.0)
    assert grown.depth == network.depth + 1
    assert torch.equal(grown(loss.x), network(loss.x))
    gradients = list(grown.with_flat_weights(loss.with_gradient(grown)[1]).weights)
    assert not gradients.pop(position + 1).any()
    torch.testing.assert_close(flattened(gradients), loss.with_gradient(network)[1])


@pytest.mark.parametrize("seed", range(3))
def test_the_derivative_matches_finite_differences(seed):
    network, loss = problem(seed)
    insertion, size = best_insertion(network, loss), 1e-4
    falls = [loss(network) - loss(insertion.into(network, signed)) for signed in (size, -size)]
    assert np.mean(falls) / size**2 == pytest.approx(insertion.derivative, rel=1e-4)


@pytest.mark.parametrize("position", [0, 1])
def test_the_blocks_make_up_the_whole_hessian(position):
    network, loss = problem(3)
    hessian = torch.autograd.functional.hessian(
        lambda flat: autograd_loss(with_layer(network, position, flat.view(WIDTH, -1)), loss),
        torch.zeros(WIDTH * (WIDTH + 1), dtype=torch.float64),
    )
    torch.testing.assert_close(torch.block_diag(*derivative_blocks(network, loss)[position]), -hessian / 2)


def test_no_random_layer_of_the_same_size_does_better():
    network, loss = problem(4)
    insertion, generator = best_insertion(network, loss), torch.Generator().manual_seed(0)
    active = insertion.direction.any(dim=1, keepdim=True)
    for _ in range(50):
        direction = torch.nn.functional.normalize(torch.randn(WIDTH, WIDTH + 1, generator=generator)).double() * active
        other = insertion._replace(direction=direction)
        assert loss(insertion.into(network, 1e-3)) < loss(other.into(network, 1e-3))


@pytest.mark.parametrize("seed", range(8))
def test_an_accepted_insertion_lowers_training_loss(seed):
    network, loss = problem(seed, decay=0.1 * (seed % 2))
    for _ in range(3):
        grown = insert_by_derivative(network, loss)
        assert loss(grown) < loss(network)
        assert loss.mean_error(grown) < loss.mean_error(network)
        network = grown


def test_nothing_is_inserted_where_nothing_is_left_to_learn():
    network, loss = problem(5)
    assert insert_by_derivative(network, replace(loss, y=network(loss.x))) is None


def test_absent_connections_stay_absent():
    network, loss = problem(6)
    trained = loss.minimised(insert_by_derivative(network, loss), 20)
    absent = ~flattened(trained.connections)
    assert absent.any()
    assert not flattened(trained.weights)[absent].any()


def grow(options, counts, noise_only=False, **arguments):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(900, 3, generator=generator) / 3**0.5
    targets = torch.randn(900, 1, generator=generator) if noise_only else 2 * torch.sin(4 * x[:, :1] * x[:, 1:2])
    state = GrowingNetwork.start(3, options, 0)
    for count in counts:
        state = state.after_round(x[:count], targets[:count], torch.arange(count), count, **arguments)
    return state, TrainingLoss(x[-300:], targets[-300:], 0.0).mean_error(state.network)


def test_growth_pays_and_stops_at_the_limit():
    counts = range(40, 400, 30)
    grown, error = grow(GrowthOptions(width=8, max_depth=4), counts)
    small, small_error = grow(GrowthOptions(width=8, max_depth=2), counts)
    assert (grown.network.depth, grown.growths, small.growths) == (4, 2, 0)
    assert error < 0.7 * small_error


def test_layers_that_do_not_pay_are_refused_and_trials_rest_until_labels_double():
    trials = []

    def insert_harmful(network, loss):
        trials.append(len(loss.x) * 5 // 4)
        return network.inserted(0, torch.full((20, 21), 50.0), torch.ones(20, dtype=torch.bool))

    state, _ = grow(GrowthOptions(), [100, 100, 105, 110, 115, 150, 215, 220], noise_only=True, insert=insert_harmful)
    assert state.growths == 0
    assert trials == [100, 100, 105, 215, 220]


def test_validation_labels_are_not_trained_on():
    x, targets = torch.randn(20, 3, generator=torch.Generator().manual_seed(0)), torch.ones(20, 1)
    start = GrowingNetwork.start(3, GrowthOptions(max_depth=2), 0)
    changed = targets.index_fill(0, torch.arange(4, 20, 5), -9.0)
    first, second = (start.after_round(x, each, torch.arange(20), 20).network for each in (targets, changed))
    assert torch.equal(first(x), second(x))


def test_as_a_classifier_it_learns_reports_its_depth_and_is_restored():
    x = np.random.default_rng(0).normal(size=(900, 2)).astype(np.float32)
    classes = (x[:, 0] * x[:, 1] > 0) + 2 * ((np.arange(900) > 100) & (x[:, 0] > 1.2) & (x[:, 1] < 0))
    labels = Labelled(np.arange(900), x, classes.astype(np.int64))
    columns = Columns(np.full(2, "number"), np.arange(2), np.zeros(2), np.ones(2))
    options = ModelOptions(members=("growing",))
    sampler, restored = make_sampler(options, 0), make_sampler(options, 0)
    sampler.restart(columns, x, Labelled(*(part[:20] for part in labels[:3])))
    for start in range(20, 300, 10):
        sampler.learn(Labelled(*(part[start : start + 10] for part in labels[:3])))
    saved = safetensors.numpy.load(
        safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in sampler.arrays().items()})
    )
    restored.restore(saved, columns, x, Labelled(*(part[sampler.held()] for part in labels[:3])))
    assert restored.status().depth == sampler.status().depth == 2 + sampler.status().growths > 2
    for each in (sampler, restored):
        each.learn(Labelled(*(part[300:400] for part in labels[:3])))
    probabilities = sampler.predictor().score(x[400:]).probabilities
    assert (probabilities.argmax(axis=1) == classes[400:]).mean() > 0.85
    served = load_predictor(restored.predictor().arrays(), options)
    np.testing.assert_allclose(served.score(x[400:]).probabilities, probabilities, atol=1e-6)
    assert restored.rank(x[400:450], x[:0], 3).rows.tolist() == sampler.rank(x[400:450], x[:0], 3).rows.tolist()
