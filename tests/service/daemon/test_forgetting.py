"""Forgotten means forgotten: in the learner, in the embedded log's files, and on a broker's disk."""

import json
from contextlib import closing

import kafka
import pytest
from kafka.admin import ConfigResource

from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.jobs import maintenance
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import reached
from tests.logs import bodies
from tests.service.daemon.test_daemon import NEVER_STOP, answer, send, send_events, work_off
from tests.service.world import World, two_blobs
from tests.waiting import eventually


def test_an_event_that_is_still_on_its_way_is_not_requested():
    world = World(budget="100%", quiz_share=0.5)
    unread = world.scorer.process(world.records("events", two_blobs(10)))
    world.send_labels({"id": "e3", "forget": True})
    world.restart()
    world.deliver(unread)
    world.save()
    assert {each["id"] for each in world.requests} == {f"e{number}" for number in range(10)} - {"e3"}
    assert not any(b'"e3"' in value for value in world.saved.entries.values())


@pytest.mark.parametrize("again", [{}, {"event": {"a": 1, "note": "secret"}}])
def test_a_repeated_answer_does_not_bring_it_back(again):
    world, label = World(), {"id": "gone", "label": "up"}
    world.send_labels(label | {"event": {"a": 1, "note": "secret"}}, {"id": "gone", "forget": True}, label | again)
    world.wait(7200)
    world.save()
    assert world.outcomes == {"unrequested": 1, "forgotten": 2}
    assert (world.topics["examples"][-1], world.topics["rejected"], world.learner.status().classes) == (None, [], 0)
    assert not any(b"secret" in value or b"gone" in value for value in world.saved.entries.values())


def test_forgetting_one_event_of_an_id_leaves_its_others():
    world = World(budget="100%")
    events = [each | {"id": "sensor"} for each in two_blobs(4)]
    world.send_events(events[:3])
    world.send_labels({"id": world.requests[1]["id"], "forget": True})
    world.send_events(events)
    assert (len(world.requests), world.learner.status().open_requests) == (4, 3)


def test_forgetting_an_unknown_id_fits_nothing_again():
    world = World()
    world.run(two_blobs(300))
    version = world.learner.status().model_version
    world.send_labels({"id": "nobody", "forget": True})
    assert world.learner.status().model_version == version


@pytest.mark.parametrize("identifier", ["e-9", "é/9", 12_345, None])
def test_no_copy_stays_in_the_files_of_the_embedded_log(tmp_path, identifier):
    settings, secret = Settings(data_dir=tmp_path, budget="100%"), {"id": identifier, "x": 1.0, "note": "secret"}
    name = "0-0" if identifier is None else str(identifier)
    with open_transport(settings) as log:
        send(log, "events", [secret])
        send_events(log, range(40))
        work_off(settings, log)
        answer(log, bodies(log, "labelsieve.requests"))
        send(log, "labels", [{"id": name, "label": ["rejected"], "event": secret}])
        work_off(settings, log)
        if identifier:
            send(log, "events", [secret])
            with closing(ScoringSession(settings, log, Scorer(settings), NEVER_STOP)) as scoring:
                scoring.step(timeout=0)
            send(log, "events", [secret])
        send(log, "labels", [{"id": name, "label": ["rejected with the order"], "event": secret}])
        maintenance.forget(settings, log, [name])
        assert not any(b"secret" in file.read_bytes() for file in tmp_path.glob("log.sqlite*"))
        assert [len(bodies(log, f"labelsieve.{topic}")) for topic in ("events", "requests", "examples")] == [40] * 3
        assert work_off(settings, log).events == (42 if identifier else 41)


def test_on_a_quiet_kafka_it_leaves_the_disk_and_the_offsets_stay_fresh(local_broker, client, name, opened):
    settings = Settings(name=name, kafka={"bootstrap_servers": local_broker.address, "client": client})
    hurried = {
        "segment.ms": "1",
        "file.delete.delay.ms": "0",
        "min.compaction.lag.ms": "0",
        "max.compaction.lag.ms": "1",
    }
    admin, now = opened(kafka.KafkaAdminClient(bootstrap_servers=local_broker.address)), 0.0

    def on_disk():
        files = (file for short in ("examples", "state") for file in folder.glob(f"{name}.{short}-0/*.log*"))
        try:
            return any(b"secret" in file.read_bytes() for file in files)
        except FileNotFoundError:
            return True

    def take(body):
        log.append([Message(settings.topic("labels"), None, json.dumps(body).encode())])
        eventually(lambda: session.step(0.1) or reached(session.positions(), log.ends([settings.topic("labels")])))

    def an_hour_later():
        nonlocal now
        now += 3601
        session.step(0.3)

    folder = local_broker.log.parent / "data"
    with (
        open_transport(settings) as log,
        closing(LearningSession(settings, log, NEVER_STOP, clock=lambda: now)) as session,
    ):
        take({"id": "e", "label": "a", "event": {"note": "secret"}})
        take({"id": "e", "forget": True})
        assert on_disk()
        admin.alter_configs(
            [ConfigResource("topic", settings.topic(short), hurried) for short in ("examples", "state")]
        )
        eventually(lambda: an_hour_later() or not on_disk(), seconds=30)
        admin.delete_groups([f"{name}.learner"])
        assert log.committed(f"{name}.learner") == {}
        an_hour_later()
        assert eventually(lambda: log.committed(f"{name}.learner")) == session.positions()
