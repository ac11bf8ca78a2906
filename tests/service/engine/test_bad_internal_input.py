"""Nothing that a scorer passes on, or that the state holds, stops the learner."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsieve.service.storage.tables import FORMAT_VERSION
from tests.service.world import World, two_blobs

POISONS = [b'{"a": [1e999], "a": 1}', b'{"a": "\xff"}', b'{"a":' + b"[" * 3000 + b"]" * 3000 + b"}", b"[]", b""]


def pass_on(world, event, lot=(1, 0, 0.5, 1.0, 0.7), expected_loss=0.5, mass=1.0, share=1.0):
    scored = ["odd", event, "up", expected_loss, 0.0]
    report = {"version": FORMAT_VERSION, "lot": lot, "draw": [scored, mass], "sample_share": share}
    report |= {"candidates": [scored], "sample": [scored]}
    world.deliver(world.learner.process(world.records("candidates", [msgspec.msgpack.encode(report)]), world.now))


@pytest.mark.parametrize("event", POISONS, ids=range(len(POISONS)))
def test_an_event_that_it_cannot_read_is_set_aside_with_its_reason(event):
    world = World(quiz_share=0.3)
    world.run(two_blobs(200))
    pass_on(world, event)
    world.restart()
    world.run(two_blobs(400, prefix="later"))
    assert world.error(last=100) < 0.15
    assert bool(world.topics["rejected"]) == (event != POISONS[0])


@pytest.mark.parametrize("event", POISONS, ids=range(len(POISONS)))
def test_so_is_one_in_the_stored_state(event):
    world, sound = World(quiz_share=0.3), b'{"a": 1, "mark": 1}'
    world.send_labels({"id": "odd", "label": "up", "event": msgspec.json.decode(sound)})
    world.run(two_blobs(200))
    world.save()
    row = msgspec.msgpack.decode(world.saved.entries["entry/odd"]) | {"event": event}
    world.saved.entries.update({"entry/odd": msgspec.msgpack.encode(row), "window/odd": b"\xc1"})
    world.restart()
    world.run(two_blobs(400, prefix="later"))
    assert world.error(last=100) < 0.15
    world.restart()
    world.wait(1)
    assert [each["reason"] for each in world.topics["rejected"]] == ["bad_state"] * (1 if event == POISONS[0] else 2)


NUMBERS = st.sampled_from([0.5, 1.0, 1.0, 0.0, -1.0, 1e200, float("inf"), float("nan")])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.tuples(st.integers(-1, 3), st.integers(-1, 3), NUMBERS, NUMBERS, NUMBERS), NUMBERS, NUMBERS, NUMBERS)
def test_no_numbers_in_a_report_stop_it(lot, expected_loss, mass, share):
    world = World(quiz_share=0.5, model={"strategy": "frozen"})
    pass_on(world, b'{"a": 1}', lot, expected_loss, mass, share)
    world.truth["odd"] = "up"
    world.run(two_blobs(100))
    assert 0 <= world.figures().served.low <= 1
