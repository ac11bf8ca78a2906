import numpy as np
import pytest

from tests.service.world import World, two_blobs

PROBES = two_blobs(200, seed=9)


@pytest.fixture
def world():
    world = World(requests={"expire_seconds": 100, "unmatched_seconds": 50})
    world.send_events(two_blobs(50))
    return world


def test_an_answer_is_learned_and_kept_with_its_event(world):
    request = world.requests[0]
    world.send_labels({"id": request["id"], "label": "up"})
    assert world.outcomes == {"learned": 1}
    vote = {"labeller": None, "source": "person", "label": "up", "time": "1970-01-01T00:00:00Z"}
    assert world.topics["examples"] == [
        {"id": request["id"], "label": "up", "kind": "learn", "event": request["event"], "votes": [vote]}
    ]
    assert world.learner.status().open_requests == len(world.requests) - 1
    assert world.scorer.model.fitted.classes == ["up"]


def test_a_repeated_answer_changes_nothing(world):
    answer = {"id": world.requests[0]["id"], "label": "up"}
    world.send_labels(answer)
    version = world.scorer.model.version
    world.send_labels(answer | {"label": " UP"})
    assert world.outcomes == {"learned": 1, "duplicate": 1}
    assert (len(world.topics["examples"]), world.scorer.model.version) == (1, version)


def test_expiry_frees_the_slot_and_a_later_answer_is_still_learned(world):
    world.wait(101)
    status = world.learner.status()
    assert (status.open_requests, status.expired) == (0, len(world.requests))
    world.restart()
    world.send_labels({"id": world.requests[0]["id"], "label": "up"})
    assert world.outcomes == {"late": 1}
    assert world.scorer.model.fitted is not None


def test_a_skip_closes_the_request_without_an_example(world):
    world.send_labels({"id": world.requests[0]["id"], "label": None})
    assert world.outcomes == {"skipped": 1}
    assert world.learner.status().open_requests == len(world.requests) - 1
    assert not world.topics["examples"]


def test_a_label_before_its_event_waits_for_it_and_costs_no_request():
    world = World()
    world.send_labels({"id": "e3", "label": "up"})
    world.restart()
    assert world.learner.status().waiting_labels == 1
    world.send_events(two_blobs(50))
    assert world.outcomes == {"early": 1}
    assert world.topics["examples"][0]["event"]["id"] == "e3"
    assert "e3" not in {request["id"] for request in world.requests}


def test_a_label_whose_event_never_comes_is_rejected_with_its_content(world):
    world.send_labels({"id": "nobody", "label": "up"})
    world.wait(51)
    assert world.outcomes == {"unmatched": 1}
    [rejected] = world.topics["rejected"]
    assert rejected["reason"] == "unmatched_label"
    assert '"nobody"' in rejected["payload"]


def test_existing_labels_give_a_model_before_any_event():
    world = World()
    world.send_labels(
        *({"id": each["id"], "label": each["label"], "event": each} for each in two_blobs(200, 1, 0, "s"))
    )
    assert world.outcomes == {"unrequested": 200}
    world.send_events(two_blobs(200))
    assert world.error() < 0.15


def test_an_undeclared_class_is_rejected_and_the_request_stays_open():
    world = World(labels={"classes": ["up", "down"]})
    world.send_events(two_blobs(50))
    world.send_labels({"id": world.requests[0]["id"], "label": "sideways"})
    assert world.outcomes == {"rejected": 1}
    assert world.learner.status().open_requests == len(world.requests)


def seeded(strategy, *steps):
    world = World(model={"strategy": strategy})
    for answers in steps:
        world.send_labels(*answers)
    return world


@pytest.mark.parametrize("strategy", ["frozen", "ntk"])
@pytest.mark.parametrize("final", ["up", None])
def test_a_correction_or_retraction_leaves_the_model_as_if_the_old_label_had_never_come(strategy, final):
    answers = [{"id": each["id"], "label": each["label"], "event": each} for each in two_blobs(80)]
    wrong = [answers[0] | {"label": "typo"}, *answers[1:]]
    right = [answers[0] | {"label": final}, *answers[1:]] if final else answers[1:]
    mended = seeded(strategy, wrong[:40], wrong[40:], [{"id": "e0", "label": final}])
    assert mended.outcomes["corrected" if final else "retracted"] == 1
    assert mended.topics["examples"][-1]["label"] == final
    np.testing.assert_allclose(mended.probabilities(PROBES), seeded(strategy, right).probabilities(PROBES), atol=1e-4)


def test_forgetting_removes_the_event_from_all_stored_state():
    world = World(quiz_share=0.5)
    events = [each | {"note": "ordinary"} for each in two_blobs(300)]
    world.run(events[:100])
    secret = {**events[100], "id": "secret-id", "note": "secret-value"}
    world.send_labels({"id": "secret-id", "label": "up", "event": secret})
    world.run([secret, *events[101:]])
    world.send_labels({"id": "secret-id", "forget": True})
    world.save()
    stored = [world.saved.books, world.saved.model, *world.saved.entries.values(), world.scorer.model.to_bytes()]
    assert not any(b"secret" in blob for blob in stored)
    assert world.topics["examples"][-1] is None


def test_old_entries_are_dropped_but_not_those_that_the_model_or_a_labeller_needs():
    world = World(budget="100%", advance=0, requests={"remember": 100})
    world.run(two_blobs(100))
    world.send_events(two_blobs(5, prefix="open"))
    for round_number in range(5):
        world.send_events(two_blobs(100, round_number + 1, prefix=f"r{round_number}-"))
        skips = [
            {"id": each["id"], "label": None} for each in world.requests if each["id"].startswith(f"r{round_number}")
        ]
        world.send_labels(*skips)
    world.save()
    kept = {key for key in world.saved.entries if key.startswith("entry/")}
    assert len(kept) < 220 < len(world.requests)
    assert kept >= {f"entry/{each['id']}" for each in world.requests if not each["id"].startswith("r")}


def test_every_label_message_has_exactly_one_outcome():
    random = np.random.default_rng(0)
    world = World(quiz_share=0.3, requests={"expire_seconds": 5, "unmatched_seconds": 8})
    events, sent = two_blobs(1000), 0
    for start in range(0, 1000, 50):
        world.now += 1
        world.send_events(events[start : start + 50])
        ids = [each["id"] for each in world.requests] + [f"e{row}" for row in range(start, start + 100, 10)]
        answers = [{"id": random.choice(ids), "label": random.choice(["up", "down", None, ""])} for _ in range(15)]
        world.send_labels(*answers, b"{")
        sent += len(answers) + 1
        assert sum(world.outcomes.values()) + world.learner.status().waiting_labels == sent
    assert len(world.outcomes) >= 9
