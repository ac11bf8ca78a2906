import numpy as np
import pytest
import torch

from labelsieve.learners.kernels.multiquadric import Multiquadric
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.standalone.experiment_design import ExperimentDesigner, best_input

BOUNDS = [(-2.0, 2.0), (100.0, 300.0)]


def simulate(inputs):
    return np.c_[np.sin(inputs[:, 0]) * inputs[:, 1], inputs[:, 0] ** 2]


def test_the_best_input_lowers_the_variance_as_much_as_any_point_of_a_grid():
    def embed(unit):
        return 3 * torch.tensor(unit)

    random = np.random.default_rng(0)
    reference = random.random((100, 2))
    posterior = Posterior.fit(Multiquadric(), 0.01, embed(random.random((6, 2))), torch.zeros(6, 1))

    def variance_after(point):
        return posterior.expecting(embed(point[None])).variance(embed(reference)).mean()

    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 21)] * 2), axis=-1).reshape(-1, 2)
    assert variance_after(best_input(posterior, embed, reference, 0)) <= min(map(variance_after, grid)) + 1e-6


def test_suggestions_stay_in_bounds_and_teach_more_than_uniform_runs():
    random, (low, high) = np.random.default_rng(0), np.array(BOUNDS).T
    test, errors = random.uniform(low, high, (300, 2)), []
    for suggests in (True, False):
        designer = ExperimentDesigner(BOUNDS, ModelOptions(regressors=()))
        for _ in range(5):
            inputs = designer.suggest(4) if suggests else random.uniform(low, high, (4, 2))
            assert ((low <= inputs) & (inputs <= high)).all()
            designer.observe(inputs, simulate(inputs))
        errors.append(np.abs((designer.predict(test).mean - simulate(test)) / simulate(test).std(axis=0)).mean())
    assert errors[0] < min(0.05, errors[1])


def test_suggesting_has_no_side_effects_and_avoids_pending_runs():
    designer = ExperimentDesigner(BOUNDS)
    first = designer.suggest()
    np.testing.assert_array_equal(designer.suggest(), first)
    assert np.abs((designer.suggest(pending=first) - first) / [4, 200]).max() > 0.1


@pytest.mark.parametrize("bounds", [[], [1, 2], [(1, 1)], [(0, np.inf)], [(0, 1, 2)]])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="bounds"):
        ExperimentDesigner(bounds)


@pytest.mark.parametrize(
    ("inputs", "results", "cause"),
    [
        ([0, 150, 1], [1, 2], "inputs must have shape"),
        ([0, 150], [1, np.nan], "results must be finite"),
        ([[0, 150], [1, 150]], [1, 2, 3], "2 rows of inputs"),
        ([0, 150], 1, "earlier results hold 2"),
    ],
)
def test_bad_results_are_refused(inputs, results, cause):
    designer = ExperimentDesigner(BOUNDS)
    with pytest.raises(ValueError, match="before the first result"):
        designer.predict([0, 150])
    designer.observe([1, 200], [3, 4])
    with pytest.raises(ValueError, match=cause):
        designer.observe(inputs, results)
