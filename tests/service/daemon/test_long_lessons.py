"""The daemon while its learner trains in the background."""

import threading
from contextlib import closing

import pytest

from labelsieve.service.api.model import published_model
from labelsieve.service.daemon import learning_session
from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.service.training.lessons import Pupil
from tests.logs import bodies
from tests.service.bookkeeping.test_imports import labels_of
from tests.service.daemon.test_daemon import NEVER_STOP, send
from tests.service.world import two_blobs
from tests.waiting import eventually


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path, budget="5%", model={"members": ["plain", "boosted"], "capacity": 100})


def test_requests_go_out_during_an_import_and_the_daemon_is_not_caught_up_before_its_end(settings, monkeypatch):
    begun, gate, take = threading.Event(), threading.Event(), Pupil.take

    def gated(pupil, lesson):
        if len(lesson.examples.events) > 500:
            begun.set()
            assert gate.wait(60)
        return take(pupil, lesson)

    monkeypatch.setattr(Pupil, "take", gated)
    daemon = Daemon(settings)
    running = threading.Thread(target=daemon.run)
    with open_transport(settings) as log:
        send(log, "events", two_blobs(200))
        running.start()
        try:
            eventually(daemon.caught_up)
            send(log, "labels", labels_of(two_blobs(700, 1, prefix="old")))
            assert begun.wait(60)
            asked = len(bodies(log, "labelsieve.requests"))
            send(log, "events", two_blobs(1000, 2, prefix="later"))
            eventually(lambda: len(bodies(log, "labelsieve.requests")) > asked + 30)
            assert not daemon.caught_up()
        finally:
            daemon.stop()
            gate.set()
            running.join()
        assert sorted(published_model(settings, log).classes) == ["down", "up"]


def test_labels_that_wait_at_the_first_start_are_in_the_model_once_the_last_is_committed(settings, monkeypatch):
    monkeypatch.setattr(learning_session, "_BATCH", 600)
    with open_transport(settings) as log:
        send(log, "labels", labels_of(two_blobs(1200)))
        with closing(LearningSession(settings, log, NEVER_STOP)) as session:
            session.step(timeout=0)
            session.step(timeout=0)
            assert not session.is_training
            assert len(session._learner.trainer.sampler.held()) == 1200
            assert published_model(settings, log).classes
