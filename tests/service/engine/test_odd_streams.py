"""Streams that once stopped the asking, the learner, or gave false figures."""

import random

import numpy as np
import pytest

from labelsieve import Sieve
from tests.service.api.test_sieve import run
from tests.service.world import World, two_blobs


def late_error(predictions, events):
    half = len(events) // 2
    return np.mean([said.prediction != each["label"] for said, each in zip(predictions, events, strict=True)][half:])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", ["job finished in {} seconds", '{{"amount": {}.25, "qty": 3}}', "load at {} of 1000"])
def test_texts_that_differ_only_in_digits_are_learned(form, seed):
    numbers = random.Random(seed).choices(range(100, 1000), k=600)
    events = [{"message": form.format(number), "label": "high" if number >= 500 else "low"} for number in numbers]
    predictions, _ = run(Sieve(budget="10%", seed=seed), events)
    assert late_error(predictions, events) < 0.1


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_events_that_are_all_alike_but_for_their_labels_stop_nothing(task):
    sieve = Sieve(task=task)
    sieve.teach([{"message": "the same few words again"}] * 80, [row % 2 for row in range(80)])
    assert sieve.process([{"message": "the same few words again"}])[0].prediction is not None


def test_while_answers_lag_a_flood_of_copies_leaves_the_budget_to_the_other_events():
    world, draw = World(budget="3%"), random.Random(0)
    world.run(two_blobs(600))
    asked = len(world.requests)
    for batch in range(4):
        stuck = [
            {"id": f"stuck-{batch}-{n}", "a": draw.gauss(0, 0.003), "b": 0.0, "c": 0.5, "shop": "x"} for n in range(500)
        ]
        world.send_events(stuck + two_blobs(500, seed=batch + 1, prefix=f"new-{batch}-"))
    sources = [each["id"].partition("-")[0] for each in world.requests[asked:]]
    assert sources.count("stuck") <= 2
    assert sources.count("new") >= 108


def test_recent_and_per_class_figures_are_about_the_predictions_that_were_made():
    world, events = World(quiz_share=0.5), two_blobs(2000)
    for start in range(0, 1400, 100):
        world.send_events(events[start : start + 100])
    world.answer()
    world.run(events[1400:])
    figures, live = world.figures(), world.error(last=600)
    assert world.learner.status().unpredicted == 1400
    assert figures.served.low >= 0.7
    assert figures.recent.low <= live <= figures.recent.high < 0.3
    assert min(recall.estimate for recall in figures.recall.values()) > 0.8


def test_a_code_for_a_missing_number_is_no_quantity():
    events = [each | {"a": -999999} if row % 20 == 0 else each for row, each in enumerate(two_blobs(400))]
    sieve = Sieve()
    sieve.teach(events, [each["label"] for each in events])
    coded, missing = sieve.model().probabilities([events[0], events[0] | {"a": None}])
    assert coded == missing
