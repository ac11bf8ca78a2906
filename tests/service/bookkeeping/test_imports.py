"""Labels that nobody requested, in any order and of any classes."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsieve import Sieve
from labelsieve.service.bookkeeping.imports import fair_counts, lopsided
from tests.service.world import World, two_blobs

TEST = two_blobs(1500, seed=9, prefix="test")


def labels_of(events):
    return [{"id": each["id"], "label": each["label"], "kind": "unrequested", "event": each} for each in events]


def error(world):
    return np.mean((world.probabilities(TEST)[:, 1] > 0.5) != [each["label"] == "up" for each in TEST])


@pytest.mark.parametrize(("topic", "part"), [("labels", 400), ("labels", 40), ("examples", 400), ("examples", 40)])
def test_an_import_sorted_by_class_is_as_good_as_a_shuffled_one(topic, part):
    """`rebuild` reads the examples topic."""
    events, errors = two_blobs(400, noise=0.1), []
    for rows, size in (events, 400), (sorted(events, key=lambda each: each["label"]), part):
        world = World()
        for start in range(0, len(rows), size):
            world.deliver(world.learner.process(world.records(topic, labels_of(rows[start : start + size])), 0))
        errors.append(error(world))
        assert (world.learner.status().drifts, world.learner.status().disputes) == (0, 0)
    assert errors[1] <= errors[0] + 0.01 < 0.08


@pytest.mark.parametrize("part", [300, 30])
def test_an_import_sorted_by_its_number_is_as_good_as_a_shuffled_one(part):
    def target(event):
        return event["a"] + np.sin(event["c"])

    noise = np.random.default_rng(0).normal(scale=0.3, size=300)
    rows, errors = [(each, target(each) + more) for each, more in zip(two_blobs(300), noise, strict=True)], []
    for order in rows, sorted(rows, key=lambda row: row[1]):
        sieve = Sieve(task="regression")
        for start in range(0, len(order), part):
            sieve.teach(*zip(*order[start : start + part], strict=True))
        errors.append(
            np.std([said.prediction - target(TEST[row]) for row, said in enumerate(sieve.model().predict(TEST))])
        )
        assert sieve.status().drifts == 0
    assert errors[1] < 1.15 * errors[0] < 0.25


@pytest.mark.parametrize("goal", ["accuracy", "balanced"])
def test_labels_of_one_class_leave_the_probabilities_true_and_are_kept(goal):
    def with_rare_class(events):
        return [each | {"label": "up" if each["a"] + np.sin(1e3 * each["c"]) > 1.4 else "down"} for each in events]

    world, twin, probes = World(model={"goal": goal}), World(model={"goal": goal}), with_rare_class(TEST)
    for each in world, twin:
        each.run(with_rare_class(two_blobs(1000)))
    rare = [each for each in with_rare_class(two_blobs(2500, seed=1, prefix="old")) if each["label"] == "up"]
    world.send_labels(*labels_of(rare))
    assert world.outcomes["unrequested"] == len(rare) >= world.learner.status().unused_labels["surplus"] > 200
    for _before_and_after_a_refit in range(2):
        assert world.probabilities(probes)[:, 1].mean() == pytest.approx(
            twin.probabilities(probes)[:, 1].mean(), abs=0.02
        )
        for each in world, twin:
            each.send_labels({"id": each.requests[0]["id"], "label": None})
    assert world.learner.status().disputes == twin.learner.status().disputes


@pytest.mark.parametrize(("label", "count"), [("up", 3), ("sideways", 200)])
def test_a_few_labels_of_one_class_are_learned_and_so_is_a_new_class(label, count):
    world = World()
    world.run(two_blobs(600))
    far = [each | {"a": -9 + each["a"] / 9, "b": 0, "c": 9} for each in two_blobs(count + 1, prefix="far")]
    world.send_labels(*labels_of(each | {"label": label} for each in far[1:]))
    world.send_events(far[:1])
    assert world.topics["predictions"][-1]["prediction"] == label


def test_surplus_labels_are_learned_once_the_other_class_has_come_even_after_a_restart():
    events, world = two_blobs(200), World()
    world.send_labels(*labels_of(each for each in events if each["label"] == "up"))
    assert world.learner.status().unused_labels["surplus"] > 50
    world.restart()
    world.send_labels(*labels_of(each for each in events if each["label"] == "down"))
    assert world.learner.status().unused_labels["surplus"] == 0
    assert error(world) < 0.05


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(0.02, 1), min_size=2, max_size=12), st.integers(20, 20_000), st.integers(0, 99))
def test_a_fair_sample_is_learned_whole_and_a_class_that_is_added_to_it_is_cut(weights, size, seed):
    shares = {f"c{index}": weight / sum(weights) for index, weight in enumerate(weights)}
    fair = dict(zip(shares, np.random.default_rng(seed).multinomial(size, list(shares.values())).tolist(), strict=True))
    assert fair_counts(fair, shares, Counter()) == fair
    rare = min(shares, key=shares.get)
    allowed = fair_counts(fair | {rare: fair[rare] + 10 * size}, shares, Counter())
    assert allowed[rare] <= 2 * shares[rare] * size + 10


@pytest.mark.parametrize("numbers", [False, True])
def test_a_part_of_a_sorted_file_is_lopsided_and_a_shuffled_part_is_not(numbers):
    values = np.random.default_rng(0).normal(size=400)
    labels = values.tolist() if numbers else [str(round(value)) for value in values]
    assert not lopsided(labels[350:], labels[:350])
    assert lopsided(sorted(labels)[350:], sorted(labels)[:350])
