"""The daemon, `rebuild` and `forget` in this process, on the embedded log."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.jobs import maintenance
from labelsieve.service.settings import TOPICS, Settings
from labelsieve.service.storage.chunked import Sealed, Slots, seal
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from tests.logs import bodies, contents
from tests.waiting import eventually

NEVER_STOP = threading.Event()


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path, budget="5%")


@pytest.fixture
def log(settings):
    with open_transport(settings) as log:
        yield log


@pytest.fixture
def trained(settings, log):
    """A log on which 400 events are scored, and all requests but three answered. Returns the learner's status."""
    send_events(log, range(400))
    work_off(settings, log)
    answer(log, bodies(log, "labelsieve.requests")[3:])
    return work_off(settings, log)


def send(log, topic, messages):
    log.append([Message(f"labelsieve.{topic}", None, json.dumps(message).encode()) for message in messages])


def send_events(log, numbers):
    send(log, "events", [{"id": f"e{number}", "x": random.Random(number).gauss(0, 1)} for number in numbers])


def answer(log, requests):
    send(log, "labels", [{"id": request["id"], "label": str(request["event"]["x"] > 0)} for request in requests])


def work_off(settings, log):
    with closing(ScoringSession(settings, log, Scorer(settings), NEVER_STOP)) as scoring:
        while scoring.step(timeout=0):
            pass
    with closing(LearningSession(settings, log, NEVER_STOP)) as learning:
        learning.step(timeout=0)
        learning.finish()
        return learning.status()


def share_right(settings, log, numbers):
    send_events(log, numbers)
    work_off(settings, log)
    predicted = {body["id"]: body["prediction"] for body in bodies(log, "labelsieve.predictions")}
    truths = {f"e{number}": str(random.Random(number).gauss(0, 1) > 0).lower() for number in numbers}
    return sum(str(predicted[key]).lower() == truth for key, truth in truths.items()) / len(truths)


@contextmanager
def running(settings, role="all"):
    daemon = Daemon(settings, role)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(daemon.run)
        try:
            eventually(lambda: daemon.status().ready or run.done())
            yield daemon
        finally:
            daemon.stop()
        run.result()


def test_an_idle_exit_waits_for_the_scorer_and_the_learner(settings, log):
    send_events(log, range(3000))
    send(log, "labels", [{"id": "own", "label": "a", "event": {"x": 1}}])
    daemon = Daemon(settings)
    daemon.run(exit_when_idle=0)
    assert daemon.status().learner.events == len(bodies(log, "labelsieve.predictions")) == 3000
    assert [example["id"] for example in bodies(log, "labelsieve.examples")] == ["own"]
    assert contents(log, "labelsieve.candidates") == []
    assert not daemon.status().ready


def test_roles_run_apart_and_the_scorer_follows_the_model(settings, log):
    with running(settings, "scorer") as scorer, running(settings, "learner") as learner:
        send_events(log, range(400))
        answer(log, eventually(lambda: bodies(log, "labelsieve.requests")))
        eventually(lambda: learner.status().learner.classes == 2)
        eventually(lambda: scorer.status().scorer.model_version == learner.status().learner.model_version)
        assert (scorer.status().learner, learner.status().scorer) == (None, None)


def test_an_idle_daemon_writes_nothing(settings, log, trained):
    topics = [settings.topic(short) for short in TOPICS]
    with closing(LearningSession(settings, log, NEVER_STOP, clock=iter(range(10**9, 2 * 10**9, 10)).__next__)) as idle:
        idle.step(timeout=0)
        before = log.ends(topics)
        for _ in range(20):
            idle.step(timeout=0)
    assert log.ends(topics) == before


def test_a_stream_of_labels_does_not_rewrite_the_model_at_each_commit(settings, log, trained):
    now = time.time()
    with closing(LearningSession(settings, log, NEVER_STOP, clock=lambda: now)) as session:
        session.step(timeout=0)
        before = log.ends(["labelsieve.model"])
        for number in range(5):
            send(log, "labels", [{"id": f"own{number}", "label": "true", "event": {"x": 1 + number}}])
            session.step(timeout=0)
            assert bodies(log, "labelsieve.examples")[-1]["id"] == f"own{number}"
        assert log.ends(["labelsieve.model"]) == before
        now += 1
        session.step(timeout=0)
        assert log.ends(["labelsieve.model"]) != before


