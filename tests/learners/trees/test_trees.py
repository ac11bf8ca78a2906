import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeRegressor

from labelsieve.learners.transforms.steps import chain_arrays, load_chain
from labelsieve.learners.trees.boosting import LOGISTIC, SOFTMAX, SQUARED, boost
from labelsieve.learners.trees.nursery import Nursery, sums_by_leaf


def boosted(loss, x, y, earlier=None, usable=None):
    usable = np.ones(x.shape[1], bool) if usable is None else usable
    return boost(loss, x, y, np.ones(len(y)), usable, np.random.default_rng(0), earlier)


def rows(count, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(count, columns)).astype(np.float32)


def walked(trees, x):
    """Follows the tests of each tree down to its leaf."""
    total = np.zeros((len(x), trees.leaves.shape[2]))
    for tree, leaves in enumerate(trees.leaves):
        tests = [test[1:] for test in trees.tests if test[0] == tree]
        for event, sums in zip(x, total, strict=True):
            low, high = 0, len(tests) + 1
            while high - low > 1:
                inside = [test for test in tests if test[2] == low and test[3] < high - low]
                column, threshold, _, left = max(inside, key=lambda test: test[3])
                low, high = (low, low + int(left)) if event[int(column)] <= threshold else (low + int(left), high)
            sums += leaves[low]
    return total


@pytest.mark.parametrize("leaves", [2, 8, 9, 16, 33, 64])
def test_a_stored_tree_predicts_as_scikit_learn_does(leaves):
    x, y = rows(240), rows(240, 2, seed=1).astype(float)
    nursery = Nursery(x, y, np.ones(4, bool), np.random.default_rng(0))
    places, grown = nursery.grow(np.arange(240), y, np.ones(240), "best", max_leaf_nodes=leaves)
    nursery.set_leaves(sums_by_leaf(y, places, grown) / np.bincount(places)[:, None])
    expected = DecisionTreeRegressor(max_leaf_nodes=leaves).fit(x, y).predict(x)
    assert grown == leaves
    assert nursery.trees(np.zeros(2))(torch.tensor(x)).numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("count", [5, 60, 700])
def test_the_lookup_agrees_with_a_walk_down_every_tree_on_thresholds_too(count):
    x = rows(count, seed=count)
    trees = boosted(SOFTMAX, x, np.eye(7)[np.digitize(x[:, 0] * x[:, 1], [-1, -0.3, 0, 0.1, 0.4, 1])])
    events = np.vstack([3 * rows(8), *(np.full((1, 4), test[2]) for test in trees.tests[:8])], dtype=np.float32)
    (stored,) = load_chain(chain_arrays((trees,)))
    assert stored(torch.tensor(events)).numpy() == pytest.approx(walked(trees, events), abs=1e-4)
    assert stored(torch.zeros(0, 4)).shape == (0, 7)


def test_boosting_finds_the_true_probabilities():
    x = rows(6000, 2)
    chance = np.where(x[:, 0] > 0.5, 0.9, 0.25)
    y = (np.random.default_rng(1).random(6000) < chance).astype(float)[:, None]
    found = boosted(LOGISTIC, x, y)(torch.tensor(x)).sigmoid().numpy()[:, 0]
    assert [found[chance == each].mean() for each in (0.25, 0.9)] == pytest.approx([0.25, 0.9], abs=0.02)
    assert np.abs(found - chance).mean() < 0.07


def test_columns_that_never_vary_give_the_mean():
    trees = boosted(SQUARED, np.ones((30, 3), np.float32), np.arange(30.0)[:, None])
    assert trees(torch.zeros(2, 3)).numpy() == pytest.approx(14.5)


def test_among_hundreds_of_columns_the_telling_one_is_found_and_unusable_ones_are_not_read():
    x = rows(300, 400)
    trees = boosted(SQUARED, x, (x[:, [390]] + x[:, [5]] > 0).astype(float), usable=np.arange(400) != 5)
    columns = trees.tests[:, 1].astype(int)
    assert np.bincount(columns).argmax() == 390
    assert 5 not in columns


def test_kept_tests_get_the_leaves_of_the_corrected_labels():
    x = rows(1500)
    y = (x[:, :1] > 0).astype(float)
    corrected = np.where(x[:, 1:2] > 1.3, 1 - y, y)
    trees = boosted(LOGISTIC, x, corrected, earlier=boosted(LOGISTIC, x, y))
    assert ((trees(torch.tensor(x)).numpy() > 0) == corrected)[x[:, 1] > 1.3].mean() > 0.95
