import math
from collections import deque

import numpy as np
import pytest

from labelsieve.learners.margins import class_margins
from labelsieve.learners.rules.galaxy import PENDING, UNLABELLED, Galaxy


def ranking(size, cut, seed=0):
    """Shuffled rows of two classes, where the rows of rank `cut` and above are class 1. Both ends have a label."""
    ranks = np.random.default_rng(seed).permutation(size)
    scores = np.column_stack([1 - ranks / size, ranks / size])
    truth = (ranks >= cut).astype(np.int64)
    return scores, ranks, truth, np.where((ranks == 0) | (ranks == size - 1), truth, UNLABELLED)


def rounds_to_find(galaxy, ranks, answers, cut, at_once=1):
    asked = {0, len(ranks) - 1}
    for done in range(len(ranks)):
        if {cut - 1, cut} <= asked:
            return done
        rows = galaxy.ask(at_once)
        galaxy.tell(rows, answers[rows])
        asked.update(ranks[rows].tolist())
    raise AssertionError("the cut was not found")


def test_a_margin_is_the_lead_over_the_best_other_class():
    scores = np.random.default_rng(0).random((50, 4))
    expected = [[row[k] - np.delete(row, k).max() for k in range(4)] for row in scores]
    np.testing.assert_allclose(class_margins(scores), expected)


@pytest.mark.parametrize("size", [2, 3, 17, 64, 100])
def test_every_separable_cut_is_found_in_log2_labels(size):
    for cut in range(1, size):
        scores, ranks, truth, labels = ranking(size, cut)
        assert rounds_to_find(Galaxy(scores, labels), ranks, truth, cut) <= math.ceil(math.log2(size))


def test_twenty_open_requests_shrink_the_cut_sixteen_times_a_round():
    for cut in (1, 777, 40_000, 65_535):
        scores, ranks, truth, labels = ranking(16**4, cut)
        assert rounds_to_find(Galaxy(scores, labels), ranks, truth, cut, at_once=20) <= 4


def test_open_requests_are_split_around_and_never_repeated():
    scores, ranks, _, labels = ranking(101, 70)
    labels[ranks == 20] = PENDING
    assert ranks[Galaxy(scores, labels).ask(3)].tolist() == [60, 40, 80]


def test_after_the_cut_is_found_requests_spread_to_both_sides():
    scores, ranks, truth, labels = ranking(1000, 900)
    labels = np.where((ranks == 899) | (ranks == 900), truth, labels)
    assert sorted(ranks[Galaxy(scores, labels).ask(10)]) == [*range(894, 899), *range(901, 906)]


def test_it_asks_every_row_once_and_then_nothing():
    random = np.random.default_rng(1)
    scores, truth = random.random((60, 3)), random.integers(3, size=60)
    galaxy, asked = Galaxy(scores, np.where(np.arange(60) < 6, truth, UNLABELLED)), []
    while len(rows := galaxy.ask(7)):
        galaxy.tell(rows, truth[rows])
        asked += rows.tolist()
    assert sorted(asked) == list(range(6, 60))


def test_with_one_class_there_is_no_cut():
    scores, _, _, labels = ranking(10, 5)
    assert not len(Galaxy(scores, np.minimum(labels, 0)).ask(3))


def shortest_path_middles(labels):
    """The paper's graph search, with Connect: the middle of every shortest path between opposite labels."""
    for order in range(1, len(labels)):
        from_one, from_other = (hops(labels, source, order) for source in (0, 1))
        lengths = {node: from_one[node] + from_other[node] for node in from_one.keys() & from_other.keys()}
        if lengths:
            shortest = [node for node, length in lengths.items() if length == min(lengths.values())]
            return {node for node in shortest if abs(from_one[node] - from_other[node]) <= 1}
    raise AssertionError("no path")


def hops(labels, source, order):
    found, queue = {}, deque((node, 0) for node in np.flatnonzero(labels == source))
    while queue:
        node, count = queue.popleft()
        for other in range(max(node - order, 0), min(node + order + 1, len(labels))):
            if labels[other] == UNLABELLED and other not in found:
                found[other] = count + 1
                queue.append((other, count + 1))
    return found


@pytest.mark.parametrize("seed", range(10))
def test_without_a_tolerance_each_pick_is_one_that_a_graph_search_would_make(seed):
    random = np.random.default_rng(seed)
    place = np.linspace(0, 1, 60)
    truth = (place + random.normal(0, 0.15, 60) > 0.6).astype(np.int64)
    truth[[0, -1]] = 0, 1
    labels = np.where((random.random(60) < 0.1) | (place % 1 == 0), truth, UNLABELLED)
    galaxy = Galaxy(np.column_stack([1 - place, place]), labels, tolerance=math.inf)
    for _ in range(30):
        (row,) = galaxy.ask(1)
        assert row in shortest_path_middles(labels)
        labels[row] = truth[row]
        galaxy.tell(row, truth[row])


@pytest.mark.parametrize("at_once", [1, 20])
@pytest.mark.parametrize("wrong", [0, 1, 2])
def test_one_wrong_label_does_not_trap_it(wrong, at_once):
    def share_near_the_cut(**options):
        scores, ranks, truth, labels = ranking(10_000, 9900)
        galaxy, asked = Galaxy(scores, labels, **options), []
        while len(asked) < 400:
            rows = galaxy.ask(at_once)
            galaxy.tell(rows, truth[rows] ^ (len(asked) + np.arange(at_once) == wrong))
            asked += ranks[rows].tolist()
        return np.mean(np.abs(np.array(asked[-100:]) - 9900) < 300)

    assert share_near_the_cut() == 1
    assert share_near_the_cut(tolerance=math.inf) < 0.7


def test_classes_take_turns():
    truth = np.repeat([0, 1, 2], [960, 20, 20])
    scores = np.eye(3)[truth] + np.random.default_rng(0).normal(0, 0.05, (1000, 3))
    galaxy = Galaxy(scores, np.where(np.isin(np.arange(1000), [0, 960, 980]), truth, UNLABELLED))
    found = []
    for _ in range(90):
        rows = galaxy.ask(1)
        galaxy.tell(rows, truth[rows])
        found += truth[rows].tolist()
    assert np.bincount(found).min() >= 10


def test_the_band_of_a_class_spans_its_cut():
    scores, ranks, truth, labels = ranking(100, 80)
    labels = np.where((ranks == 60) | (ranks == 90), truth, labels)
    assert Galaxy(scores, labels).bands() == {1: pytest.approx((0.2, 0.8))}


@pytest.mark.parametrize(
    ("scores", "labels", "cause"),
    [
        (np.zeros((3, 2)), [0, 1], "a label for each row"),
        (np.full((2, 2), np.nan), [0, 1], "not all finite"),
        (np.zeros((2, 2)), [0, 2], "a class from 0 to 1"),
    ],
)
def test_bad_input_is_named(scores, labels, cause):
    with pytest.raises(ValueError, match=cause):
        Galaxy(scores, np.array(labels))
