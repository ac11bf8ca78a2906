import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal

from labelsieve.learners.factory import regression_sampler
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.kernels.metric_family import MetricFamily
from labelsieve.learners.kernels.multiquadric import Multiquadric
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.blend import BlendedEstimator
from labelsieve.learners.regression.member_weights import RecentErrors
from labelsieve.learners.regression.outliers import FURTHEST, tamed

X = np.random.default_rng(0).normal(size=(2000, 4)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=(2000, 1))
TRUTH = (np.sin(X[:, :1] + X[:, 1:2]) + X[:, 2:3] / 2).astype(np.float64)
Y = TRUTH + 0.1 * NOISE
COLUMNS = Columns(np.full(4, "number"), np.arange(4), np.zeros(4), np.ones(4))
TEST = slice(1000, None)


def labels(rows, targets=Y, x=X):
    return Labelled(np.arange(len(x))[rows], x[rows], targets[rows])


def fitted(count, targets=Y, **options):
    regressor = regression_sampler(ModelOptions(**options), 0)
    regressor.restart(COLUMNS, X[:500], labels(slice(count), targets))
    return regressor


def teach(regressor, start, stop, targets=Y, step=5):
    for first in range(start, stop, step):
        regressor.learn(labels(slice(first, first + step), targets))
    return regressor


def error(regressor, truth=TRUTH):
    return np.sqrt(np.square(regressor.predictor().score(X[TEST]).mean - truth[TEST]).mean())


def coverage(estimates, targets):
    return ((estimates.low <= targets) & (targets <= estimates.high)).mean(axis=0)


def stored(arrays):
    return safetensors.numpy.load(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))


@pytest.mark.parametrize("rotates", [False, True])
def test_the_evidence_is_a_gaussian_density_with_the_right_gradient(rotates):
    family = MetricFamily(torch.tensor([0, 1, 1, 2]), rotates)
    data = torch.tensor(X[:15]).double(), torch.tensor(X[15:30, :2]).double(), torch.tensor(Y[:15])

    def density_cost(parameters):
        metric, ridge = family.metric(torch.tensor(parameters))
        points = metric(*data[:2]).numpy()
        gram = (1 + np.square(points[:, None] - points).sum(axis=2)) ** -0.5 + ridge.item() * np.eye(15)
        amplitude = Y[:15, 0] @ np.linalg.solve(gram, Y[:15, 0]) / 15
        return parameters @ parameters / 2 - multivariate_normal(cov=amplitude * gram).logpdf(Y[:15, 0])

    first, second = np.random.default_rng(2).normal(size=(2, sum(family.sizes))) / 2
    value, gradient = family.cost(first, *data)
    assert value - family.cost(second, *data)[0] == pytest.approx(density_cost(first) - density_cost(second))
    np.testing.assert_allclose(gradient, approx_fprime(first, density_cost), atol=1e-3)


def test_the_gradient_holds_for_several_targets():
    family = MetricFamily(torch.arange(4), rotates=False)
    data = torch.tensor(X[:15]).double(), torch.zeros(15, 2), torch.tensor(np.c_[Y[:15], 9 * NOISE[:15]])
    point = np.full(sum(family.sizes), 0.3)
    expected = approx_fprime(point, lambda each: family.cost(each, *data)[0])
    np.testing.assert_allclose(family.cost(point, *data)[1], expected, atol=1e-3)


def test_taming_equals_a_fit_without_the_wild_label():
    points, targets = torch.tensor(X[:40]).double() / 3, torch.tensor(Y[:40])
    wild = targets.index_fill(0, torch.tensor([0]), 1e100)
    result = tamed(Posterior.fit(Multiquadric(), 0.05, points, wild), wild)
    rest = Posterior.fit(Multiquadric(), 0.05, points[1:], targets[1:] - wild.median())
    surprises = (rest.y - rest.left_out(39)) * rest.coefficients
    deviation = (surprises.mean() * (rest.variance(points[:1]) + 0.05)).sqrt()
    torch.testing.assert_close(result[:1], wild.median() + rest.mean(points[:1]) + FURTHEST * deviation)
    assert torch.equal(result[1:], targets[1:])
    assert torch.equal(tamed(Posterior.fit(Multiquadric(), 0.05, points, targets), targets), targets)


