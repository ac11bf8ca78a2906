import numpy as np
import pytest

from labelsieve.learners.standalone.safe_optimisation import GaussianProcess, SafeOptimiser

PRIOR = GaussianProcess(length=1.0, noise=0.02)
GRID = np.linspace(-4, 4, 81)


def optimise(optimiser, objective, constraints, samples, seed=0):
    random, asked = np.random.default_rng(seed), []
    for _ in range(samples):
        asked.append(point := optimiser.ask())
        limits = np.atleast_1d(constraints(point))
        optimiser.tell(point, objective(point) + random.normal(0, 0.02), limits + random.normal(0, 0.02, len(limits)))
    return asked


def test_bounds_are_those_of_a_gaussian_process():
    prior = GaussianProcess(length=[0.5, 2.0], noise=0.1, scale=3.0, mean=7.0)
    random = np.random.default_rng(0)
    points, measured, values = random.random((9, 2)), random.random((4, 2)), random.normal(7, 1, 4)
    optimiser = SafeOptimiser(points, points[0], prior, [PRIOR], beta=2)
    for point, value in zip(measured, values, strict=True):
        optimiser.tell(point, value, 1.0)

    def kernel(a, b):
        return 9 * np.exp(-0.5 * np.square((a[:, None] - b) / [0.5, 2.0]).sum(axis=2))

    between = kernel(optimiser.points, measured)
    weights = between @ np.linalg.inv(kernel(measured, measured) + 0.01 * np.eye(4))
    mean, width = 7 + weights @ (values - 7), np.sqrt(9 - (weights * between).sum(axis=1))
    np.testing.assert_allclose([bound[0] for bound in optimiser.bounds], [mean - 2 * width, mean + 2 * width])


@pytest.mark.parametrize("seed", range(3))
def test_it_climbs_to_the_edge_of_safety_and_no_further(seed):
    optimiser = SafeOptimiser(GRID, 0.0, PRIOR, [PRIOR], seed=seed)
    asked = optimise(optimiser, lambda x: np.sin(x[0] / 2), lambda x: np.cos(x[0] * 0.75), 25, seed)
    assert np.abs(asked).max() < np.pi / 1.5
    assert 1.85 < optimiser.best()[0] < np.pi / 1.5


def test_every_constraint_holds_in_two_dimensions():
    def constraints(x):
        return [2 * np.cos(np.linalg.norm(x) * 0.9), 2 * np.tanh(0.6 - x[0])]

    grid = np.stack(np.meshgrid(GRID[20:61:2], GRID[20:61:2]), axis=-1).reshape(-1, 2)
    optimiser = SafeOptimiser(grid, [0, 0], PRIOR, [PRIOR, PRIOR])
    asked = optimise(optimiser, lambda x: np.exp(-np.square(x - [1.2, -0.8]).sum() / 2), constraints, 25)
    assert min(min(constraints(point)) for point in asked) >= 0
    np.testing.assert_allclose(optimiser.best(), [0.5, -0.8], atol=0.21)


def test_it_starts_at_a_declared_point_and_asking_changes_nothing():
    optimiser = SafeOptimiser(GRID, 0.03, PRIOR, [PRIOR])
    assert optimiser.ask().tolist() == [0.03]
    optimiser.tell(0.03, 0.0, 1.0)
    assert optimiser.ask().tolist() == optimiser.ask().tolist() != [0.03]


def test_a_declared_point_that_proves_unsafe_is_not_asked_again():
    optimiser = SafeOptimiser(GRID, 0.0, PRIOR, [PRIOR])
    optimiser.tell(0.0, 1.0, -0.5)
    with pytest.raises(RuntimeError, match="contradict"):
        optimiser.ask()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: GaussianProcess(length=0, noise=0.1), "must be positive"),
        (lambda: SafeOptimiser(GRID, [], PRIOR, [PRIOR]), "known to be safe"),
        (lambda: SafeOptimiser(GRID, 0, PRIOR, []), "at least one constraint"),
        (lambda: SafeOptimiser(np.zeros((5, 2)), [0, 0, 0], PRIOR, [PRIOR]), "safe must have 2 coordinates"),
        (lambda: SafeOptimiser(GRID, 0, GaussianProcess([1, 1], 0.1), [PRIOR]), "a length must be"),
        (lambda: SafeOptimiser(GRID, 0, PRIOR, [PRIOR]).tell(0, np.nan, 1), "finite objective"),
        (lambda: SafeOptimiser(GRID, 0, PRIOR, [PRIOR]).tell(0, 1, [1, 1]), "1 finite constraint"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