def test_scoring_goes_on_while_the_learner_is_busy(settings, log, monkeypatch):
    released, process = threading.Event(), Learner.process
    monkeypatch.setattr(Learner, "process", lambda *arguments: released.wait() and process(*arguments))
    with running(settings) as daemon:
        try:
            send_events(log, range(500))
            eventually(lambda: len(bodies(log, "labelsieve.predictions")) == 500)
            assert not daemon.caught_up()
            assert daemon.status().lag["candidates"] > 0
            eventually(lambda: daemon.status().batch_seconds)
        finally:
            released.set()
        eventually(daemon.caught_up)


def test_a_second_daemon_is_refused_and_the_first_goes_on(settings, log):
    with running(settings) as first:
        with pytest.raises(UserError, match="already running"):
            Daemon(settings).run()
        send_events(log, range(100))
        eventually(first.caught_up)
    assert first.status().learner.events == 100


@pytest.mark.parametrize("kind", ["unsound", "damaged", "newer"])
def test_a_scorer_keeps_or_finds_the_last_good_model(settings, log, trained, kind):
    running_scorer, new_scorer = Scorer(settings), Scorer(settings)
    with closing(ScoringSession(settings, log, running_scorer, NEVER_STOP)) as session:
        slots = Slots("labelsieve.model", "model")
        for record in contents(log, "labelsieve.model"):
            slots.absorb(record)
        message = slots.write(b"not a model")[0]
        newer = seal(message.topic, message.key, Sealed(b"", 99, version=FORMAT_VERSION + 1))
        log.append([{"unsound": message, "damaged": replace(message, value=b"garbage"), "newer": newer}[kind]])
        session.step(timeout=0)
    ScoringSession(settings, log, new_scorer, NEVER_STOP).close()
    assert running_scorer.model.version == new_scorer.model.version == trained.model_version


@pytest.mark.parametrize("prefix", [b"head/0", b"head/", b"model/", b"entry/entry/", b""])
def test_damaged_state_loses_no_label_and_earns_no_new_advance(settings, log, trained, prefix):
    keys = [record.key for record in contents(log, "labelsieve.state") if record.key.startswith(prefix)]
    log.append([Message("labelsieve.state", key, b"garbage") for key in keys])
    restored = work_off(settings, log)
    assert restored.balance <= trained.balance
    stored = {record.key for record in contents(log, "labelsieve.state") if record.value}
    assert {b"entry/entry/" + record.key for record in contents(log, "labelsieve.examples")} <= stored
    assert share_right(settings, log, range(400, 600)) > 0.9


def test_rebuild_uses_new_settings_and_keeps_the_budget_and_the_open_requests(settings, log, trained):
    blind = Settings(**settings.model_dump() | {"events": {"ignore": ["x"]}})
    rebuilt = maintenance.rebuild(blind, log)
    assert (rebuilt.balance, rebuilt.requests, rebuilt.open_requests) == (trained.balance, trained.requests, 3)
    assert rebuilt.outcomes == trained.outcomes
    assert rebuilt.model_version > trained.model_version
    assert share_right(blind, log, range(400, 600)) < 0.7
    maintenance.rebuild(settings, log)
    assert share_right(settings, log, range(600, 800)) > 0.9


def test_rebuild_refuses_to_displace_a_running_learner(settings, log):
    with running(settings), pytest.raises(UserError, match="A learner is running"):
        maintenance.rebuild(settings, log)


@pytest.mark.parametrize("while_running", [False, True])
def test_forget_leaves_no_trace_in_the_model_the_state_or_the_examples(settings, log, trained, while_running):
    def traces():
        topics = ("model", "state", "examples")
        return {t for t in topics for record in contents(log, f"labelsieve.{t}") if b"zebra" in (record.value or b"")}

    send(log, "labels", [{"id": "private", "label": "zebra", "event": {"x": 5.0, "name": "zebra"}}])
    work_off(settings, log)
    assert traces() == {"model", "state", "examples"}
    if while_running:
        with running(settings):
            maintenance.forget(settings, log, ["private"])
            assert traces() == set()
    else:
        maintenance.forget(settings, log, ["private"])
    assert traces() == set()
    assert maintenance.rebuild(settings, log).classes == 2
