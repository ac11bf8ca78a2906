import numpy as np
import pytest

from labelsieve.learners.copies import Copies
from labelsieve.learners.interface import Columns
from tests.learners.classification.helpers import number_columns


@pytest.mark.parametrize("columns", [5, 30, 784])
def test_jittered_events_are_copies_and_distinct_ones_are_not(columns):
    random = np.random.default_rng(0)
    distinct = random.normal(size=(50, columns))
    jittered = distinct + random.normal(scale=0.01, size=(50, columns))
    np.testing.assert_array_equal(Copies(number_columns(columns)).between(distinct, jittered), np.eye(50, dtype=bool))


def test_another_category_is_no_copy_however_wide_the_event():
    kinds = np.array(["number"] * 1000 + ["indicator"] * 2)
    copies = Copies(Columns(kinds, np.arange(1002).clip(max=1000), np.zeros(1002), np.ones(1002)))
    assert not copies.between(np.eye(1002)[[1000]], np.eye(1002)[[1001]]).item()


@pytest.mark.parametrize("floods", [0, 1, 3])
def test_one_row_stands_for_each_flood_and_the_others_keep_their_order(floods):
    random = np.random.default_rng(0)
    flooding = random.normal(size=(floods, 8)).repeat(200, axis=0) + random.normal(scale=0.01, size=(200 * floods, 8))
    x = np.r_[flooding, random.normal(size=(300, 8))]
    best = Copies(number_columns(8)).best_without_floods(x, np.arange(len(x)), 40)
    assert best.tolist() == [*range(0, len(flooding), 200), *range(len(flooding), len(flooding) + 40 - floods)]