def test_weights_are_the_best_convex_blend():
    errors = np.random.default_rng(3).normal(size=(40, 1, 3)) * [0.5, 0.8, 1.0]
    fading = 0.5 ** (np.arange(40)[::-1] / 150)
    expected = minimize(
        lambda weights: fading @ (errors[:, 0] @ weights) ** 2 + 3 * weights @ weights,
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    np.testing.assert_allclose(RecentErrors(errors, errors[..., 0]).weights(), expected.x, atol=1e-3)


def test_several_targets_in_any_units_are_learned_with_calibrated_intervals():
    targets = np.c_[1e9 + 1e3 * (TRUTH + 0.3 * NOISE), 1e-12 * (X[:, 3:] + 0.3 * NOISE[::-1])]
    estimates = (
        teach(fitted(20, targets, regressors=("rotated",)), 20, 800, targets, step=20).predictor().score(X[TEST])
    )
    squared = np.square(estimates.mean - targets[TEST]).mean(axis=0)
    assert (np.sqrt(squared) < 1.25 * np.array([300, 3e-13])).all()
    np.testing.assert_allclose(coverage(estimates, targets[TEST]), 0.9, atol=0.04)
    np.testing.assert_allclose(np.square(estimates.deviation).mean(axis=0) / squared, 1, atol=0.3)


def test_intervals_are_wider_where_labels_are_noisier():
    targets = TRUTH + NOISE * np.where(X[:, :1] > 0, 0.6, 0.05)
    deviation = fitted(250, targets, regressors=()).predictor().score(X[TEST]).deviation[:, 0]
    assert deviation[X[TEST, 0] > 1].mean() > 1.3 * deviation[X[TEST, 0] < -1].mean()


@pytest.mark.parametrize(("row", "value"), [(3, 1e100), (3, -40.0), (58, 1e9), (97, -1e9)])
def test_one_wild_label_does_not_ruin_the_model(row, value):
    targets = Y.copy()
    targets[row] = value
    clean, spoiled = (teach(fitted(20, each, regressors=()), 20, 100, each) for each in (Y, targets))
    assert error(spoiled) < 1.5 * error(clean)
    assert np.median(spoiled.predictor().score(X[TEST]).deviation) < 0.4


def test_it_follows_a_sudden_change_and_sees_none_without_one():
    targets = np.where(np.arange(2000)[:, None] < 150, Y, 3 - Y)
    regressor = teach(fitted(20, targets, regressors=()), 20, 150, targets)
    assert regressor.status().drifts == 0
    teach(regressor, 150, 220, targets)
    assert regressor.status().drifts >= 1
    assert error(regressor, 3 - TRUTH) < 0.4


def test_quizzes_outside_their_intervals_count_as_drift():
    regressor = fitted(40, strategy="frozen")
    regressor.note_quizzes(np.zeros(10, bool))
    assert regressor.status().drifts == 0
    regressor.note_quizzes(np.ones(8, bool))
    assert regressor.status().drifts == 1


def test_cohns_rule_beats_random_picks_on_average():
    def final_error(strategy, seed):
        regressor = regression_sampler(ModelOptions(strategy=strategy, regressors=()), seed)
        regressor.restart(COLUMNS, X[:500], labels(slice(0)))
        for start in range(0, 1000, 50):
            rows = start + regressor.rank(X[start : start + 50], X[:0], 3).rows
            regressor.learn(labels(rows, TRUTH))
        return error(regressor)

    chosen, random = (np.mean([final_error(strategy, seed) for seed in range(5)]) for strategy in ("ntk", "random"))
    assert chosen < random


def test_a_pending_request_stands_in_for_its_label_and_targets_draw_the_picks():
    regressor, candidates = fitted(30, strategy="frozen"), X[100:300]
    best = regressor.rank(candidates, X[:0], 1).rows
    assert regressor.rank(candidates, candidates[best], 1).rows != best
    for side in (-1, 1):
        regressor.aim(X[side * X[:, 0] > 1.5])
        regressor.observe(X)
        assert (side * candidates[regressor.rank(candidates, X[:0], 3).rows, 0] > 0.5).all()


def test_a_restored_regressor_goes_on_like_an_unbroken_one():
    options = {"regressors": ("rotated", "stepped", "growing"), "capacity": 100}
    unbroken, restored = teach(fitted(110, **options), 110, 135), regression_sampler(ModelOptions(**options), 0)
    restored.restore(stored(unbroken.arrays()), COLUMNS, X[:500], labels(unbroken.held()))
    assert restored.status() == unbroken.status()
    assert restored.status().depth >= 2
    for start in range(135, 170, 5):
        first, second = (teach(each, start, start + 5).rank(X[500:550], X[600:602], 4) for each in (unbroken, restored))
        assert first.rows.tolist() == second.rows.tolist()
        assert 80 <= len(unbroken.pool.uncertainty().posterior) <= 100
    served = BlendedEstimator.from_arrays(stored(restored.predictor().arrays()))
    for ours, theirs in zip(served.score(X[:200]), unbroken.predictor().score(X[:200]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_restart_leaves_no_trace_and_no_global_state_is_touched():
    state = torch.get_rng_state()
    fresh, used = fitted(30), fitted(40, -Y)
    used.restart(COLUMNS, X[:500], labels(slice(30)))
    np.testing.assert_equal(used.arrays(), fresh.arrays())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("kind", ["number", "indicator", "text"])
@pytest.mark.parametrize("width", [1, 140])
def test_constant_inputs_and_labels_give_finite_predictions_from_the_first_label(kind, width):
    x, targets = np.zeros((9, width), np.float32), np.full((9, 1), 7.0)
    regressor = regression_sampler(ModelOptions(regressors=("rotated", "stepped", "growing")), 0)
    columns = Columns(np.full(width, kind), np.zeros(width, np.int64), np.zeros(width), np.ones(width))
    regressor.restart(columns, x[:0], labels(slice(0), targets, x))
    assert regressor.predictor() is None
    assert len(regressor.rank(x, x[:1], 2).rows) == 2
    for rows in (slice(1), slice(1, 9)):
        regressor.learn(labels(rows, targets, x))
        assert regressor.predictor().score(x).mean == pytest.approx(7)
        assert np.isfinite(np.column_stack(regressor.predictor().score(x + 50))).all()
        assert np.isfinite(regressor.rank(x, x[:0], 2).ratios).all()


@pytest.mark.parametrize("name", ["weights", "calibration", "squared_errors", "members/0.scaled/2/MetricSum/points"])
def test_an_unsound_model_is_refused(name):
    arrays = fitted(10, strategy="frozen").predictor().arrays()
    with pytest.raises(ValueError, match="finite"):
        load_predictor(arrays | {name: arrays[name] * np.nan}, ModelOptions(), classes=False)
    with pytest.raises(ValueError, match=r"lack|fit together"):
        load_predictor({key: array for key, array in arrays.items() if key != name}, ModelOptions(), classes=False)


def test_a_strategy_that_needs_classes_is_refused():
    with pytest.raises(ValueError, match="margin is for classification"):
        regression_sampler(ModelOptions(strategy="margin"), 0)
