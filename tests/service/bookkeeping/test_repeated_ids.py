"""An id that names an entity comes again with other content."""

import json
from contextlib import closing

import numpy as np
import pytest

from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tests.service.world import World, two_blobs


def entities(count, ids=5, seed=0):
    return [each | {"id": f"customer-{row % ids}"} for row, each in enumerate(two_blobs(count, seed))]


def answer(world):
    new = [each for each in world.requests if each["id"] not in world.answered]
    world.answered.update(each["id"] for each in new)
    world.send_labels(*({"id": each["id"], "label": each["event"]["label"]} for each in new))


def run(world, events):
    for start in range(0, len(events), 50):
        world.send_events(events[start : start + 50])
        answer(world)


def test_each_event_is_its_own_for_requests_quizzes_and_risk():
    world, events = World(quiz_share=0.3), entities(1000)
    run(world, events)
    assert len({each["id"] for each in world.requests}) == len(world.requests) >= 110
    assert [each["id"] for each in world.topics["predictions"]] == [each["id"] for each in events]
    assert all(each["label"] == each["event"]["label"] for each in world.topics["examples"])
    wrong = np.mean([a["prediction"] != b["label"] for a, b in zip(world.topics["predictions"], events, strict=True)])
    served = world.figures().served
    assert served.low <= wrong <= served.high < 0.25


@pytest.mark.parametrize("restart", [False, True])
def test_a_resend_is_not_requested_again_however_it_is_written(restart):
    world, events = World(budget="100%", advance=100), entities(30)
    world.send_events(events)
    assert len(world.requests) == 30
    if restart:
        world.restart()
    world.send_events([dict(reversed(each.items())) | {"note": None} for each in reversed(events)])
    assert len(world.requests) == 30


def test_a_label_with_an_event_is_about_that_event_and_not_an_older_one_with_its_id():
    world, events = World(), entities(20, ids=1)
    world.send_labels(*({"id": each["id"], "label": each["label"], "event": each} for each in events))
    assert world.outcomes == {"unrequested": 20}
    assert [each["event"] for each in world.topics["examples"]] == events
    world.send_labels({"id": "customer-0", "label": "other", "event": events[7]})
    earlier = world.topics["examples"][7]
    assert world.topics["examples"][-1] == earlier | {
        "label": "other",
        "votes": [earlier["votes"][0] | {"label": "other"}],
    }


def test_forgetting_an_id_erases_every_event_that_had_it():
    world = World(quiz_share=0.3)
    run(world, [each | {"id": "secret"} if row % 2 else each for row, each in enumerate(two_blobs(300))])
    assert sum(each["id"].startswith("secret") for each in world.requests) > 5
    world.send_labels({"id": "secret", "forget": True})
    world.save()
    assert not any(b"secret" in blob for blob in [world.saved.books, *world.saved.entries.values()] if blob)


def test_labellers_still_see_the_request_for_another_event_of_the_id(tmp_path):
    world, settings = World(budget="100%"), Settings(data_dir=tmp_path)
    world.send_events(entities(3, ids=1))
    first, second, third = world.requests
    label = {"id": "customer-0", "label": "up", "event": second["event"]}
    with open_transport(settings) as log, closing(OpenRequests(settings, log)) as requests:
        for topic, bodies in ("requests", world.requests), ("labels", [label]):
            log.append([Message(settings.topic(topic), None, json.dumps(body).encode()) for body in bodies])
        requests.refresh()
        assert list(requests.open) == [first["id"], third["id"]]
