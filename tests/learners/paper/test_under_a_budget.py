"""The paper's strategies with default settings, behind the real scorer, learner and budget."""

from functools import cache

import pytest

from tests.service.world import World, two_blobs

pytestmark = pytest.mark.parametrize("strategy", ["paper-frozen", "paper-gd", "paper-select"])
EVENTS = two_blobs(2000, noise=0.05)


@cache
def under_a_share(strategy):
    world = World(budget="3%", model={"strategy": strategy})
    world.run(EVENTS)
    return world


@cache
def under_a_rate_with_late_answers(strategy):
    world, batches = World(budget="1000/day", quiz_share=0.1, model={"strategy": strategy}), []
    for start in range(0, len(EVENTS), 50):
        world.now += 172.8  # Two requests' worth.
        world.send_events(EVENTS[start : start + 50])
        batches.append([request["id"] for request in world.requests[sum(map(len, batches)) :]])
        if len(batches) > 6:
            world.send_labels(*({"id": each, "label": world.truth[each]} for each in batches[-7]))
    return world


@pytest.mark.parametrize(("run", "ceiling"), [(under_a_share, 80), (under_a_rate_with_late_answers, 100)])
def test_a_small_budget_is_spent_and_buys_about_as_much_as_with_the_strategy_frozen(strategy, run, ceiling):
    world = run(strategy)
    assert world.error(last=1000) < 1.5 * run("frozen").error(last=1000)
    assert 0.9 * ceiling <= len(world.requests) <= ceiling
    assert 0 < world.learner.status().gamma < 1


def test_restarts_with_requests_open_change_no_message(strategy):
    def topics(restarts):
        world = World(quiz_share=0.2, model={"strategy": strategy})
        for start in range(0, 600, 100):
            world.answer()
            world.save()
            world.send_events(EVENTS[start : start + 100])
            if restarts:
                world.restart()
        return world.requests, [(each["prediction"], each["confidence"]) for each in world.topics["predictions"]]

    assert topics(restarts=True) == topics(restarts=False)


def test_the_literal_setting_asks_in_order_of_arrival_with_no_factor(strategy):
    world = World(model={"strategy": strategy, "paper": {"literal": True}})
    world.send_events(EVENTS[:50])
    assert [request["id"] for request in world.requests] == [event["id"] for event in EVENTS[:25]]
    assert world.learner.status().gamma is None
