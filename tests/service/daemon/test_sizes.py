"""What bounds the learner's memory with large events, and its writes with few. The limits are scaled down here."""

import json
import tracemalloc
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from labelsieve.service.bookkeeping import desk, ledger
from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.service.training import lessons, trainer
from labelsieve.streams.embedded import log as embedded
from tests.learners.classification.helpers import blobs, error, fitted
from tests.service.bookkeeping.test_imports import labels_of
from tests.service.daemon.test_daemon import NEVER_STOP, send, work_off
from tests.service.world import World, two_blobs

FROZEN = {"model": {"strategy": "frozen"}}


def padded(count, size, **more):
    return [each | {"note": "x" * size} for each in two_blobs(count, **more)]


def test_a_restart_holds_the_stored_events_about_once(tmp_path, monkeypatch):
    for module in (lessons, trainer):
        monkeypatch.setattr(module, "DECODED_BYTES", 2**18)
    settings = Settings(data_dir=tmp_path, events={"ignore": ["note"]}, **FROZEN)
    with open_transport(settings) as log:
        send(log, "labels", labels_of(padded(150, 100_000)))
        work_off(settings, log)
        tracemalloc.start()
        LearningSession(settings, log, NEVER_STOP).close()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert 15e6 < peak < 22e6


def test_a_large_event_is_stored_once_however_often_its_entry_changes():
    world, events = World(**FROZEN), padded(60, 50_000)
    for part in events[:30], events[30:]:
        world.send_labels(*labels_of(part))
    world.save()
    world.send_labels({"id": "e1", "label": None}, {"id": "e2", "forget": True})
    changes = world.learner.changes(with_model=False)
    assert changes.entries["large/e2"] is None
    assert sum(len(value or b"") for value in changes.entries.values()) < 20_000
    world.saved = world.saved.after(changes)
    world.restart()
    world.send_labels({"id": "e1", "label": "up"})
    assert world.topics["examples"][-1]["event"] == events[1]


def test_past_its_limit_the_ledger_drops_the_oldest_labels_and_the_model_follows(monkeypatch):
    monkeypatch.setattr(ledger, "_MOST_BYTES", 50_000)
    monkeypatch.setattr(ledger, "_MOST_NEEDED_BYTES", 100_000)
    world = World(budget="30%", **FROZEN)
    world.run(padded(1000, 1000))
    world.restart()
    assert sum(len(value) for key, value in world.saved.entries.items() if key.startswith("entry/")) < 120_000
    assert len(world.topics["examples"]) == len(world.requests) > 300
    assert world.error(last=200) < 0.1


def test_asking_pauses_while_the_open_requests_are_too_large(monkeypatch):
    monkeypatch.setattr(desk, "_MOST_OPEN_BYTES", 30_000)
    world = World(**FROZEN)
    for batch in range(20):
        world.send_events(padded(50, 1000, seed=batch, prefix=f"{batch}-"))
    assert 25 <= len(world.requests) <= 35


def test_a_kernel_holds_fewer_labels_of_very_wide_events():
    x, y = blobs(500, columns=8192, spread=30)
    sampler = fitted(x[:400], y[:400], unlabelled=x[:60], strategy="frozen", capacity=400)
    assert len(sampler.pool.uncertainty().posterior) <= 100
    assert error(sampler, x[400:], y[400:]) < 0.05


def test_at_20_events_a_second_the_internal_topics_take_less_than_the_events(tmp_path, monkeypatch):
    written, requests, insert, now = Counter(), [], embedded._insert, 0.0

    def counted(db, messages):
        for each in messages:
            written[each.topic.split(".")[1]] += len(each.key or b"") + len(each.value or b"")
        requests.extend(json.loads(each.value) for each in messages if each.topic.endswith("requests"))
        insert(db, messages)

    def arrive(events):
        nonlocal now
        now += len(events) / 20
        send(log, "events", events)
        while scoring.step(timeout=0):
            pass
        learning.step(timeout=0)
        while requests:
            send(log, "labels", [{"id": requests[-1]["id"], "label": requests.pop()["event"]["label"]}])

    monkeypatch.setattr(embedded, "_insert", counted)
    settings, events = Settings(data_dir=tmp_path, budget="5000/day"), padded(51_200, 200)
    with (
        open_transport(settings) as log,
        closing(LearningSession(settings, log, NEVER_STOP, clock=lambda: now)) as learning,
        closing(ScoringSession(settings, log, Scorer(settings), NEVER_STOP)) as scoring,
    ):
        for start in range(0, 50_000, 2500):
            arrive(events[start : start + 2500])
        for number, event in enumerate(events[50_000:]):
            if number == 100:
                # The model is saved once in several megabytes of events. That must not fall in here by chance.
                learning.finish()
                written.clear()
            arrive([event])
    assert written["requests"] > 0
    assert written["candidates"] + written["model"] + written["state"] < written["events"]


def test_a_trickle_still_gets_good_requests_and_unbiased_quizzes():
    world, events = World(budget="2%", advance=40, quiz_share=0.5, **FROZEN), two_blobs(9000, noise=0.3)
    world.run(events[:1000])
    asked = len(world.requests)
    world.run(events[1000:], batch=2)
    learning = [each["event"] for each in world.requests[asked:] if each["kind"] == "learn"]
    assert len(learning) >= 72
    assert np.median([abs(each["a"] + each["b"] / 100) for each in learning]) < 0.6
    # Each quiz stands for one over its chance in events.
    quizzes = [each for each in world.requests[asked:] if each["kind"] == "quiz" and "retrospective" not in each]
    stood_for = sum(1 / each["probability"] for each in quizzes)
    assert stood_for == pytest.approx(8000, rel=0.15)
    served = world.figures().served
    assert served.low <= world.error() <= served.high
