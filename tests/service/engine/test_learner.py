import numpy as np
import pytest

from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from tests.service.world import World, two_blobs


def test_it_learns_from_fewer_labels_than_random_selection():
    def error(strategy):
        world = World(budget="3%", model={"strategy": strategy})
        world.run(two_blobs(4000))
        return world.error(last=2000)

    assert error("ntk") < 0.7 * error("random")


@pytest.mark.parametrize("label", [None, "only"])
def test_it_keeps_asking_with_no_labels_or_one_class(label):
    world = World()
    world.run(two_blobs(1000), label_of=lambda _: label)
    assert len(world.requests) >= 0.95 * 120


def test_an_event_that_comes_twice_is_requested_once():
    world = World(budget="50%", quiz_share=0.3)
    for _ in range(4):
        world.run(two_blobs(100))
    ids = [request["id"] for request in world.requests]
    assert len(ids) == len(set(ids)) > 80


@pytest.mark.parametrize(("strategy", "budget"), [("frozen", "5%"), ("frozen", "2/second"), ("ntk", "5%")])
def test_a_restored_run_decides_as_an_unbroken_one(strategy, budget):
    unbroken, broken = (World(budget=budget, quiz_share=0.3, model={"strategy": strategy}) for _ in range(2))
    events = two_blobs(1500, noise=0.3)
    for start in range(0, len(events), 50):
        for world in (unbroken, broken):
            world.answer()
            world.now += 1
            world.send_events(events[start : start + 50])
        broken.restart()
    assert [(each["id"], each["kind"]) for each in broken.requests] == [
        (each["id"], each["kind"]) for each in unbroken.requests
    ]
    assert [each["prediction"] for each in broken.topics["predictions"]] == [
        each["prediction"] for each in unbroken.topics["predictions"]
    ]
    assert tuple(broken.figures().served) == pytest.approx(tuple(unbroken.figures().served), abs=1e-4)


@pytest.mark.parametrize("saved_model", ["older", "lost", "corrupt"])
def test_no_label_is_lost_with_the_saved_model(saved_model):
    world = World()
    events = two_blobs(2500)
    world.run(events[:2100], batch=300)
    world.save()
    world.run([each | {"c": 8, "label": "new"} if each["c"] > 1 else each for each in events[2100:]])
    if saved_model != "older":
        world.saved = world.saved._replace(model=None if saved_model == "lost" else world.saved.model[:-9])
    before, held = world.probabilities(events), set(world.learner.trainer.sampler.held())
    world.restart(with_model=False)
    assert set(world.learner.trainer.sampler.held()) == held
    assert (world.probabilities(events).argmax(axis=1) == before.argmax(axis=1)).mean() > 0.97
    assert "new" in world.scorer.model.fitted.classes


def test_a_field_that_appears_later_is_learned_and_old_labels_stay():
    world = World()
    world.run(two_blobs(1000))
    later = [{"id": each["id"], "fresh": each["a"], "label": each["a"] > 0} for each in two_blobs(2000, 1, 0, "n")]
    world.run([each | {"label": "up" if each["label"] else "down"} for each in later])
    assert world.error(last=500) < 0.05
    world.send_events(two_blobs(300, 2, prefix="old"))
    assert world.error(last=300) < 0.1


def test_a_bad_event_is_rejected_and_the_rest_are_scored():
    world = World()
    world.deliver(world.scorer.process(world.records("events", [{"a": 1}, b"{oops" + b"x" * 9000, {"id": 7}])))
    assert world.topics["predictions"] == [
        {"id": "0-0", "prediction": None, "confidence": None, "model": 0},
        {"id": "7", "prediction": None, "confidence": None, "model": 0},
    ]
    [rejected] = world.topics["rejected"]
    assert (rejected["reason"], rejected["source"]["offset"], rejected["truncated"]) == ("invalid_json", 1, True)
    assert world.scorer.status().rejected == {"invalid_json": 1}


def test_predictions_can_be_switched_off():
    world = World(predictions=False)
    world.run(two_blobs(100))
    assert world.requests
    assert not world.topics["predictions"]


def test_large_events_reach_the_learner_in_messages_that_kafka_accepts():
    world = World(quiz_share=0.2)
    events = [each | {"blob": "é" * 80_000} for each in two_blobs(12)]
    messages = world.scorer.process(world.records("events", events))
    assert max(len(message.value) for message in messages) < 1_000_000
    world.deliver(messages)
    assert (world.learner.status().events, len(world.requests)) == (12, 12)


def test_a_scorer_keeps_its_model_when_the_next_is_unsound():
    world = World()
    world.run(two_blobs(200))
    good = world.scorer.model
    for blob in (b"", good.to_bytes()[:-40], good.to_bytes().replace(b"\xa6format\x02", b"\xa6format\x63")):
        with pytest.raises(ValueError, match="not sound"):
            world.scorer.load_model(blob)
    assert world.scorer.model is good


def test_a_stray_message_on_the_candidates_topic_is_rejected():
    world = World()
    world.deliver(world.learner.process(world.records("candidates", [{"id": "e1"}]), 0))
    assert world.topics["rejected"][0]["reason"] == "bad_report"


def test_the_scorer_passes_on_a_small_share():
    world = World(budget="0.1%")
    world.run(two_blobs(40_000), batch=2000)
    events = two_blobs(2000, 1, prefix="more")
    _, reports = world.scorer.score([each["id"] for each in events], events)
    assert sum(len(report.candidates) for report in reports) <= 30
    assert sum(len(report.sample) for report in reports) <= 500


def test_lost_books_do_not_renew_the_advance():
    world = World()
    world.run(two_blobs(100))
    world.save()
    before = len(world.requests)
    world.scorer, world.learner = Scorer(world.settings), Learner(world.settings, world.saved._replace(books=b""))
    world.run(two_blobs(300, 1, prefix="after"))
    assert 0 < len(world.requests) - before <= 30
    assert np.isfinite(world.probabilities(two_blobs(5))).all()
