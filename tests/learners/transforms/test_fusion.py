"""What scorers run, against the definitions worked out in float64."""

import numpy as np
import pytest
import torch

from labelsieve.learners.arrays import on_host, placed
from labelsieve.learners.kernels.ntk import ntk_coefficients
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.fusion import FusedSum, fused
from labelsieve.learners.transforms.steps import KernelSum, Project, Rescale, Softmax, Squash, run

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def lifted(x):
    rows = np.column_stack([x, np.ones(len(x))])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def kernel_sum(points, width):
    return KernelSum(lifted(normal(points, width)).astype(np.float32), normal(points, 3))


def by_definition(step, x):
    distances = np.linalg.norm(lifted(x)[:, None] - step.points, axis=2)
    return np.polyval(ntk_coefficients()[::-1], distances / 2**0.5) @ step.coefficients


def test_linear_steps_become_one_and_others_keep_them_apart():
    first, second, last = (Rescale(normal(width), normal(width)) for width in (5, 5, 2))
    wide, narrow, x = Project(normal(5, 4)), Project(normal(4, 2)), normal(7, 5)
    (merged,) = fused((first, second, wide, narrow))
    expected = ((x * first.scale + first.shift) * second.scale + second.shift) @ wide.matrix @ narrow.matrix
    assert merged(x) == pytest.approx(expected, abs=1e-4)
    apart = (last, Squash(*np.abs(normal(4, 2))), last)
    assert list(map(type, fused(apart))) == [Rescale, Squash, Rescale]


@pytest.mark.parametrize("events", [0, 1, 7, 700])
@pytest.mark.parametrize("place", [np.asarray, torch.tensor])
def test_a_fused_sum_is_the_weighted_sum_of_its_members(events, place):
    x, scale, matrix, names = normal(events, 5), Rescale(normal(5), normal(5)), normal(5, 5), normal(5, 3)
    plain, rotated, smaller = kernel_sum(300, 5), kernel_sum(300, 5), kernel_sum(40, 5)
    functions = {
        "plain": ChainFunction((plain,)),
        "rotated": ChainFunction((scale, Project(matrix), rotated)),
        "smaller": ChainFunction((scale, smaller), prior=(Project(names), Softmax(np.float32([-1 / 3])))),
    }
    scaled, powers = x.astype(float) * scale.scale + scale.shift, np.exp(x.astype(float) @ names)
    expected = (
        0.5 * by_definition(plain, x)
        + 0.3 * by_definition(rotated, scaled @ matrix)
        + 0.2 * (by_definition(smaller, scaled) + powers / powers.sum(axis=1, keepdims=True) - 1 / 3)
    )
    total = FusedSum(placed(functions, place), {"plain": 0.5, "rotated": 0.3, "smaller": 0.2})
    np.testing.assert_allclose(total(place(x)), expected, atol=2e-4)


def test_an_event_that_is_a_stored_point_gets_a_finite_and_close_score():
    x = normal(200, 30)
    step = KernelSum(lifted(x).astype(np.float32), normal(200, 3))
    np.testing.assert_allclose(step(x), by_definition(step, x), atol=2e-3)


def test_a_model_on_the_host_holds_no_tensor_and_shares_what_it_shared():
    view = Rescale(torch.ones(2), torch.zeros(2))
    first, second = on_host({"a": ChainFunction((view,)), "b": ChainFunction((view,))}).values()
    assert first.chain[0] is second.chain[0]
    assert run(first.chain, np.ones((1, 2), np.float32)).tolist() == [[1, 1]]
    assert {type(array) for array in first.chain[0]} == {np.ndarray}


@pytest.mark.parametrize("bounded", [[], [0, 7, 299], range(300)])
@pytest.mark.parametrize("place", [np.asarray, torch.tensor])
def test_squashing_follows_its_definition_however_few_columns_are_bounded(bounded, place):
    x, median, spread, linear, gain = normal(9, 300), normal(300), np.abs(normal(300)), normal(300), normal(300)
    gain[~np.isin(np.arange(300), bounded)] = 0
    expected = x * linear + gain * (x - median) / (np.abs(x - median) + spread)
    squashed = placed(Squash(median, spread, gain, linear), place)(place(x))
    assert np.asarray(squashed) == pytest.approx(expected, abs=1e-5)
