from dataclasses import replace

import pytest

from labelsieve import Sieve
from labelsieve.ops.advice import REASONS, advice_for
from labelsieve.ops.metrics import metric_families
from labelsieve.ops.status import ScorerStatus, Status
from labelsieve.ops.wording import number
from tests.service.world import World, two_blobs


def said(world):
    status = Status(True, True, world.scorer.status(), world.learner.status())
    (states,) = [each for each in metric_families(status) if each.name == "labelsieve_state"]
    assert [each.labels["reason"] for each in states.samples if each.value] == [advice_for(status).reason]
    return advice_for(status)


def test_the_advice_follows_a_first_hour():
    world = World(budget="2%", advance=8, requests={"max_open": 5}, labels={"classes": ["up", "down"]})
    assert said(world).reason == "no_events"
    world.send_events(two_blobs(20))
    assert said(world).reason == "paused"
    world.answer(lambda name: "UP!")
    assert said(world).reason == "labels_rejected"
    assert "not in labels.classes" in said(world).sentence
    assert "UP!" not in said(world).sentence
    world.send_labels({"id": "typo", "label": "up"})
    world.wait(3600)
    assert said(world).reason == "labels_unmatched"
    world.answered.clear()
    world.answer()
    world.wait(86_401)
    assert said(world) == ("requests_waiting", "3 requests are waiting for a label.")
    world.answer()
    assert said(world).reason == "budget_spent"


@pytest.mark.parametrize(("budget", "words"), [("1%", "within 180 more events"), ("24/day", "within 2 hours")])
def test_a_spent_budget_says_until_when_and_is_right(budget, words):
    world = World(budget=budget, advance=0)
    world.send_events(two_blobs(20))
    assert said(world).sentence.endswith(f"{words}.")
    for step in range(18):
        assert world.requests == []
        world.now += 400
        world.send_events(two_blobs(10, step, prefix=f"{step}-"))
    assert len(world.requests) == 1


def test_python_gives_the_reason_too():
    sieve = Sieve(budget="0%", advance=0)
    assert sieve.status().reason == "no_events"
    sieve.process(two_blobs(10))
    assert (sieve.status().reason, "raise it" in sieve.status().advice) == ("no_budget", True)


def test_a_process_without_figures_says_why():
    idle = Status(True, False, None, None)
    cases = [replace(idle, stage=each) for each in ("starting", "restoring", "standing_by", "scorer_only")]
    cases += [
        replace(idle, healthy=False),
        replace(idle, reachable=False),
        replace(idle, scorer=ScorerStatus(1, {"too_deep": 9})),
    ]
    assert len({advice_for(each).reason for each in cases} & set(REASONS)) == len(cases)


def test_numbers_have_one_notation():
    values = [63_731.8, 4_061_743_409.0, 999.7, 12.0, 0.000012345, 0.0, -1234.5, 1_234_567]
    assert list(map(number, values)) == [
        "63,700",
        "4,060,000,000",
        "1,000",
        "12.0",
        "0.0000123",
        "0",
        "-1,230",
        "1,234,567",
    ]
