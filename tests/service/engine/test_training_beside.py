"""Long lessons are taken beside the asking, and corrections among many labels need no fit from scratch."""

import threading

import pytest

from labelsieve.learners.sampler import PoolSampler
from labelsieve.service.training.lessons import Pupil
from tests.service.world import World, two_blobs

SMALL = {"capacity": 100, "members": ["plain", "boosted"]}


def examples(count, seed, prefix, label=None):
    events = two_blobs(count, seed, prefix=prefix)
    return [{"id": each["id"], "label": label or each["label"], "event": each} for each in events]


@pytest.fixture
def world():
    world = World(model=SMALL)
    world.run(two_blobs(300))
    world.send_labels(*examples(700, 1, "old"))
    return world


@pytest.fixture
def gate(world, monkeypatch):
    """Lessons in other threads wait until it is set."""
    gate, take = threading.Event(), Pupil.take

    def gated(pupil, lesson):
        assert threading.current_thread() is threading.main_thread() or gate.wait(60)
        return take(pupil, lesson)

    monkeypatch.setattr(Pupil, "take", gated)
    world.learner.patience = 0.0
    yield gate
    gate.set()


def held(world):
    return len(world.learner.trainer.sampler.held())


def labels(world):
    return sum(world.learner.status().label_counts.values())


def finish(world, gate):
    gate.set()
    world.learner.patience = None
    world.wait(1)


def test_asking_and_measuring_go_on_during_a_lesson_and_no_label_is_missed(world, gate):
    before, asked = held(world), len(world.requests)
    world.send_labels(*examples(300, 2, "more"))
    world.run(two_blobs(2500, 3, prefix="later"), batch=250)
    assert world.learner.is_training
    assert held(world) == before
    assert len(world.requests) - asked >= 240
    finish(world, gate)
    assert not world.learner.is_training
    assert held(world) == labels(world)
    assert world.scorer.model.version == world.learner.status().model_version


def test_a_crash_during_a_lesson_loses_no_label(world, gate):
    world.send_labels(*examples(300, 2, "more"), {"id": "old5", "label": None})
    assert world.learner.is_training
    world.restart()
    assert held(world) == labels(world) > 1000


def test_forgetting_waits_for_the_lesson_that_has_the_event(world, gate):
    world.send_labels(*examples(2, 2, "secret", label="rare"))
    assert world.learner.is_training
    gate.set()
    world.send_labels({"id": "secret0", "forget": True}, {"id": "secret1", "forget": True})
    assert not world.learner.is_training
    assert "rare" not in world.scorer.model.fitted.classes


def test_a_lesson_that_fails_is_not_passed_over(world, gate, monkeypatch):
    monkeypatch.setattr(PoolSampler, "learn", lambda *_: [][0])
    world.send_labels(*examples(50, 2, "more"))
    with pytest.raises(IndexError):
        finish(world, gate)


def test_corrections_and_retractions_among_many_labels_need_no_fit_from_scratch(world, monkeypatch):
    world.send_labels({"id": "old1", "label": "tpyo"})
    assert "tpyo" in world.scorer.model.fitted.classes
    monkeypatch.delattr(PoolSampler, "restart")
    before = held(world)
    world.send_labels({"id": "old1", "label": "up"}, {"id": "old2", "label": None}, *examples(1, 2, "more"))
    assert sorted(world.scorer.model.fitted.classes) == ["down", "up"]
    assert held(world) == before
    world.restart()
    monkeypatch.undo()
    world.send_events(two_blobs(300, 3, prefix="later"))
    assert world.error(last=300) < 0.05


def test_a_correction_of_many_labels_falls_back_on_a_fit_from_scratch(world):
    world.send_labels(*({"id": f"old{row}", "label": None} for row in range(600)))
    assert held(world) == labels(world) < 200
